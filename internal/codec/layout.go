package codec

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"
)

// layout says where the parts of a type are in memory, and how CBOR names them. It is worked out once, so that values
// are encoded in place and decoded without reflection.
//
// It writes the bytes that the CBOR library would, and reads only those. The rest is left to the library: a type that
// has a map, recurs or marshals itself; a value that has a NaN or needs [notes]; bytes with a field that the type has
// lost; and damage.
type layout struct {
	form form
	typ  reflect.Type
	size uintptr
	bits int // Of a number.

	elem *layout // Of a slice, an array or a pointer.
	len  int     // Of an array.

	fields   []field // In the order in which they are stored.
	optional bool    // Some field may be omitted.
}

type form uint8

const (
	formInt form = iota
	formUint
	formFloat
	formBool
	formString
	formTime
	formBytes
	formByteArray
	formSlice
	formArray
	formPointer
	formStruct
)

type field struct {
	layout
	name                string // As CBOR.
	offset              uintptr
	omitEmpty, omitZero bool
}

// layoutOf takes a type that [describe] accepts, and returns nil if it is for the library. within has the types around it.
func layoutOf(t reflect.Type, within []reflect.Type) *layout {
	l := &layout{typ: t, size: t.Size()}
	switch s, isScalar := scalarOf(t); {
	case t == reflect.TypeFor[time.Time]():
		l.form = formTime
	case marshalsItself(t) || isMessage(t) || slices.Contains(within, t):
		return nil
	case isScalar:
		l.form = map[Kind]form{kindInt: formInt, kindUint: formUint, kindFloat: formFloat, kindBool: formBool, kindString: formString}[s.typ.Kind]
		l.bits = s.typ.Size
	case t.Kind() == reflect.Struct:
		l.form = formStruct
		if !l.addFields(t, 0, append(within, t)) {
			return nil
		}
		slices.SortFunc(l.fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	case t.Kind() == reflect.Map || !l.addElem(t, append(within, t)):
		return nil
	}
	return l
}

func (l *layout) addElem(t reflect.Type, within []reflect.Type) (ok bool) {
	ofBytes := t.Elem().Kind() == reflect.Uint8
	switch {
	case t.Kind() == reflect.Pointer:
		l.form = formPointer
	case t.Kind() == reflect.Slice && ofBytes:
		l.form = formBytes
	case t.Kind() == reflect.Slice:
		l.form = formSlice
	case ofBytes:
		l.form, l.len = formByteArray, t.Len()
	default:
		l.form, l.len = formArray, t.Len()
	}
	l.elem = layoutOf(t.Elem(), within)
	return l.elem != nil
}

func (l *layout) addFields(t reflect.Type, offset uintptr, within []reflect.Type) (ok bool) {
	for f := range t.Fields() {
		stored := storedAs(f)
		switch {
		case f.Name == "_" && f.Type.Size() == 0: // It names the removed fields.
		case stored.promotesItsFields:
			if marshalsItself(f.Type) || !l.addFields(f.Type, offset+f.Offset, within) {
				return false
			}
		case !l.addField(f, stored, offset, within):
			return false
		}
	}
	return true
}

func (l *layout) addField(f reflect.StructField, stored storedField, offset uintptr, within []reflect.Type) (ok bool) {
	inner := layoutOf(f.Type, within)
	if inner == nil {
		return false
	}
	options := strings.Split(stored.options, ",")
	added := field{layout: *inner, name: string(appendText(nil, stored.name)), offset: offset + f.Offset}
	added.omitEmpty = slices.Contains(options, "omitempty")
	added.omitZero = slices.Contains(options, "omitzero")
	l.optional = l.optional || added.omitEmpty || added.omitZero
	l.fields = append(l.fields, added)

	target := pointee(f.Type)
	hasOwnZero := implements[interface{ IsZero() bool }](target) && target != reflect.TypeFor[time.Time]()
	return !slices.Contains(options, "keyasint") && !(added.omitZero && hasOwnZero)
}

// sliceHeader is the memory of any slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// isOmitted takes the address of the field.
func (f *field) isOmitted(at unsafe.Pointer) bool {
	switch {
	case !f.omitEmpty && !f.omitZero:
		return false
	case f.form == formTime:
		return f.omitZero && (*time.Time)(at).IsZero()
	case f.form == formArray || f.form == formByteArray:
		return f.len == 0 || f.omitZero && f.isZero(at)
	}
	return (f.omitZero || f.form != formStruct) && f.isZero(at)
}

// isZero is [reflect.Value.IsZero].
func (l *layout) isZero(at unsafe.Pointer) bool {
	switch l.form {
	case formFloat:
		return loadFloat(at, l.bits) == 0
	case formString:
		return *(*string)(at) == ""
	case formTime:
		return *(*time.Time)(at) == time.Time{} //nolint:staticcheck // The library compares the memory, and not the instants.
	case formBytes, formSlice, formPointer:
		return *(*unsafe.Pointer)(at) == nil
	case formArray:
		for i := range l.len {
			if !l.elem.isZero(l.elem.index(at, i)) {
				return false
			}
		}
	case formStruct:
		for i := range l.fields {
			if f := &l.fields[i]; !f.isZero(unsafe.Add(at, f.offset)) {
				return false
			}
		}
	default:
		return bytes.Count(unsafe.Slice((*byte)(at), l.size), []byte{0}) == int(l.size)
	}
	return true
}

func (l *layout) setZero(at unsafe.Pointer) {
	switch l.form {
	case formString:
		*(*string)(at) = ""
	case formTime:
		*(*time.Time)(at) = time.Time{}
	case formBytes, formSlice:
		*(*sliceHeader)(at) = sliceHeader{}
	case formPointer:
		*(*unsafe.Pointer)(at) = nil
	case formArray:
		for i := range l.len {
			l.elem.setZero(l.elem.index(at, i))
		}
	case formStruct:
		for i := range l.fields {
			l.fields[i].setZero(unsafe.Add(at, l.fields[i].offset))
		}
	default:
		clear(unsafe.Slice((*byte)(at), l.size))
	}
}

// index returns the address of an element, given that of the first.
func (l *layout) index(first unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(first, uintptr(i)*l.size)
}
