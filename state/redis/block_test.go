package redis

import (
	"bytes"
	"slices"
	"testing"
)

func FuzzBlock(f *testing.F) {
	f.Add([]byte(appendBlock(nil, [][]byte{{}, {0}, bytes.Repeat([]byte("k"), 40), bytes.Repeat([]byte{0xff, 0}, 200)})))
	f.Add([]byte("a\x00\x00\xdb\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, ok := block(data).appendKeys(nil)
		if !ok {
			return
		}
		again, ok := appendBlock(nil, keys).appendKeys(nil)
		if !ok || !slices.EqualFunc(keys, again, bytes.Equal) {
			t.Errorf("the keys %q came back as %q", keys, again)
		}
	})
}
