package batch

import (
	"bytes"
	"fmt"
)

// Prefix returns the bytes that begin some encoded keys. For a string those are
// the keys that begin with it, and for a struct or array those that share its
// first fields. What does not count must be zero, so that none of it is ignored.
func (c *KeyCodec[K]) Prefix(key K, fields int) ([]byte, error) {
	var zero K
	typ, encoded, rest := c.schema.Type, c.Bytes(&key, new([]byte)), c.Bytes(&zero, new([]byte))
	switch {
	case fields < 0 || fields > typ.fields():
		return nil, fmt.Errorf("a key of type %s has %d fields, and not %d", typ, typ.fields(), fields)
	case typ.Kind == kindString:
		return encoded, nil
	}
	tail := encoded
	for field := range fields {
		for range typ.field(field).leaves() {
			_, tail, _ = cutField(tail) // Both have just been encoded.
			_, rest, _ = cutField(rest)
		}
	}
	switch {
	case bytes.Equal(tail, rest):
		return encoded[:len(encoded)-len(tail)], nil
	case c.schema.Encoding == Tuple:
		return nil, fmt.Errorf("a prefix of %s must give its first fields and no others, and say how many they are", typ)
	}
	return nil, fmt.Errorf("a key of type %s has no prefix", typ)
}

func (t Type) fields() int {
	if t.Kind == kindList {
		return t.Size
	}
	return len(t.Parts)
}

func (t Type) field(i int) Type { return t.Parts[min(i, len(t.Parts)-1)].Type }

// leaves counts the scalars in a type of key.
func (t Type) leaves() (n int) {
	if t.Kind != kindStruct && t.Kind != kindList {
		return 1
	}
	for i := range t.fields() {
		n += t.field(i).leaves()
	}
	return n
}
