package tasks

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/tine/tine/internal/prefix"
)

func FuzzFrame(f *testing.F) {
	f.Add([]byte("\x03abc\x07\x00\x00\x00\x00\x00\x00\x00\x09"), int64(-1))
	f.Add(bytes.Repeat([]byte{0xff}, 200), int64(300))
	f.Fuzz(func(t *testing.T, data []byte, n int64) {
		head := AppendBytes(AppendNumber(nil, n), data)
		in := Frame{Rest: prefix.Size(slices.Concat(head, []byte{0}, data), len(head))}
		if in.Number() != n || !bytes.Equal(in.Bytes(), data) || !bytes.Equal(in.Bytes(), data) || len(in.Rest) > 0 || in.Err != nil {
			t.Fatalf("it did not come back: %q is left, %v", in.Rest, in.Err)
		}

		in = Frame{Rest: data}
		if b, count := in.Bytes(), in.Count(); cap(b)+count > len(data) {
			t.Fatalf("%d bytes had room for %d, and then for %d things", len(data), cap(b), count)
		}
		if left, _ := len(in.Rest), in.Word(); (in.Err != nil) != (left < 8) {
			t.Fatalf("a word of %d bytes: %v", left, in.Err)
		}
	})
}

type rawWire struct{}

func (rawWire) Append(dst, message []byte) ([]byte, error) { return append(dst, message...), nil }
func (rawWire) Decode(src []byte) ([]byte, error)          { return src, nil }

// FuzzReceive wants a frame with just the tasks that it names, or with none. There is no transport to pass it on by.
func FuzzReceive(f *testing.F) {
	f.Add([]byte("hello\x00\x00\x00\x00\x00\x00\x00\x02"))
	f.Add([]byte("\x00\x00\x00\x01\x00\x00\x00\x04"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		g := &Graph{}
		in := NewInput(g, Set{Name: "c", Homes: []int{0, 0, 1, 0}}, 1, rawWire{})
		first, last, end := 0, 0, len(frame)-frameTrailer
		if g.Receive(t.Context(), "c", frame) == nil {
			first, last = int(binary.BigEndian.Uint32(frame[end:])), int(binary.BigEndian.Uint32(frame[end+4:]))
		}
		for task := range 5 {
			got := task < len(in.Homes) && len(in.Queue(task)) > 0
			if got != (first <= task && task < last) || got && !bytes.Equal(<-in.Queue(task), frame[:end]) {
				t.Fatalf("a frame for the tasks from %d and before %d reached task %d: %t", first, last, task, got)
			}
		}
	})
}
