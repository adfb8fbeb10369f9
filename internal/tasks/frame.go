package tasks

import (
	"encoding/binary"
	"errors"

	"github.com/tine/tine/batch"
)

// AppendBytes adds bytes after their length, for [Frame.Bytes] to read.
func AppendBytes[B string | []byte](dst []byte, b B) []byte {
	return append(AppendNumber(dst, len(b)), b...)
}

// AppendNumber adds a number as a uvarint, for [Frame.Number] to read.
func AppendNumber[N int | int64 | uint16 | batch.Shard](dst []byte, n N) []byte {
	return binary.AppendUvarint(dst, uint64(n))
}

// Frame is bytes that are being decoded. A read past the end sets Err, and all later reads return zero values.
type Frame struct {
	Rest []byte
	Err  error
}

var errCutShort = errors.New("it is cut short")

// Number reads what [AppendNumber] has added.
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

// Bytes reads what [AppendBytes] has added. The result shares the frame's memory.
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
