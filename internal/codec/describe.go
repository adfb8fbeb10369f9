package codec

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
	if pointsToMessage(t) {
		return describeMessage(t.Elem())
	}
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
		return describeStruct(t, within)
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

func describeStruct(t reflect.Type, within []reflect.Type) (Type, error) {
	if isMessage(t) {
		return Type{}, fmt.Errorf("a Protobuf message must not be copied: use *%s", t)
	}
	all := Type{Kind: kindStruct}
	for f := range t.Fields() {
		added, err := describeField(f, within)
		if err != nil {
			return Type{}, fmt.Errorf("field %s: %w", f.Name, err)
		}
		for _, p := range added.Parts {
			if all.field(p.Name) >= 0 {
				return Type{}, fmt.Errorf("two fields are stored under the name %s", p.Name)
			}
			all.Parts = append(all.Parts, p)
		}
		all.Removed = append(all.Removed, added.Removed...)
	}
	for _, name := range all.Removed {
		if all.field(name) >= 0 {
			return Type{}, fmt.Errorf("the field %s is tagged as removed, and is still there", name)
		}
	}
	return all, nil
}

// storedField is how CBOR treats a field.
type storedField struct {
	name, options     string
	dropped           bool
	omitEmpty         bool
	promotesItsFields bool
}

func storedAs(f reflect.StructField) storedField {
	tag := cmp.Or(f.Tag.Get("cbor"), f.Tag.Get("json"))
	name, options, _ := strings.Cut(tag, ",")
	return storedField{
		name:              cmp.Or(name, f.Name),
		options:           options,
		dropped:           tag == "-",
		omitEmpty:         strings.Contains(options, "omitempty"),
		promotesItsFields: f.Anonymous && name == "" && pointee(f.Type).Kind() == reflect.Struct,
	}
}

// describeField returns what a field adds to its struct: itself, the fields that it promotes, or names that are removed.
func describeField(f reflect.StructField, within []reflect.Type) (Type, error) {
	stored := storedAs(f)
	removed, removes := strings.CutPrefix(f.Tag.Get("tine"), "removed=")
	switch {
	case removes && f.Name == "_" && f.Tag.Get("cbor") == "":
		return Type{Removed: strings.Split(removed, ",")}, nil
	case removes:
		return Type{}, errors.New("its tag `tine` belongs on a field of its own: _ struct{}")
	case stored.dropped:
		return Type{}, errors.New(`its tag "-" would drop it; add a cbor tag that names it`)
	case f.Type.Kind() == reflect.Map && stored.omitEmpty:
		return Type{}, errors.New("with omitempty an empty map would come back nil; add a cbor tag that only names it")
	case stored.promotesItsFields && f.Type.Kind() == reflect.Pointer:
		return Type{}, errors.New("an embedded pointer does not survive encoding; give the field a name")
	case stored.promotesItsFields:
		return describeStruct(f.Type, within)
	case !f.IsExported():
		return Type{}, errors.New("it is not exported; export it, or give the struct MarshalBinary and UnmarshalBinary")
	}
	typ, err := describe(f.Type, within)
	return Type{Parts: []Part{{Name: stored.name, Type: typ}}}, err
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
