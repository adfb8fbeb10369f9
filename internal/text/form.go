package text

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tine/tine/internal/panics"
)

var sampleTime = time.Date(2026, 1, 31, 14, 30, 0, 0, time.UTC)

// Form says how to write a T for [Parse], as in "a whole number". It is empty for a string, which is any text.
func Form[T any]() string {
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.String && !implements[encoding.TextUnmarshaler](t) {
		return ""
	}
	return formOf(t)
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func formOf(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Time]():
		return "a time such as " + sampleTime.Format(time.RFC3339)
	case implements[encoding.TextUnmarshaler](t):
		name, _, _ := strings.Cut(t.Name(), "[")
		return "the text of one " + name
	case implements[json.Unmarshaler](t) || t.Kind() == reflect.Interface:
		return "JSON"
	case t.Kind() == reflect.String:
		return "text in quotes"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case zero.CanInt() || zero.CanUint():
		return "a whole number"
	case zero.CanFloat():
		return "a number"
	}
	var example []byte
	err := panics.Catch(func() (err error) { // A user's marshaller may not expect a made-up value.
		sample := reflect.New(t)
		fill(sample.Elem(), nil)
		example, err = json.Marshal(sample.Interface())
		return err
	})
	if err != nil {
		return "JSON"
	}
	return fmt.Sprintf("JSON such as %.500s", example)
}

// fill makes up a value with no part that omitempty would drop. within lists the types that enclose it.
func fill(v reflect.Value, within []reflect.Type) {
	t := v.Type()
	if slices.Contains(within, t) || !v.CanSet() && t.Kind() != reflect.Struct {
		return
	}
	within = append(within, t)
	switch {
	case t == reflect.TypeFor[time.Time]() && v.CanSet():
		v.Set(reflect.ValueOf(sampleTime))
	case implements[encoding.TextMarshaler](t) || implements[json.Marshaler](t):
	case t.Kind() == reflect.String:
		v.SetString("text")
	case t.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case v.CanUint():
		v.SetUint(1)
	case v.CanFloat():
		v.SetFloat(1.5)
	case t.Kind() == reflect.Pointer && !slices.Contains(within, t.Elem()):
		v.Set(reflect.New(t.Elem()))
		fill(v.Elem(), within)
	case t.Kind() == reflect.Slice && !slices.Contains(within, t.Elem()):
		v.Set(reflect.MakeSlice(t, 1, 1))
		fill(v.Index(0), within)
	case t.Kind() == reflect.Array:
		for i := range v.Len() {
			fill(v.Index(i), within)
		}
	case t.Kind() == reflect.Map:
		key := reflect.New(t.Key()).Elem()
		value := reflect.New(t.Elem()).Elem()
		fill(key, within)
		fill(value, within)
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(key, value)
	case t.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, within)
		}
	}
}

// rewordError rewords the errors of packages json and time, which name Go's types and layouts.
func rewordError(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Type != nil {
		subject := "it"
		if wrong.Field != "" {
			subject = fmt.Sprintf("%q", wrong.Field)
		}
		if zero := reflect.Zero(wrong.Type); strings.HasPrefix(wrong.Value, "number") && (zero.CanInt() || zero.CanUint()) {
			return fmt.Errorf("%s must be a whole number %s", subject, limits(wrong.Type))
		}
		if wrong.Field == "" {
			return errors.New("it has the wrong form")
		}
		return fmt.Errorf("%s must be %s", subject, formOf(wrong.Type))
	}
	if wrong, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("%q is no time in RFC 3339", wrong.Value)
	}
	if errors.As(err, new(*json.SyntaxError)) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it has the wrong form")
	}
	if rest, ok := strings.CutPrefix(err.Error(), "json: "); ok {
		return errors.New(rest)
	}
	if strings.HasPrefix(err.Error(), "Time.UnmarshalJSON") {
		return errors.New("a time must be in quotes")
	}
	return err
}

func limits(integer reflect.Type) string {
	largest := ^uint64(0) >> (64 - integer.Bits())
	if reflect.Zero(integer).CanUint() {
		return fmt.Sprintf("from 0 to %d", largest)
	}
	return fmt.Sprintf("from -%d to %d", largest/2+1, largest/2)
}
