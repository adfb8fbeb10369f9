package operator

import (
	"slices"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/panics"
)

// encodedKeys holds the encoded keys of one chunk.
type encodedKeys struct {
	codec *codec.Key
	keys  []string
	// failed has the error of each key that does not encode. In keys it has an oversized placeholder.
	failed map[int]error
	buffer []byte
}

func (e *encodedKeys) load(records Records) {
	e.keys = slices.Grow(e.keys[:0], records.n)[:records.n]
	if e.codec.IsString() {
		for i, keys, size := 0, e.keys, records.typ.size; i < len(keys); i++ {
			keys[i] = *(*string)(unsafe.Add(records.data, uintptr(i)*size))
		}
		return
	}
	e.buffer = e.buffer[:0]
	e.failed = nil
	for i := 0; i < records.n; i++ {
		err := panics.Catch(func() error {
			e.encode(records, &i)
			return nil
		})
		if err == nil {
			continue
		}
		if e.failed == nil {
			e.failed = map[int]error{}
		}
		e.keys[i] = string(make([]byte, batch.MaxKeySize+1))
		e.failed[i] = err
	}
}

func (e *encodedKeys) encode(records Records, at *int) {
	for ; *at < records.n; *at++ {
		start := len(e.buffer)
		e.buffer = e.codec.Append(e.buffer, records.At(*at))
		e.keys[*at] = unsafe.String(unsafe.SliceData(e.buffer[start:]), len(e.buffer)-start)
	}
}

// key returns the key of a record, unless it cannot be stored.
func (e *encodedKeys) key(i int) ([]byte, error) {
	key := bytesOf(e.keys[i])
	if len(key) > batch.MaxKeySize {
		return nil, e.refuse(i)
	}
	return key, nil
}

func (e *encodedKeys) refuse(i int) error {
	if err := e.failed[i]; err != nil {
		return err
	}
	return oversized([]byte(e.keys[i]))
}

// bytesOf makes no copy, so the result must not be changed.
func bytesOf(key string) []byte { return unsafe.Slice(unsafe.StringData(key), len(key)) }

// release lets go of the input.
func (e *encodedKeys) release() { e.keys = release(e.keys) }
