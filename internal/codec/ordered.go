package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/tine/tine/batch"
)

// Ordered encodes the keys of an ordered map, so that their bytes sort as their values do. No encoded key is a
// prefix of another. It is safe for concurrent use.
type Ordered struct {
	schema Schema
	leaves []leaf
}

// NewOrdered returns the codec of a type that could be a [Key], or that also has floats and times. Structs and
// arrays sort by their first field, then their second, and so on.
func NewOrdered(t reflect.Type) (*Ordered, error) {
	typ, leaves, err := layOutKey(t, 0, true)
	if err == nil && t.Size() == 0 {
		err = errors.New("it has only one value")
	}
	if err != nil {
		return nil, batch.Errorf(batch.ErrInvalid, "%s cannot be the key of a map's entry: %w", t, err)
	}
	return &Ordered{Schema{Encoding: Sorted, Type: typ}, leaves}, nil
}

// Schema describes the encoded keys.
func (c *Ordered) Schema() Schema { return c.schema }

// IsTime reports whether a key is a time.Time.
func (c *Ordered) IsTime() bool { return c.schema.Type.Kind == kindTime }

// Append adds the encoded key to buf. NaN is a [batch.ErrBadRecord].
func (c *Ordered) Append(buf []byte, key unsafe.Pointer) ([]byte, error) {
	for i := range c.leaves {
		l := &c.leaves[i]
		p := unsafe.Add(key, l.offset)
		switch l.typ.Kind {
		case kindInt:
			unused := 64 - l.typ.Size
			buf = AppendInt(buf, int64(loadBits(p, l.typ.Size)<<unused)>>unused)
		case kindUint:
			buf = appendUint(buf, loadBits(p, l.typ.Size))
		case kindBool:
			buf = appendUint(buf, loadBits(p, 8))
		case kindString:
			buf = endText(l.append(buf, p), len(buf))
		case kindBytes:
			buf = l.append(buf, p)
		case kindTime:
			buf = appendInstant(buf, *(*time.Time)(p))
		case kindWindow:
			buf = appendInstant(appendInstant(buf, (*batch.Window)(p).Start), (*batch.Window)(p).End)
		default:
			f := loadFloat(p, l.typ.Size)
			if math.IsNaN(f) {
				return buf, batch.Errorf(batch.ErrBadRecord, "NaN has no place in an order")
			}
			buf = appendFloat(buf, f)
		}
	}
	return buf, nil
}

// Range returns the encoded keys that share the first fields of a key: those from one on and, unless that is nil, before another.
func (c *Ordered) Range(key unsafe.Pointer, fields int) (from, until []byte, err error) {
	if fields > len(c.leaves) {
		return nil, nil, fmt.Errorf("the prefix has %d fields of an entry's key, which has only %d", fields, len(c.leaves))
	}
	from, err = (&Ordered{leaves: c.leaves[:fields]}).Append(nil, key)
	for end := len(from); end > 0 && until == nil; end-- {
		if from[end-1] != 0xff {
			until = append(bytes.Clone(from[:end-1]), from[end-1]+1)
		}
	}
	return from, until, err
}

// Decode replaces what into points to with an encoded key. A time comes back in UTC.
func (c *Ordered) Decode(src []byte, into unsafe.Pointer) error {
	r := sortedReader{rest: src}
	for i := 0; i < len(c.leaves) && r.err == nil; i++ {
		l := &c.leaves[i]
		p := unsafe.Add(into, l.offset)
		var err error
		switch l.typ.Kind {
		case kindInt, kindUint:
			storeBits(p, l.typ.Size, uint64(r.int()))
		case kindBool:
			*(*bool)(p) = r.int() != 0
		case kindString:
			err = l.parse(r.text(), p)
		case kindBytes:
			err = l.parse(r.take(l.typ.Size), p)
		case kindTime:
			*(*time.Time)(p) = r.time()
		case kindWindow:
			*(*batch.Window)(p) = batch.Window{Start: r.time(), End: r.time()}
		default:
			storeFloat(p, l.typ.Size, r.float())
		}
		if err != nil {
			r.err = err
		}
	}
	if r.err != nil {
		return batch.Errorf(batch.ErrCorrupt, "a stored key is no %s: %w", c.schema, r.err)
	}
	return nil
}

