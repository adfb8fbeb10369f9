package codec

import (
	"encoding/binary"
	"math"
	"time"
	"unsafe"

	"github.com/tine/tine/batch"
)

// The major types of CBOR, and some whole first bytes.
const (
	majorUint, majorNegative, majorBytes, majorText, majorList, majorMap byte = 0 << 5, 1 << 5, 2 << 5, 3 << 5, 4 << 5, 5 << 5

	majorMask, firstFalse, firstTrue, firstNull, firstFloat32, firstFloat64 byte = 7 << 5, 0xf4, 0xf5, 0xf6, 0xfa, 0xfb
)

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

// append returns nil for a value that it leaves to the library.
func (l *layout) append(dst []byte, at unsafe.Pointer) []byte {
	switch l.form {
	case formInt:
		n := int64(loadBits(at, l.bits)<<(64-l.bits)) >> (64 - l.bits)
		if n < 0 {
			return appendHead(dst, majorNegative, uint64(^n))
		}
		return appendHead(dst, majorUint, uint64(n))
	case formUint:
		return appendHead(dst, majorUint, loadBits(at, l.bits))
	case formFloat:
		return appendCBORFloat(dst, at, l.bits)
	case formBool:
		return append(dst, firstFalse+*(*byte)(at))
	case formString:
		return appendText(dst, *(*string)(at))
	case formTime:
		return appendTimeText(dst, *(*time.Time)(at))
	case formStruct:
		return l.appendFields(dst, at)
	case formArray, formByteArray:
		return l.appendList(dst, at, l.len)
	}
	target := *(*unsafe.Pointer)(at)
	switch {
	case target == nil:
		return append(dst, firstNull)
	case l.form != formPointer:
		return l.appendList(dst, target, (*sliceHeader)(at).len)
	}
	start := len(dst)
	dst = l.elem.append(dst, target)
	if dst == nil || dst[start] == firstNull { // The pointer would come back nil.
		return nil
	}
	return dst
}

func appendCBORFloat(dst []byte, at unsafe.Pointer, bits int) []byte {
	switch x := loadFloat(at, bits); {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return nil
	case bits == 32:
		return binary.BigEndian.AppendUint32(append(dst, firstFloat32), *(*uint32)(at))
	}
	return binary.BigEndian.AppendUint64(append(dst, firstFloat64), *(*uint64)(at))
}

func appendTimeText(dst []byte, t time.Time) []byte {
	if t.IsZero() {
		return append(dst, firstNull)
	}
	var room [len(time.RFC3339Nano)]byte
	text, err := t.AppendText(room[:0])
	if err != nil || !survivesAsText(t) {
		return nil
	}
	return append(appendHead(dst, majorText, uint64(len(text))), text...)
}

func (l *layout) appendList(dst []byte, first unsafe.Pointer, n int) []byte {
	if l.form == formBytes || l.form == formByteArray {
		return append(appendHead(dst, majorBytes, uint64(n)), unsafe.Slice((*byte)(first), n)...)
	}
	dst = appendHead(dst, majorList, uint64(n))
	for i, start := 0, len(dst); i < n && dst != nil; i++ {
		if len(dst)-start > batch.MaxValueSize { // Elements may share their memory, so a small value can have any size.
			return nil
		}
		dst = l.elem.append(dst, l.elem.index(first, i))
	}
	return dst
}

func (l *layout) appendFields(dst []byte, value unsafe.Pointer) []byte {
	count := len(l.fields)
	for i := 0; l.optional && i < len(l.fields); i++ {
		if f := &l.fields[i]; f.isOmitted(unsafe.Add(value, f.offset)) {
			count--
		}
	}
	dst = appendHead(dst, majorMap, uint64(count))
	for i := 0; i < len(l.fields) && dst != nil; i++ {
		f := &l.fields[i]
		switch at := unsafe.Add(value, f.offset); {
		case count < len(l.fields) && f.isOmitted(at):
		case f.omitEmpty && (f.form == formSlice || f.form == formBytes) && (*sliceHeader)(at).len == 0:
			return nil // It would come back nil.
		default:
			dst = f.append(append(dst, f.name...), at)
		}
	}
	return dst
}
