package format

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/tine/tine/internal/jsonrecord"
)

var errNotUTF8 = jsonrecord.ErrNotUTF8

// field is a field of a struct that takes a column.
type field struct {
	name, folded string
	optional     bool
	isNumber     bool
	offset       uintptr
	set          setter
}

type fields []field

// setter works through a pointer, so that a row needs no reflection once it is chosen.
type setter func(cell string, n notation, into unsafe.Pointer) error

func (fs fields) names() (names []string) {
	for _, f := range fs {
		names = append(names, f.name)
	}
	return names
}

func fieldsOf[T any]() (fs fields, err error) {
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Struct {
		err = fs.add(t, 0)
	}
	if err == nil && len(fs) == 0 {
		err = errors.New("it is no struct with exported fields")
	}
	if err != nil {
		return nil, fmt.Errorf("CSV cannot be read into %s: %w", t, err)
	}
	return fs, nil
}

func (fs *fields) add(t reflect.Type, offset uintptr) error {
	for f := range t.Fields() {
		tag, tagged := f.Tag.Lookup("csv")
		if !tagged {
			tag, _, _ = strings.Cut(f.Tag.Get("json"), ",")
		}
		name, option, _ := strings.Cut(tag, ",")
		name = cmp.Or(name, f.Name)
		set, folded := setterOf(f.Type), fold(name)
		switch {
		case tag == "-":
		case f.Anonymous && set == nil && f.Type.Kind() == reflect.Struct:
			if err := fs.add(f.Type, offset+f.Offset); err != nil {
				return err
			}
		case !f.IsExported() && !tagged:
		case !f.IsExported():
			return fmt.Errorf("the field %s has a csv tag, and is not exported", f.Name)
		case set == nil:
			return fmt.Errorf("the field %s is a %s, which no cell holds: "+
				"give it a type with UnmarshalText, or the tag `csv:\"-\"`", f.Name, f.Type)
		case option != "" && option != "optional":
			return fmt.Errorf("the field %s has the csv option %q, and the only one is \"optional\"", f.Name, option)
		case folded == "" || slices.ContainsFunc(*fs, func(other field) bool { return other.folded == folded }):
			return fmt.Errorf("the field %s needs a column name of its own, and %q is none", f.Name, name)
		default:
			*fs = append(*fs, field{
				name: name, folded: folded, optional: option != "", isNumber: mayBeNumber(f.Type), offset: offset + f.Offset, set: set,
			})
		}
	}
	return nil
}

// mayBeNumber is true of a struct that decodes itself too, since that may be money.
func mayBeNumber(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind() != reflect.String && t.Kind() != reflect.Bool && t != reflect.TypeFor[time.Time]()
}

var settersByKind = map[reflect.Kind]setter{
	reflect.String: setString, reflect.Bool: setBool,
	reflect.Int: setInt[int], reflect.Int8: setInt[int8], reflect.Int16: setInt[int16],
	reflect.Int32: setInt[int32], reflect.Int64: setInt[int64],
	reflect.Uint: setUint[uint], reflect.Uint8: setUint[uint8], reflect.Uint16: setUint[uint16],
	reflect.Uint32: setUint[uint32], reflect.Uint64: setUint[uint64],
	reflect.Float32: setFloat[float32], reflect.Float64: setFloat[float64],
}

// setterOf returns nil for a type that no cell holds.
func setterOf(t reflect.Type) setter {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return setTime
	case t == reflect.TypeFor[time.Duration]():
		return setDuration
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return func(cell string, _ notation, into unsafe.Pointer) error {
			if !utf8.ValidString(cell) {
				return errNotUTF8
			}
			return reflect.NewAt(t, into).Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(cell))
		}
	case t.Kind() == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		return pointerSetter(t.Elem())
	}
	return settersByKind[t.Kind()]
}

func pointerSetter(to reflect.Type) setter {
	set := setterOf(to)
	if set == nil {
		return nil
	}
	return func(cell string, n notation, into unsafe.Pointer) error {
		if cell == "" {
			return nil
		}
		value := reflect.New(to).UnsafePointer()
		*(*unsafe.Pointer)(into) = value
		return set(cell, n, value)
	}
}

// setString copies, so that a record that is kept does not keep its whole block.
func setString(cell string, _ notation, into unsafe.Pointer) error {
	if !utf8.ValidString(cell) {
		return errNotUTF8
	}
	*(*string)(into) = strings.Clone(cell)
	return nil
}

func setBool(cell string, _ notation, into unsafe.Pointer) error {
	switch strings.ToLower(strings.TrimSpace(cell)) {
	case "true", "t", "yes", "y", "1":
		*(*bool)(into) = true
	case "false", "f", "no", "n", "0":
	default:
		return errors.New("write true or false")
	}
	return nil
}

func setDuration(cell string, _ notation, into unsafe.Pointer) (err error) {
	if *(*time.Duration)(into), err = time.ParseDuration(strings.TrimSpace(cell)); err != nil {
		return errors.New("write a duration with its unit, as 90s or 1h30m")
	}
	return nil
}
