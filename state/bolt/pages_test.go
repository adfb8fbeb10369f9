// The race detector ends the process when bbolt follows a damaged length.
//go:build !race

package bolt_test

import "testing"

func TestFlippedBytesInPageStructure(t *testing.T) {
	t.Parallel()
	path, want := sample(t)
	whole := read(t, path)
	noticed := 0
	// The first two pages are bbolt's headers, either of which stands in for the other.
	for page := 2; page < len(whole)/pageSize; page++ {
		for at := range 160 {
			if err := flip(t, path, whole, page*pageSize+at, want); reported(err) {
				noticed++
			} else if err != nil {
				t.Errorf("with byte %d of page %d flipped: %v", at, page, err)
			}
		}
	}
	if noticed == 0 {
		t.Error("no flip was noticed")
	}
}
