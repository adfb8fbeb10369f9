package batch

import (
	"bytes"
	"fmt"
)

// Prefix returns the bytes that begin some encoded keys. For a string those are
// the keys that begin with it. For a struct or array they are those that share its
// first fields, with those of a nested one counted singly. What does not count
// must be zero, so that none of it is ignored.
func (c *KeyCodec[K]) Prefix(key K, fields int) ([]byte, error) {
	var zero K
	encoded, rest, tuple := c.Bytes(&key, new([]byte)), c.Bytes(&zero, new([]byte)), c.schema.Encoding == Tuple
	switch {
	case fields < 0 || fields > len(c.leaves) || fields > 0 && !tuple:
		return nil, fmt.Errorf("a key of type %s does not have %d fields", c.schema, fields)
	case c.schema.Type.Kind == kindString:
		return encoded, nil
	}
	if c.windowed {
		encoded, rest = encoded[:len(encoded)-PlaceSize], rest[:len(rest)-PlaceSize]
	}
	tail := encoded
	for range fields {
		_, tail, _ = cutField(tail) // Both have just been encoded.
		_, rest, _ = cutField(rest)
	}
	switch {
	case bytes.Equal(tail, rest):
		return encoded[:len(encoded)-len(tail)], nil
	case tuple:
		return nil, fmt.Errorf("a prefix of %s must give its first fields and no others; in Go, Range.Fields says how many", c.schema)
	}
	return nil, fmt.Errorf("a key of type %s has no prefix", c.schema)
}
