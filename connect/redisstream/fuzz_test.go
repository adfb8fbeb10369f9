package redisstream

import (
	"errors"
	"testing"

	"github.com/tine/tine/batch"
)

// Format 1, as stores and servers hold it.
const (
	oldPosition = `{"redis_stream":1,"id":"1700000000000-3","count":9,"sum":"3635c70c3d5db824","before":1,"gap":"2-0","sought":true}`
	oldMark     = "812-0fa94c01d27be655 815-000000000000000a 2048"
)

func TestOldPositionsAndMarksStayReadable(t *testing.T) {
	got, err := decodePositions(map[string][]byte{"s": []byte(oldPosition)})
	if err != nil || got["s"] != (position{Format: 1, ID: id{1700000000000, 3}, Count: 9, Sum: "3635c70c3d5db824", Before: 1, Gap: id{2, 0}, Sought: true}) {
		t.Errorf("the position is %+v: %v", got, err)
	}
	if got, ok := parseMark(oldMark); !ok || got != (mark{batch.Commit{TxID: 812, ID: 0x0fa94c01d27be655}, batch.Commit{TxID: 815, ID: 10}, 2048}) {
		t.Errorf("the mark is %s: %t", got, ok)
	}
}

func FuzzPosition(f *testing.F) {
	f.Add([]byte(oldPosition), "1700000000001")
	f.Add([]byte(`{"redis_stream":1,"id":"7"}`), "next")
	f.Fuzz(func(t *testing.T, data []byte, to string) {
		stored := map[string][]byte{"s": data}
		positions, err := decodePositions(stored)
		if err != nil {
			if !errors.Is(err, batch.ErrMismatch) {
				t.Fatalf("an error of another kind: %v", err)
			}
			return
		}
		p := positions["s"]
		if again, err := decodePositions(map[string][]byte{"s": p.encode()}); err != nil || again["s"] != p {
			t.Fatalf("%+v came back as %+v: %v", p, again, err)
		}
		if changed, err := Seek(stored, "s", to); err == nil {
			if moved, err := decodePositions(changed); err != nil || p.ID.after(moved["s"].ID) {
				t.Fatalf("a seek from %s led to %+v: %v", p.ID, moved, err)
			}
		}
	})
}

func FuzzMark(f *testing.F) {
	f.Add(oldMark)
	f.Add("1-0000000000000007")
	f.Fuzz(func(t *testing.T, text string) {
		m, ok := parseMark(text)
		if again, canonical := parseMark(m.String()); ok && (!canonical || again != m || m.next < 0) {
			t.Fatalf("%+v came back as %+v", m, again)
		}
	})
}
