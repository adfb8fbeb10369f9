package generate

import (
	"errors"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
)

// As stores hold it.
const oldPosition = `{"generated":7}`

// goOn returns what a source of the numbers up to 10 has after a position.
func goOn(t *testing.T, position []byte) (records []int64, err error) {
	source := Records(func(n int64) int64 { return n }).UpTo(10)
	r, err := source.Open(t.Context(), batch.Resume{Positions: map[string][]byte{"generated": position}, Drain: true, Wake: func() {}})
	if err != nil {
		return nil, err
	}
	_, err = r.Read(t.Context(), batch.Limit{Records: 100, Bytes: 1 << 20}, func(b batch.Block[int64]) (err error) {
		records, err = b.Decode(records)
		return err
	})
	return records, errors.Join(err, r.Close())
}

func TestOldPositionsStayReadable(t *testing.T) {
	if got, err := goOn(t, []byte(oldPosition)); err != nil || !slices.Equal(got, []int64{8, 9, 10}) {
		t.Errorf("it goes on with %v: %v", got, err)
	}
}

func FuzzPosition(f *testing.F) {
	f.Add([]byte(oldPosition))
	f.Add([]byte(`{"generated":null}`))
	f.Fuzz(func(t *testing.T, position []byte) {
		records, err := goOn(t, position)
		if err != nil && !errors.Is(err, batch.ErrMismatch) || slices.ContainsFunc(records, func(n int64) bool { return n < 1 || n > 10 }) {
			t.Fatalf("it goes on with %v: %v", records, err)
		}
	})
}
