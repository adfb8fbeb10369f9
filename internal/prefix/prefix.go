// Package prefix writes a length in front of bytes whose size is known only once they are written.
package prefix

import (
	"encoding/binary"
	"slices"
)

// Size replaces the spare byte at an index with the length of what follows it, as a uvarint.
func Size(buf []byte, spare int) []byte {
	size := len(buf) - spare - 1
	if size < 0x80 {
		buf[spare] = byte(size)
		return buf
	}
	var long [binary.MaxVarintLen64]byte
	return slices.Replace(buf, spare, spare+1, binary.AppendUvarint(long[:0], uint64(size))...)
}
