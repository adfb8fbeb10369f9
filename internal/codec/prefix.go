package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/tine/tine/batch"
)

// KeyRange is the encoded keys that begin with Prefix, from From on and, unless that is nil, before Until.
type KeyRange struct{ Prefix, From, Until []byte }

// Past reports whether an encoded key comes after the range's Until.
func (r KeyRange) Past(key []byte) bool { return r.Until != nil && bytes.Compare(key, r.Until) >= 0 }

// Range returns the range of keys that have a prefix, which is given as a key.
//
//   - For a string, those are the keys that begin with it.
//   - For a struct or an array, they are the keys that share its first fields, where the fields of a nested one
//     count singly. The other fields must be zero, so that none is silently ignored.
//   - Any other key counts as one field.
//
// If the last field of the prefix is a [batch.Window], it needs no End. since and until, where set, bound the
// Start of the Window that follows the prefix.
func (c *Key) Range(key unsafe.Pointer, fields int, since, until time.Time) (r KeyRange, err error) {
	tuple := c.schema.Encoding == Tuple
	text := c.schema.Type.Kind == kindString
	switch {
	case fields < 0 || fields > len(c.leaves):
		return r, fmt.Errorf("the prefix has %d fields, and a key only %d", fields, len(c.leaves))
	case tuple:
		r.Prefix, err = c.firstFields(key, fields)
	case text && fields > 0:
		err = errors.New("a key that is text has no fields")
	case text:
		r.Prefix = c.Append(nil, key)
	case fields > 0 || !reflect.NewAt(c.typ, key).Elem().IsZero():
		fields = 1
		r.Prefix = c.Append(nil, key)
	}
	switch {
	case err != nil:
		return r, err
	case c.isWindow(fields - 1):
		r.Prefix, err = withoutZeroEnd(r.Prefix)
	case !tuple && fields > 0:
		r.Until = append(slices.Clone(r.Prefix), 0) // The key 1 is no prefix of 10.
	}
	if err != nil || since.IsZero() && until.IsZero() {
		return r, err
	}
	return c.narrow(r, fields, since, until)
}

func (c *Key) isWindow(field int) bool {
	return field >= 0 && field < len(c.leaves) && c.leaves[field].typ.Kind == kindWindow
}

func (c *Key) firstFields(key unsafe.Pointer, fields int) ([]byte, error) {
	encoded := c.Append(nil, key)
	rest := c.Append(nil, reflect.New(c.typ).UnsafePointer())
	if c.windowed {
		encoded = encoded[:len(encoded)-batch.PlaceSize]
		rest = rest[:len(rest)-batch.PlaceSize]
	}
	tail := encoded
	for range fields {
		_, tail, _ = cutField(tail) // Both have just been encoded.
		_, rest, _ = cutField(rest)
	}
	if !bytes.Equal(tail, rest) {
		return nil, errors.New("a prefix must give a key's first fields and no others; in Go, Range.Fields says how many")
	}
	return encoded[:len(encoded)-len(tail)], nil
}

// withoutZeroEnd takes a prefix that ends in a window, and cuts off that window's End if it is zero.
func withoutZeroEnd(prefix []byte) ([]byte, error) {
	w, err := parseWindow(prefix[len(prefix)-windowSize:])
	switch {
	case err != nil:
		return nil, err
	case w.End.IsZero():
		return prefix[:len(prefix)-windowSize/2], nil
	case w.Start.IsZero():
		return nil, errors.New("a window in a prefix needs its Start")
	}
	return prefix, nil
}

func (c *Key) narrow(r KeyRange, fields int, since, until time.Time) (KeyRange, error) {
	if !c.isWindow(fields) {
		return r, errors.New("since and until are for keys with a window, and need a prefix with just the fields before that")
	}
	before := slices.Clone(r.Prefix)
	if c.schema.Encoding == Tuple {
		before = append(before, windowSize)
	}
	if !since.IsZero() {
		r.From = AppendTime(slices.Clone(before), since.UnixMicro())
	}
	if !until.IsZero() {
		r.Until = AppendTime(before, until.UnixMicro())
	}
	return r, nil
}
