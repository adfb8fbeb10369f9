package codec

import (
	"bytes"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"unsafe"
)

// plain is a shortcut for the commonest values: structs and slices of strings, numbers and bools, whose tags have no
// options. All values of such a type have the same field names in the same order, so those are encoded once, and each
// field is reached by its offset.
//
// It writes the bytes that the CBOR library would, and reads only those. It leaves all else to the library: a NaN,
// a value that was stored before its struct changed, or damage.
type plain struct {
	fields []plainField
	end    []byte // What follows the last.
}

type plainField struct {
	before []byte // The names, and the heads of the maps, that come before its value.
	kind   Kind
	bits   int
	offset uintptr
	// These are for a slice.
	slice reflect.Type
	elem  *plain
}

// The major types of CBOR, and some whole first bytes.
const (
	majorUint, majorNegative, majorText, majorList, majorMap byte = 0 << 5, 1 << 5, 3 << 5, 4 << 5, 5 << 5

	majorMask, firstFalse, firstTrue, firstNull, firstFloat64 byte = 7 << 5, 0xf4, 0xf5, 0xf6, 0xfb
)

// plainOf returns nil for a type that is not plain.
func plainOf(t reflect.Type, within []reflect.Type) *plain {
	if p := new(plain); p.add(t, 0, within) {
		return p
	}
	return nil
}

func (p *plain) add(t reflect.Type, offset uintptr, within []reflect.Type) (isPlain bool) {
	f := plainField{before: p.end, offset: offset}
	switch s, isScalar := scalarOf(t); {
	case marshalsItself(t) || slices.Contains(within, t) || t.Kind() == reflect.Float32:
		return false
	case isScalar:
		f.kind, f.bits = s.typ.Kind, s.typ.Size
	case t.Kind() == reflect.Struct:
		return p.addStruct(t, offset, append(within, t))
	case t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		f.kind, f.slice, f.elem = kindList, t, plainOf(t.Elem(), append(within, t))
		if f.elem == nil {
			return false
		}
	default:
		return false
	}
	p.fields = append(p.fields, f)
	p.end = nil
	return true
}

func (p *plain) addStruct(t reflect.Type, offset uintptr, within []reflect.Type) (isPlain bool) {
	name := func(f reflect.StructField) []byte { return appendText(nil, storedAs(f).name) }
	fields := slices.SortedFunc(t.Fields(), func(a, b reflect.StructField) int { return bytes.Compare(name(a), name(b)) })
	p.end = appendHead(p.end, majorMap, uint64(len(fields)))
	for _, f := range fields {
		p.end = append(p.end, name(f)...)
		if !f.IsExported() || f.Anonymous || storedAs(f).options != "" || !p.add(f.Type, offset+f.Offset, within) {
			return false
		}
	}
	return true
}

func appendHead(dst []byte, major byte, n uint64) []byte {
	switch {
	case n < 24:
		return append(dst, major|byte(n))
	case n <= math.MaxUint8:
		return append(dst, major|24, byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, major|25), uint16(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(dst, major|26), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(dst, major|27), n)
}

func appendText(dst []byte, s string) []byte {
	return append(appendHead(dst, majorText, uint64(len(s))), s...)
}

// cutHead returns the number in the head that src begins with. rest is nil if there is none.
func cutHead(src []byte) (n uint64, rest []byte) {
	n, rest = uint64(src[0]&^majorMask), src[1:]
	if n < 24 {
		return n, rest
	}
	size := 1 << (n - 24)
	if size > 8 || size > len(rest) {
		return 0, nil
	}
	n = 0
	for _, b := range rest[:size] {
		n = n<<8 | uint64(b)
	}
	return n, rest[size:]
}

// sliceHeader is the memory of any slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// append returns nil for a value that it leaves to the library.
func (p *plain) append(dst []byte, value unsafe.Pointer) []byte {
	for i := range p.fields {
		f := &p.fields[i]
		if dst = f.append(append(dst, f.before...), unsafe.Add(value, f.offset)); dst == nil {
			return nil
		}
	}
	return append(dst, p.end...)
}

func (f *plainField) append(dst []byte, at unsafe.Pointer) []byte {
	switch f.kind {
	case kindInt:
		n := int64(loadBits(at, f.bits)<<(64-f.bits)) >> (64 - f.bits)
		if n < 0 {
			return appendHead(dst, majorNegative, uint64(^n))
		}
		return appendHead(dst, majorUint, uint64(n))
	case kindUint:
		return appendHead(dst, majorUint, loadBits(at, f.bits))
	case kindString:
		return appendText(dst, *(*string)(at))
	case kindBool:
		return append(dst, firstFalse+*(*byte)(at))
	case kindFloat:
		if x := *(*float64)(at); math.IsNaN(x) || math.IsInf(x, 0) {
			return nil
		}
		return binary.BigEndian.AppendUint64(append(dst, firstFloat64), *(*uint64)(at))
	}
	list := (*sliceHeader)(at)
	if list.data == nil {
		return append(dst, firstNull)
	}
	dst = appendHead(dst, majorList, uint64(list.len))
	for i, size := 0, f.slice.Elem().Size(); i < list.len && dst != nil; i++ {
		dst = f.elem.append(dst, unsafe.Add(list.data, uintptr(i)*size))
	}
	return dst
}

// decode sets every field, and returns the bytes that follow the value. It returns nil for bytes that it leaves to the library.
func (p *plain) decode(src []byte, into unsafe.Pointer) (rest []byte) {
	for i := range p.fields {
		f := &p.fields[i]
		if len(src) <= len(f.before) || !bytes.HasPrefix(src, f.before) {
			return nil
		}
		src = f.decode(src[len(f.before):], unsafe.Add(into, f.offset))
	}
	if !bytes.HasPrefix(src, p.end) {
		return nil
	}
	return src[len(p.end):]
}

func (f *plainField) decode(src []byte, into unsafe.Pointer) []byte {
	first, major := src[0], src[0]&majorMask
	n, rest := cutHead(src)
	switch {
	case rest == nil:
	case f.kind == kindInt && major <= majorNegative && n>>(f.bits-1) == 0:
		if major == majorNegative {
			n = ^n
		}
		storeBits(into, f.bits, n)
	case f.kind == kindUint && major == majorUint && n>>f.bits == 0, f.kind == kindFloat && first == firstFloat64:
		storeBits(into, f.bits, n)
	case f.kind == kindString && major == majorText && n <= uint64(len(rest)):
		*(*string)(into) = string(rest[:n])
		return rest[n:]
	case f.kind == kindBool && (first == firstFalse || first == firstTrue):
		*(*bool)(into) = first == firstTrue
	case f.kind == kindList && first == firstNull:
		*(*sliceHeader)(into) = sliceHeader{}
	case f.kind == kindList && major == majorList && n <= uint64(len(rest)):
		list := sliceHeader{reflect.MakeSlice(f.slice, int(n), int(n)).UnsafePointer(), int(n), int(n)}
		*(*sliceHeader)(into) = list
		for i, size := 0, f.slice.Elem().Size(); i < list.len && rest != nil; i++ {
			rest = f.elem.decode(rest, unsafe.Add(list.data, uintptr(i)*size))
		}
	default:
		return nil
	}
	return rest
}
