package operator

import (
	"slices"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/tasks"
)

// encodedKeys holds the encoded keys of one chunk.
type encodedKeys[K comparable, T any] struct {
	codec *codec.KeyCodec[K]
	keys  []string
	// failed has the error of each key that does not encode. In keys it has an oversized placeholder.
	failed map[int]error
	buffer []byte
}

func (e *encodedKeys[K, T]) load(records []batch.Pair[K, T]) {
	e.keys = slices.Grow(e.keys[:0], len(records))[:len(records)]
	if pairs, ok := any(records).([]batch.Pair[string, T]); ok {
		for i, keys := 0, e.keys[:len(pairs)]; i < len(pairs); i++ {
			keys[i] = pairs[i].Key
		}
		return
	}
	e.buffer, e.failed = e.buffer[:0], nil
	for i := 0; i < len(records); i++ {
		if err := tasks.Protect(func() error { e.encode(records, &i); return nil }); err != nil {
			if e.failed == nil {
				e.failed = map[int]error{}
			}
			e.keys[i], e.failed[i] = string(make([]byte, batch.MaxKeySize+1)), err
		}
	}
}

func (e *encodedKeys[K, T]) encode(records []batch.Pair[K, T], at *int) {
	for ; *at < len(records); *at++ {
		start := len(e.buffer)
		e.buffer = e.codec.Append(e.buffer, &records[*at].Key)
		e.keys[*at] = unsafe.String(unsafe.SliceData(e.buffer[start:]), len(e.buffer)-start)
	}
}

// key returns the key of a record, unless it cannot be stored.
func (e *encodedKeys[K, T]) key(i int) ([]byte, error) {
	key := unsafe.Slice(unsafe.StringData(e.keys[i]), len(e.keys[i]))
	if len(key) > batch.MaxKeySize {
		return nil, e.refuse(i)
	}
	return key, nil
}

func (e *encodedKeys[K, T]) refuse(i int) error {
	if err := e.failed[i]; err != nil {
		return err
	}
	return oversized([]byte(e.keys[i]))
}

// release lets go of the input.
func (e *encodedKeys[K, T]) release() { e.keys = release(e.keys) }
