package codec

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"time"
	"unsafe"
)

// decoder reads one value. Its methods report false for bytes that they leave to the library.
type decoder struct {
	src []byte
	at  int
	// copied is a copy of src from copiedAt on. Strings that are close together share it, and so take one allocation.
	copied   string
	copiedAt int
}

// sharedBytes is the most that a short string keeps in memory beside itself.
const sharedBytes = 1 << 10

// decode sets all of a value, and reports whether src has that and no more.
func (l *layout) decode(src []byte, into unsafe.Pointer) bool {
	d := decoder{src: src}
	return d.value(l, into) && d.at == len(src)
}

// head reads the first byte of an item, and the number that goes with it.
func (d *decoder) head() (first byte, n uint64, ok bool) {
	rest := d.src[d.at:]
	if len(rest) == 0 {
		return 0, 0, false
	}
	first = rest[0]
	switch info := first &^ majorMask; {
	case info < 24:
		d.at++
		return first, uint64(info), true
	case info == 24 && len(rest) > 1:
		d.at += 2
		return first, uint64(rest[1]), true
	case info == 25 && len(rest) > 2:
		d.at += 3
		return first, uint64(binary.BigEndian.Uint16(rest[1:])), true
	case info == 26 && len(rest) > 4:
		d.at += 5
		return first, uint64(binary.BigEndian.Uint32(rest[1:])), true
	case info == 27 && len(rest) > 8:
		d.at += 9
		return first, binary.BigEndian.Uint64(rest[1:]), true
	}
	return 0, 0, false
}

func (d *decoder) value(l *layout, into unsafe.Pointer) bool {
	start := d.at
	first, n, ok := d.head()
	major := first & majorMask
	switch {
	case !ok:
		return false
	case l.form == formInt:
		ok = major <= majorNegative && n>>(l.bits-1) == 0
		if major == majorNegative {
			n = ^n
		}
		storeBits(into, l.bits, n)
	case l.form == formUint:
		ok = major == majorUint && n>>l.bits == 0
		storeBits(into, l.bits, n)
	case l.form == formFloat:
		ok = first == firstFloat64 && l.bits == 64 || first == firstFloat32 && l.bits == 32
		storeBits(into, l.bits, n)
	case l.form == formBool:
		ok = first == firstFalse || first == firstTrue
		*(*bool)(into) = first == firstTrue
	case first == firstNull:
		l.setZero(into)
	case l.form == formPointer:
		d.at = start
		target := reflect.New(l.elem.typ).UnsafePointer()
		*(*unsafe.Pointer)(into) = target
		return d.value(l.elem, target)
	case n > uint64(len(d.src)-d.at): // All that is left has a length, and each of its parts takes a byte or more.
		return false
	case l.form == formString && major == majorText:
		*(*string)(into) = d.text(int(n))
	case l.form == formStruct:
		return major == majorMap && d.fields(l, int(n), into)
	default:
		return d.sequence(l, major, int(n), into)
	}
	return ok
}

func (d *decoder) take(n int) []byte {
	d.at += n
	return d.src[d.at-n : d.at]
}

func (d *decoder) text(n int) string {
	if n == 0 {
		return ""
	}
	if d.at+n > d.copiedAt+len(d.copied) {
		d.copiedAt = d.at
		d.copied = string(d.src[d.at:min(len(d.src), d.at+max(n, sharedBytes))])
	}
	d.at += n
	return d.copied[d.at-n-d.copiedAt : d.at-d.copiedAt]
}

// fields reads n members. A field that they lack is zero.
func (d *decoder) fields(l *layout, n int, into unsafe.Pointer) bool {
	for i := range l.fields {
		f := &l.fields[i]
		at := unsafe.Add(into, f.offset)
		if rest := d.src[d.at:]; n == 0 || len(rest) < len(f.name) || string(rest[:len(f.name)]) != f.name {
			f.setZero(at)
			continue
		}
		n--
		d.at += len(f.name)
		if !d.value(&f.layout, at) {
			return false
		}
	}
	return n == 0
}

// sequence reads n bytes or elements.
func (d *decoder) sequence(l *layout, major byte, n int, into unsafe.Pointer) bool {
	switch {
	case l.form == formTime && major == majorText:
		return (*time.Time)(into).UnmarshalText(d.take(n)) == nil
	case l.form == formBytes && major == majorBytes:
		*(*[]byte)(into) = bytes.Clone(d.take(n))
		return true
	case l.form == formByteArray && major == majorBytes && n == l.len:
		copy(unsafe.Slice((*byte)(into), n), d.take(n))
		return true
	case l.form == formSlice && major == majorList:
		first := reflect.MakeSlice(l.typ, n, n).UnsafePointer()
		*(*sliceHeader)(into) = sliceHeader{first, n, n}
		into = first
	case l.form != formArray || major != majorList || n != l.len:
		return false
	}
	for i := range n {
		if !d.value(l.elem, l.elem.index(into, i)) {
			return false
		}
	}
	return true
}
