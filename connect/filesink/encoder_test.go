package filesink

import (
	"math"
	"testing"

	"github.com/tine/tine/internal/panics"
)

type touchy bool

func (t touchy) MarshalJSON() ([]byte, error) {
	if t {
		panic("touched")
	}
	return []byte("null"), nil
}

func TestJSONGoesOnAfterARecordThatFailsHalfway(t *testing.T) {
	type record struct {
		A float64
		B touchy
	}
	encode := JSONLines[record]("").newEncoder()
	var lines []byte
	for _, r := range []record{{A: 1}, {A: math.NaN()}, {A: 2}, {B: true}, {A: 3}} {
		_ = panics.Catch(func() error {
			longer, err := encode(lines, r)
			if err == nil {
				lines = longer
			}
			return err
		})
	}
	if want := "{\"A\":1,\"B\":null}\n{\"A\":2,\"B\":null}\n{\"A\":3,\"B\":null}\n"; string(lines) != want {
		t.Errorf("got %q, want %q", lines, want)
	}
}
