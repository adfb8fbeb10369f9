package batch

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
)

type binaryCodec interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

type cborCodec interface {
	cbor.Marshaler
	cbor.Unmarshaler
}

// describe returns the shape that CBOR gives t, or what CBOR would lose of it.
// within lists the types that enclose t.
func describe(t reflect.Type, within []reflect.Type) (Type, error) {
	if t.Kind() == reflect.Pointer && t.Elem().Kind() != reflect.Pointer {
		return describe(t.Elem(), within)
	}
	if i := slices.Index(within, t); i >= 0 {
		return Type{Kind: kindRecursive, Size: len(within) - i}, nil
	}
	within = append(within, t)
	if t == reflect.TypeFor[time.Time]() {
		return Type{Kind: kindTime}, nil
	}
	if marshalsItself(t) {
		return describeOpaque(t)
	}
	if s, ok := scalarOf(t); ok {
		return s.typ, nil
	}
	switch t.Kind() {
	case reflect.Slice:
		return describeList(t, 0, within)
	case reflect.Array:
		return describeList(t, t.Len(), within)
	case reflect.Map:
		return describeMap(t, within)
	case reflect.Struct:
		fields, err := describeFields(t, within)
		return Type{Kind: kindStruct, Parts: fields}, err
	default:
		return Type{}, fmt.Errorf("a value of type %s does not survive encoding", t)
	}
}

func marshalsItself(t reflect.Type) bool {
	return implements[encoding.BinaryMarshaler](t) || implements[encoding.BinaryUnmarshaler](t) ||
		implements[cbor.Marshaler](t) || implements[cbor.Unmarshaler](t)
}

func describeOpaque(t reflect.Type) (Type, error) {
	if !implements[binaryCodec](t) && !implements[cborCodec](t) {
		return Type{}, fmt.Errorf("%s needs both MarshalBinary and UnmarshalBinary", t)
	}
	if t.Kind() == reflect.Struct && t.NumField() > 1 {
		for f := range t.Fields() {
			if f.Anonymous && marshalsItself(pointee(f.Type)) {
				return Type{}, fmt.Errorf("embedded %s would marshal itself in place of the whole struct; give the field a name", f.Name)
			}
		}
	}
	return Type{Kind: kindOpaque, Name: bareName(t)}, nil
}

// bareName leaves out type arguments, whose names hold package paths.
func bareName(t reflect.Type) string {
	name, _, _ := strings.Cut(t.Name(), "[")
	return name
}

func describeList(t reflect.Type, size int, within []reflect.Type) (Type, error) {
	if t.Elem().Kind() == reflect.Uint8 {
		return Type{Kind: kindBytes, Size: size}, nil
	}
	elem, err := describe(t.Elem(), within)
	return Type{Kind: kindList, Size: size, Parts: []Part{{Type: elem}}}, err
}

func describeMap(t reflect.Type, within []reflect.Type) (Type, error) {
	key, err := describe(t.Key(), within)
	if err != nil {
		return Type{}, err
	}
	plain := []Kind{kindString, kindInt, kindUint, kindBool, kindBytes, kindOpaque}
	if !slices.Contains(plain, key.Kind) || t.Key().Kind() == reflect.Pointer {
		return Type{}, errors.New("the keys of a stored map must be strings, integers, bools or byte arrays")
	}
	elem, err := describe(t.Elem(), within)
	return Type{Kind: kindMap, Parts: []Part{{Type: key}, {Type: elem}}}, err
}

func describeFields(t reflect.Type, within []reflect.Type) ([]Part, error) {
	var parts []Part
	for f := range t.Fields() {
		added, err := describeField(f, within)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		for _, p := range added {
			if slices.ContainsFunc(parts, func(q Part) bool { return q.Name == p.Name }) {
				return nil, fmt.Errorf("two fields are stored under the name %s", p.Name)
			}
			parts = append(parts, p)
		}
	}
	return parts, nil
}

// describeField returns the field, or for an embedded struct the fields that it promotes.
func describeField(f reflect.StructField, within []reflect.Type) ([]Part, error) {
	tag := cmp.Or(f.Tag.Get("cbor"), f.Tag.Get("json"))
	name, options, _ := strings.Cut(tag, ",")
	promotes := f.Anonymous && name == "" && pointee(f.Type).Kind() == reflect.Struct
	switch {
	case tag == "-":
		return nil, errors.New(`its tag "-" would drop it; add a cbor tag that names it`)
	case f.Type.Kind() == reflect.Map && strings.Contains(options, "omitempty"):
		return nil, errors.New("with omitempty an empty map would come back nil; add a cbor tag that only names it")
	case promotes && f.Type.Kind() == reflect.Pointer:
		return nil, errors.New("an embedded pointer does not survive encoding; give the field a name")
	case promotes:
		return describeFields(f.Type, within)
	case !f.IsExported():
		return nil, errors.New("it is not exported; export it, or give the struct MarshalBinary and UnmarshalBinary")
	}
	typ, err := describe(f.Type, within)
	return []Part{{Name: cmp.Or(name, f.Name), Type: typ}}, err
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
