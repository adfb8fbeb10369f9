package jsonrecord

import "encoding/binary"

// isASCII is a fast path before utf8.Valid. It has no early exit, which makes it quicker for most records.
func isASCII(data []byte) bool {
	var all uint64
	word := binary.LittleEndian
	for ; len(data) >= 32; data = data[32:] {
		all |= word.Uint64(data) | word.Uint64(data[8:]) | word.Uint64(data[16:]) | word.Uint64(data[24:])
	}
	for ; len(data) >= 8; data = data[8:] {
		all |= word.Uint64(data)
	}
	for _, b := range data {
		all |= uint64(b)
	}
	return all&0x8080808080808080 == 0
}
