package multilang

import (
	"bytes"
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

// layout maps a T to the positions of a tuple, for one goroutine. A value is copied
// through a scratch T, whose fields' addresses are found once.
type layout[T any] struct {
	scratch   T
	names     []string
	positions []position
	options   json.Options
}

type position struct {
	address         any
	nullable, float bool
}

func newLayout[T any]() (*layout[T], error) {
	// The codec refuses interfaces, in which JSON would round a 64-bit number, and unexported fields, which JSON
	// would drop.
	if _, err := codec.New[T](); err != nil {
		return nil, batch.Errorf(batch.ErrInvalid, "a tuple must be of a type that a table could hold: %w", err)
	}
	l := &layout[T]{names: []string{}, options: codec.StrictJSON[T]()}
	whole := reflect.ValueOf(&l.scratch).Elem()
	if whole.Kind() != reflect.Struct || marshalsItself(&l.scratch) {
		l.add("value", whole)
		return l, nil
	}
	for field, value := range whole.Fields() {
		tag := field.Tag.Get("json")
		if tag == "-" {
			continue
		}
		if !field.IsExported() {
			return nil, batch.Errorf(batch.ErrInvalid, "%s cannot be a tuple: its field %s is not exported", whole.Type(), field.Name)
		}
		name, _, _ := strings.Cut(tag, ",")
		l.add(cmp.Or(name, field.Name), value)
	}
	return l, nil
}

func marshalsItself(address any) bool {
	switch address.(type) {
	case json.Marshaler, json.MarshalerTo, encoding.TextMarshaler:
		return true
	}
	return false
}

func (l *layout[T]) add(name string, v reflect.Value) {
	kind := v.Kind()
	nullable := kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map ||
		kind == reflect.Struct && marshalsItself(v.Addr().Interface())
	l.names = append(l.names, name)
	l.positions = append(l.positions, position{v.Addr().Interface(), nullable, v.CanFloat()})
}

// append adds a value as a JSON list. Its errors are permanent.
func (l *layout[T]) append(dst []byte, value T) ([]byte, error) {
	l.scratch = value
	dst = append(dst, '[')
	for i, p := range l.positions {
		text, err := json.Marshal(p.address, l.options)
		if err != nil {
			return dst, batch.Errorf(batch.ErrBadRecord, "JSON cannot hold the field %s of a tuple: %w", l.names[i], err)
		}
		if i > 0 {
			dst = append(dst, ',')
		}
		// Java and Python would take a whole float for an integer.
		dst = append(dst, text...)
		if p.float && len(bytes.Trim(text, "-0123456789")) == 0 {
			dst = append(dst, ".0"...)
		}
	}
	return append(dst, ']'), nil
}

func (l *layout[T]) decode(tuple []jsontext.Value) (none T, _ error) {
	if len(tuple) != len(l.positions) {
		return none, fmt.Errorf("it has %d values, and the fields are %v", len(tuple), l.names)
	}
	l.scratch = none
	for i, p := range l.positions {
		if tuple[i].Kind() == 'n' && !p.nullable {
			return none, fmt.Errorf("its field %s is null, for which it needs to be a pointer", l.names[i])
		}
		if err := json.Unmarshal(tuple[i], p.address, l.options); err != nil {
			return none, fmt.Errorf("its field %s is %s: %w", l.names[i], excerpt(tuple[i]), err)
		}
	}
	return l.scratch, nil
}

// finish ends a message that holds a tuple.
func finish(message []byte) ([]byte, error) {
	message = append(message, '}')
	if len(message) > MaxMessage {
		return nil, batch.Errorf(batch.ErrTooLarge, "a tuple makes a message of %d bytes, which is over the limit of 16 MiB", len(message))
	}
	return append(message, end...), nil
}
