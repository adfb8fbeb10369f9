package codec_test

import (
	"bytes"
	"math"
	"reflect"
	"testing"
	"time"
	"unsafe"

	"github.com/tine/tine/internal/codec"
)

// ascends checks that keys come back the same, and that their bytes are in the order in which they are given.
func ascends[E comparable](t *testing.T, keys ...E) {
	t.Helper()
	c, err := codec.NewOrdered(reflect.TypeFor[E]())
	if err != nil {
		t.Fatal(err)
	}
	var last []byte
	for i, key := range keys {
		var back E
		encoded, err := c.Append(nil, unsafe.Pointer(&key))
		if err != nil || c.Decode(encoded, unsafe.Pointer(&back)) != nil || back != key {
			t.Errorf("%v came back as %v: %v", key, back, err)
		}
		if i > 0 && (bytes.Compare(last, encoded) >= 0 || bytes.HasPrefix(encoded, last)) {
			t.Errorf("%v is %x, which is not clearly after %x", key, encoded, last)
		}
		if _, err := c.Schema().JSON(encoded); err != nil {
			t.Errorf("%v has no JSON: %v", key, err)
		}
		last = encoded
	}
}

func TestOrderedKeysSortAsTheirValuesDo(t *testing.T) {
	ascends[int64](t, math.MinInt64, -65537, -257, -256, -255, -2, -1, 0, 1, 255, 256, math.MaxInt64)
	ascends[int8](t, -128, -1, 0, 127)
	ascends[uint64](t, 0, 1, 1<<63-1, 1<<63, math.MaxUint64)
	ascends(t, math.Inf(-1), -1e300, -1.5, -5e-324, 0, 5e-324, 1, math.Inf(1))
	ascends[float32](t, -2.5, 0, 0.1)
	ascends(t, false, true)
	ascends(t, "", "\x00", "\x00\x00", "\x00\xff", "a", "a\x00", "a\x00b", "a\x01", "aa", "b", "\xff")
	ascends(t, time.Time{}, time.Unix(-1, 999).UTC(), time.Unix(0, 0).UTC(), time.Unix(0, 1).UTC(), time.Unix(1<<35, 0).UTC())
	type pair struct {
		Name string
		N    [2]int
	}
	ascends(t, pair{"", [2]int{9, 9}}, pair{"a", [2]int{-1, 5}}, pair{"a", [2]int{0, -5}}, pair{"a", [2]int{0, 5}}, pair{"a\x00", [2]int{}})
}
