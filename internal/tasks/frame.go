package tasks

import (
	"encoding/binary"
	"errors"

	"github.com/tine/tine/batch"
)

func AppendBytes[B string | []byte](dst []byte, b B) []byte {
	return append(AppendNumber(dst, len(b)), b...)
}

func AppendNumber[N int | int64 | uint16 | batch.Shard](dst []byte, n N) []byte {
	return binary.AppendUvarint(dst, uint64(n))
}

// Frame is bytes that are being decoded. It keeps its first error.
type Frame struct {
	Rest []byte
	Err  error
}

var errCutShort = errors.New("it is cut short")

func (f *Frame) Number() int64 {
	n, size := binary.Uvarint(f.Rest)
	if size <= 0 {
		f.Rest = nil
		f.Err = errCutShort
		return 0
	}
	f.Rest = f.Rest[size:]
	return int64(n)
}

// Count reads the number of things that follow, each of at least a byte.
func (f *Frame) Count() int {
	n := f.Number()
	if n < 0 || n > int64(len(f.Rest)) {
		f.Rest = nil
		f.Err = errCutShort
		return 0
	}
	return int(n)
}

func (f *Frame) Bytes() (b []byte) {
	n := f.Count()
	b = f.Rest[:n:n]
	f.Rest = f.Rest[n:]
	return b
}

// Word reads 8 bytes, big-endian.
func (f *Frame) Word() (n uint64) {
	if len(f.Rest) < 8 {
		f.Rest = nil
		f.Err = errCutShort
		return 0
	}
	n = binary.BigEndian.Uint64(f.Rest)
	f.Rest = f.Rest[8:]
	return n
}
