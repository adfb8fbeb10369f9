package codec

import (
	"reflect"
	"time"
	"unsafe"
)

// Codec is the [Value] of V.
type Codec[V any] struct{ Untyped *Value }

// New is [NewValue] for V.
func New[V any]() (*Codec[V], error) {
	c, err := NewValue(reflect.TypeFor[V]())
	if err != nil {
		return nil, err
	}
	return &Codec[V]{c}, nil
}

// Schema is [Value.Schema].
func (c *Codec[V]) Schema() Schema { return c.Untyped.schema }

// Append is [Value.Append].
func (c *Codec[V]) Append(dst []byte, value *V) ([]byte, error) {
	return c.Untyped.Append(dst, unsafe.Pointer(value))
}

// Decode is [Value.Decode].
func (c *Codec[V]) Decode(src []byte, into *V) error {
	return c.Untyped.Decode(src, unsafe.Pointer(into))
}

// KeyCodec is the [Key] of K.
type KeyCodec[K comparable] struct{ Untyped *Key }

// NewKeyCodec is [NewKey] for K.
func NewKeyCodec[K comparable]() (*KeyCodec[K], error) {
	c, err := NewKey(reflect.TypeFor[K]())
	if err != nil {
		return nil, err
	}
	return &KeyCodec[K]{c}, nil
}

// Schema is [Key.Schema].
func (c *KeyCodec[K]) Schema() Schema { return c.Untyped.schema }

// Bytes is [Key.Bytes].
func (c *KeyCodec[K]) Bytes(key *K, scratch *[]byte) []byte {
	return c.Untyped.Bytes(unsafe.Pointer(key), scratch)
}

// Append is [Key.Append].
func (c *KeyCodec[K]) Append(buf []byte, key *K) []byte {
	return c.Untyped.Append(buf, unsafe.Pointer(key))
}

// Decode is [Key.Decode].
func (c *KeyCodec[K]) Decode(src []byte, into *K) error {
	return c.Untyped.Decode(src, unsafe.Pointer(into))
}

// Range is [Key.Range].
func (c *KeyCodec[K]) Range(key K, fields int, since, until time.Time) (KeyRange, error) {
	return c.Untyped.Range(unsafe.Pointer(&key), fields, since, until)
}
