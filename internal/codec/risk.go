package codec

import (
	"reflect"
	"time"
)

// risk says where in the values of a type CBOR may lose something, or recurse without end. It has only the parts
// that lead to such a place, and is nil for a type with none.
type risk struct {
	kind reflect.Kind
	// isTime is for a time.Time, whose zone may be lost.
	isTime bool
	// decodesAsNil says that a pointer or a slice may come back nil, though it was not.
	decodesAsNil bool
	elem         *risk
	fields       []fieldRisk
}

type fieldRisk struct {
	*risk
	index int
	// name is the stored one. A field that is stored as a part of its struct has none.
	name string
}

// risks has the types that enclose the one being examined.
type risks map[reflect.Type]*risk

// of returns the risk of a type that [describe] accepts. A recursive type is at risk, since its values can be of
// any depth.
func (within risks) of(t reflect.Type) *risk {
	if r, recurs := within[t]; recurs {
		return r
	}
	r := &risk{kind: t.Kind(), isTime: t == reflect.TypeFor[time.Time]()}
	within[t] = r
	defer delete(within, t)
	switch {
	case r.isTime:
	case wrapsTime(t):
		r.fields = []fieldRisk{{risk: within.of(t.Field(0).Type)}}
	case r.kind == reflect.Pointer:
		r.elem = within.of(t.Elem())
		r.decodesAsNil = mayBeNull(t.Elem())
	case marshalsItself(t), isMessage(t):
	case r.kind == reflect.Slice, r.kind == reflect.Array, r.kind == reflect.Map:
		r.elem = within.of(t.Elem())
	case r.kind == reflect.Struct:
		r.fields = within.ofFields(t)
	}
	if !r.isTime && !r.decodesAsNil && r.elem == nil && r.fields == nil {
		return nil
	}
	return r
}

func (within risks) ofFields(t reflect.Type) (fields []fieldRisk) {
	for f := range t.Fields() {
		stored := storedAs(f)
		field := fieldRisk{risk: within.of(f.Type), index: f.Index[0], name: stored.name}
		if stored.promotesItsFields {
			field.name = ""
		}
		if stored.omitEmpty && f.Type.Kind() == reflect.Slice && !marshalsItself(f.Type) {
			// The slice's own risk may be unfinished, if it recurs, and is shared with fields that have no tag.
			field.risk = &risk{kind: reflect.Slice, decodesAsNil: true, elem: within.of(f.Type.Elem())}
		}
		if field.risk != nil {
			fields = append(fields, field)
		}
	}
	return fields
}

// wrapsTime reports whether a type is a struct that only embeds a time.Time, and so marshals as that does.
func wrapsTime(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Anonymous && t.Field(0).Type == reflect.TypeFor[time.Time]()
}

// mayBeNull reports whether CBOR stores the zero value of a type as it does a nil pointer.
func mayBeNull(t reflect.Type) bool {
	return t == reflect.TypeFor[time.Time]() || (t.Kind() == reflect.Slice || t.Kind() == reflect.Map) && !marshalsItself(t)
}