func loadBits(p unsafe.Pointer, size int) uint64 {
	switch size {
	case 8:
		return uint64(*(*uint8)(p))
	case 16:
		return uint64(*(*uint16)(p))
	case 32:
		return uint64(*(*uint32)(p))
	}
	return *(*uint64)(p)
}

func storeBits(p unsafe.Pointer, size int, n uint64) {
	switch size {
	case 8:
		*(*uint8)(p) = uint8(n)
	case 16:
		*(*uint16)(p) = uint16(n)
	case 32:
		*(*uint32)(p) = uint32(n)
	default:
		*(*uint64)(p) = n
	}
}

func loadFloat(p unsafe.Pointer, size int) float64 {
	if size == 32 {
		return float64(*(*float32)(p))
	}
	return *(*float64)(p)
}

func storeFloat(p unsafe.Pointer, size int, f float64) {
	if size == 32 {
		*(*float32)(p) = float32(f)
	} else {
		*(*float64)(p) = f
	}
}

// An integer is as few bytes as it needs, after one that has their number: positive plus that, or for
// a number below zero, negative minus that. So an integer's type can be widened.
const positive, negative = 0x80, 0x7f

// AppendInt adds an integer as [Ordered] has it.
func AppendInt(buf []byte, n int64) []byte {
	if n >= 0 {
		return appendUint(buf, uint64(n))
	}
	size := (bits.Len64(uint64(^n)) + 7) / 8
	return appendLow(append(buf, byte(negative-size)), uint64(n), size)
}

// CutInt is the inverse of [AppendInt]. It returns zero for bytes that are no integer.
func CutInt(src []byte) (n int64, rest []byte) {
	r := sortedReader{rest: src}
	n = r.int()
	return n, r.rest
}

func appendUint(buf []byte, n uint64) []byte {
	size := (bits.Len64(n) + 7) / 8
	return appendLow(append(buf, byte(positive+size)), n, size)
}

func appendLow(buf []byte, n uint64, size int) []byte {
	var all [8]byte
	binary.BigEndian.PutUint64(all[:], n)
	return append(buf, all[8-size:]...)
}

func appendInstant(buf []byte, t time.Time) []byte {
	return AppendInt(AppendInt(buf, t.Unix()), int64(t.Nanosecond()))
}

func appendFloat(buf []byte, f float64) []byte {
	n := math.Float64bits(f) | 1<<63 // That makes one key of both zeros.
	if f < 0 {
		n = ^n
	}
	return binary.BigEndian.AppendUint64(buf, n)
}

// Text ends in two zero bytes, and so a zero within it is escaped.
var textEnd, zero, escapedZero = []byte{0, 0}, []byte{0}, []byte{0, 0xff}

// endText completes the text that buf has from an offset on.
func endText(buf []byte, start int) []byte {
	if slices.Contains(buf[start:], 0) {
		buf = append(buf[:start], bytes.ReplaceAll(buf[start:], zero, escapedZero)...)
	}
	return append(buf, textEnd...)
}

// sortedReader takes the fields of an [Ordered] key in turn.
type sortedReader struct {
	rest []byte
	err  error
}

var errCutShort = errors.New("it is cut short")

func (r *sortedReader) take(n int) (field []byte) {
	if n < 0 || n > len(r.rest) {
		r.err = errCutShort
		return nil
	}
	field, r.rest = r.rest[:n], r.rest[n:]
	return field
}

func (r *sortedReader) int() (n int64) {
	for _, head := range r.take(1) {
		size := int(head) - positive
		if size < 0 {
			n, size = -1, negative-int(head)
		}
		for _, b := range r.take(size) {
			n = n<<8 | int64(b)
		}
	}
	return n
}

func (r *sortedReader) time() time.Time { return time.Unix(r.int(), r.int()).UTC() }

func (r *sortedReader) float() float64 {
	var n uint64
	for _, b := range r.take(8) {
		n = n<<8 | uint64(b)
	}
	if n>>63 == 0 {
		return math.Float64frombits(^n)
	}
	return math.Float64frombits(n &^ (1 << 63))
}

func (r *sortedReader) text() []byte {
	text := r.take(bytes.Index(r.rest, textEnd))
	r.take(len(textEnd))
	if slices.Contains(text, 0) {
		return bytes.ReplaceAll(text, escapedZero, zero)
	}
	return text
}
