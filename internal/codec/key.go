package codec

import (
	"encoding"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"time"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/prefix"
)

// Key gives keys a canonical form: two keys are equal exactly when their
// bytes are. It is safe for concurrent use.
type Key struct {
	typ      reflect.Type
	schema   Schema
	isString bool
	leaves   []leaf
	windowed bool // It is a tuple that ends in a Window.
}

// leaf is a scalar at a fixed place within a key.
type leaf struct {
	scalar
	offset uintptr
}

// NewKey returns the codec of a type, or says why that cannot be a key. Strings,
// integers and bools can, as can structs and arrays of them, and types such as
// netip.Addr that marshal themselves as text.
func NewKey(t reflect.Type) (*Key, error) {
	typ, leaves, err := layOutKey(t, 0, false)
	if err != nil {
		return nil, batch.Errorf(batch.ErrInvalid, "%s cannot be a key: %w", t, err)
	}
	c := &Key{typ: t, schema: Schema{Encoding: Text, Type: typ}, isString: t.Kind() == reflect.String, leaves: leaves}
	if typ.Kind == kindStruct || typ.Kind == kindList {
		c.schema.Encoding = Tuple
		c.windowed = len(leaves) > 0 && leaves[len(leaves)-1].typ.Kind == kindWindow
	}
	return c, nil
}

// Type returns that of the keys.
func (c *Key) Type() reflect.Type { return c.typ }

// Schema describes the encoded keys.
func (c *Key) Schema() Schema { return c.schema }

// Bytes returns the encoded key, which must not be changed. It is valid until scratch is used again. A string key
// is not copied.
func (c *Key) Bytes(key unsafe.Pointer, scratch *[]byte) []byte {
	if c.isString {
		s := *(*string)(key)
		return unsafe.Slice(unsafe.StringData(s), len(s))
	}
	*scratch = c.Append((*scratch)[:0], key)
	return *scratch
}

// Append adds the encoded key to buf.
func (c *Key) Append(buf []byte, key unsafe.Pointer) []byte {
	first := len(buf)
	for _, l := range c.leaves {
		field := unsafe.Add(key, l.offset)
		if c.schema.Encoding == Tuple {
			buf = prefix.Size(l.append(append(buf, 0), field), len(buf))
		} else {
			buf = l.append(buf, field)
		}
	}
	if c.windowed {
		return batch.ShardOf(buf[first : len(buf)-windowSize-1]).Place(buf)
	}
	return buf
}

// Decode replaces what into points to with an encoded key.
func (c *Key) Decode(src []byte, into unsafe.Pointer) error {
	for _, l := range c.leaves {
		field := src
		var err error
		if c.schema.Encoding == Tuple {
			field, src, err = cutField(src)
		}
		if err == nil {
			err = l.parse(field, unsafe.Add(into, l.offset))
		}
		if err != nil {
			return batch.Errorf(batch.ErrCorrupt, "a stored key is no %s: %w", c.schema, err)
		}
	}
	return nil
}

func cutField(tuple []byte) (field, rest []byte, err error) {
	size, n := binary.Uvarint(tuple)
	if n <= 0 || size > uint64(len(tuple)-n) {
		return nil, nil, errors.New("it is cut short")
	}
	return tuple[n:][:size], tuple[n:][size:], nil
}

// layOutKey returns the shape of a key's type, and its scalars with their offsets. An [Ordered] key may have floats and times.
func layOutKey(t reflect.Type, offset uintptr, ordered bool) (Type, []leaf, error) {
	s, isScalar := scalarOf(t)
	switch {
	case ordered && t == reflect.TypeFor[time.Time]():
		s.typ.Kind = kindTime
	case !ordered && isScalar && s.typ.Kind == kindFloat:
		return Type{}, nil, errors.New("floats have no canonical form; round to an integer")
	case t == reflect.TypeFor[time.Time]():
		return Type{}, nil, errors.New("one instant has many time.Time values; use its Unix time")
	case t == reflect.TypeFor[batch.Window]():
		s = windowScalar()
	case isScalar:
	case t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		s = byteArrayScalar(t.Len())
	case t.Kind() == reflect.Array:
		return layOutArray(t, offset, ordered)
	case t.Kind() != reflect.Struct:
		return Type{}, nil, fmt.Errorf("a value of kind %s has no canonical form", t.Kind())
	case isPrivate(t) && implements[textCodec](t):
		s = textScalar(t)
	default:
		return layOutStruct(t, offset, ordered)
	}
	return s.typ, []leaf{{s, offset}}, nil
}

func layOutArray(t reflect.Type, offset uintptr, ordered bool) (Type, []leaf, error) {
	if t.Len() == 0 {
		return Type{Kind: kindStruct}, nil, nil
	}
	typ := Type{Kind: kindList, Size: t.Len()}
	var all []leaf
	for i := range t.Len() {
		elem, leaves, err := layOutKey(t.Elem(), offset+uintptr(i)*t.Elem().Size(), ordered)
		if err != nil {
			return Type{}, nil, err
		}
		typ.Parts = []Part{{Type: elem}}
		all = append(all, leaves...)
	}
	return typ, all, nil
}

func layOutStruct(t reflect.Type, offset uintptr, ordered bool) (Type, []leaf, error) {
	typ := Type{Kind: kindStruct}
	var all []leaf
	for f := range t.Fields() {
		if !f.IsExported() {
			return Type{}, nil, fmt.Errorf("field %s is not exported", f.Name)
		}
		field, leaves, err := layOutKey(f.Type, offset+f.Offset, ordered)
		if err != nil {
			return Type{}, nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		typ.Parts = append(typ.Parts, Part{Name: f.Name, Type: field})
		all = append(all, leaves...)
	}
	return typ, all, nil
}

// isPrivate reports whether a struct hides all its fields, so that its own
// marshalling is the only way in, and cannot be that of an embedded field.
func isPrivate(t reflect.Type) bool {
	for f := range t.Fields() {
		if f.IsExported() || f.Anonymous {
			return false
		}
	}
	return true
}

func byteArrayScalar(size int) scalar {
	return scalar{
		typ:    Type{Kind: kindBytes, Size: size},
		append: func(dst []byte, p unsafe.Pointer) []byte { return append(dst, unsafe.Slice((*byte)(p), size)...) },
		parse: func(src []byte, p unsafe.Pointer) error {
			copy(unsafe.Slice((*byte)(p), size), src)
			if len(src) != size {
				return fmt.Errorf("it has %d bytes", len(src))
			}
			return nil
		},
	}
}

type textCodec interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

func textScalar(t reflect.Type) scalar {
	at := func(p unsafe.Pointer) textCodec {
		c, _ := reflect.TypeAssert[textCodec](reflect.NewAt(t, p))
		return c
	}
	return scalar{
		typ: Type{Kind: kindString, Name: bareName(t)},
		append: func(dst []byte, p unsafe.Pointer) []byte {
			text, err := at(p).MarshalText()
			if err != nil {
				panic(err) // The step that asked reports it, with the record's place.
			}
			return append(dst, text...)
		},
		parse: func(src []byte, p unsafe.Pointer) error {
			reflect.NewAt(t, p).Elem().SetZero() // It must share nothing with the key that was there.
			return at(p).UnmarshalText(src)
		},
	}
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// Fields counts those of a key, as [Key.Range] does. A string is one.
func (c *Key) Fields() int { return len(c.leaves) }

// IsString reports whether a key is a string, and so its own encoding.
func (c *Key) IsString() bool { return c.isString }
