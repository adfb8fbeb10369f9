package codec

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"
	"unsafe"

	"github.com/fxamacker/cbor/v2"

	"github.com/tine/tine/batch"
)

// Value turns values into stored bytes and back. Strings, numbers and bools are
// stored as [Text], and all else as [CBOR]. It is safe for concurrent use.
type Value struct {
	typ    reflect.Type
	schema Schema
	text   scalar
	layout *layout // Nil for a type that only the library can encode.
	risk   *risk
	// messages is nil unless the type holds Protobuf messages.
	messages *part
}

// NewValue returns the codec of a type, or says why a value of it would not come back as it
// was stored.
func NewValue(t reflect.Type) (*Value, error) {
	if s, ok := scalarOf(t); ok {
		return &Value{typ: t, schema: Schema{Encoding: Text, Type: s.typ}, text: s}, nil
	}
	typ, err := describe(t, nil)
	if err != nil {
		return nil, batch.Errorf(batch.ErrInvalid, "%s cannot be stored: %w", t, err)
	}
	c := &Value{typ: t, schema: Schema{Encoding: CBOR, Type: typ, ListsRemoved: true}, layout: layoutOf(t, nil), risk: risks{}.of(t)}
	if typ.hasMessages() {
		c.messages = transcoders{}.of(t)
	}
	return c, nil
}

// Schema describes the encoded values.
func (c *Value) Schema() Schema { return c.schema }

// Append adds the encoded value to dst. A value that would not come back the same is
// an [batch.ErrBadRecord], and one over [batch.MaxValueSize] an [batch.ErrTooLarge].
func (c *Value) Append(dst []byte, value unsafe.Pointer) ([]byte, error) {
	start := len(dst)
	if c.text.append != nil {
		dst = c.text.append(dst, value)
	} else if encoded := c.appendByLayout(dst, value); encoded != nil {
		dst = encoded
	} else {
		encoded, err := c.encode(reflect.NewAt(c.typ, value))
		if errors.Is(err, batch.ErrTooLarge) {
			return dst, fmt.Errorf("a value cannot be stored: %w", err)
		}
		if err != nil {
			return dst, batch.Errorf(batch.ErrBadRecord, "a value cannot be stored: %w", err)
		}
		dst = append(dst, encoded...)
	}
	if size := len(dst) - start; size > batch.MaxValueSize {
		return dst[:start], batch.Errorf(batch.ErrTooLarge, "a value of %d bytes is over the limit of %d MiB: spread it over more keys",
			size, batch.MaxValueSize>>20)
	}
	return dst, nil
}

func (c *Value) appendByLayout(dst []byte, value unsafe.Pointer) []byte {
	if c.layout == nil {
		return nil
	}
	return c.layout.append(dst, value)
}

func (c *Value) encode(value reflect.Value) (encoded []byte, err error) {
	var lost notes
	if c.risk != nil {
		lost, err = c.risk.takeNotes(value.Elem())
		if err != nil {
			return nil, err
		}
	}
	encoded, err = c.marshal(value)
	if err != nil || lost == nil {
		return encoded, err
	}
	more, err := cborEncoder().Marshal(lost)
	return append(encoded, more...), err
}

func (c *Value) marshal(value reflect.Value) ([]byte, error) {
	if c.messages == nil {
		return cborEncoder().Marshal(value.Interface())
	}
	encoded, err := c.messages.encode(value.Elem())
	if encoded == nil {
		encoded = []byte(cborNull)
	}
	return encoded, err
}

// Decode replaces what into points to with an encoded value. The result shares no memory with
// src or with what that held.
func (c *Value) Decode(src []byte, into unsafe.Pointer) error {
	var err error
	var lost notes
	if c.text.parse != nil {
		err = c.text.parse(src, into)
	} else if c.layout == nil || !c.layout.decode(src, into) {
		value := reflect.NewAt(c.typ, into)
		value.Elem().SetZero()
		lost, err = c.unmarshal(src, value)
	}
	if err != nil {
		return batch.Errorf(batch.ErrCorrupt, "a stored value is no %s: %w", c.schema, err)
	}
	if lost == nil || c.risk == nil {
		return nil
	}
	return c.risk.restore(reflect.NewAt(c.typ, into).Elem(), lost)
}

func (c *Value) unmarshal(src []byte, into reflect.Value) (notes, error) {
	if c.messages == nil {
		return decodeCBOR(bytes.Clone(src), into.Interface()) // An UnmarshalBinary might keep what it is given.
	}
	var encoded cbor.RawMessage
	lost, err := decodeCBOR(src, &encoded)
	if err != nil {
		return nil, err
	}
	return lost, c.messages.decode(encoded, into.Elem())
}

// decodeCBOR reads a value, and returns the notes that follow it.
func decodeCBOR(src []byte, into any) (notes, error) {
	rest, err := cborDecoder().UnmarshalFirst(src, into)
	if err != nil || len(rest) == 0 {
		return nil, err
	}
	var lost notes
	if cborDecoder().Unmarshal(rest, &lost) != nil || len(lost) == 0 {
		return nil, errors.New("other bytes follow it")
	}
	return lost, nil
}

// Maps are sorted, so that a value that has not changed has the same bytes. As in
// JSON, omitempty keeps a pointer to zero.
var cborEncoder = sync.OnceValue(func() cbor.EncMode {
	mode, err := cbor.EncOptions{Time: cbor.TimeRFC3339Nano, Sort: cbor.SortBytewiseLexical, OmitEmpty: cbor.OmitEmptyGoValue}.EncMode()
	if err != nil {
		panic(err)
	}
	return mode
})

// The decoder must take all that the encoder gives, so its guards against
// hostile input are off. MaxValueSize bounds what it sees.
var cborDecoder = sync.OnceValue(func() cbor.DecMode {
	mode, err := cbor.DecOptions{
		MaxNestedLevels:   math.MaxUint16,
		MaxArrayElements:  math.MaxInt32,
		MaxMapPairs:       math.MaxInt32,
		UTF8:              cbor.UTF8DecodeInvalid,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
	}.DecMode()
	if err != nil {
		panic(err)
	}
	return mode
})
