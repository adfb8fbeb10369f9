package state

import (
	"bytes"
	"fmt"
	"maps"
	"testing"

	"github.com/tine/tine/batch"
)

func TestPiecesByKeyAreFullRangesInTheOrderOfShards(t *testing.T) {
	const pieceRows = 300
	overlay, want := newOverlay(), map[string]string{}
	for _, table := range []TableID{{Values, "a"}, {Values, "b"}} {
		for round := range 2 {
			rows := map[string][]byte{}
			for n := range 1000 + 10*round {
				key := fmt.Sprint(n * 7919 % 1010)
				rows[key] = fmt.Append(nil, round)
				want[table.Name+key] = fmt.Sprint(round)
			}
			overlay.addAll(ChangesOf(table, rows), isFolded)
		}
	}
	pieces := make(chan Piece, 100)
	if err := overlay.cut(t.Context(), batch.Commit{}, Traits{PieceRows: pieceRows, KeyRanges: true}, pieces); err != nil {
		t.Fatal(err)
	}
	close(pieces)

	got, passed := map[string]string{}, ""
	for piece := range pieces {
		var before []byte
		count, highest := 0, passed
		for _, c := range piece.Changes {
			for key, value := range c.Rows.All() {
				name, place := c.Table.Name+string(key), fmt.Appendf(nil, "%s %03d %s", c.Table.Name, c.Shard, key)
				if name <= passed || bytes.Compare(place, before) <= 0 || c.Shard != batch.ShardOf(key) {
					t.Fatalf("%q comes after %q, and after a piece up to %q", place, before, passed)
				}
				got[name], highest, before = string(value), max(highest, name), place
				count++
			}
		}
		if count > pieceRows || count < pieceRows != piece.Last {
			t.Errorf("a piece has %d rows, and being the last is %t", count, piece.Last)
		}
		passed = highest
	}
	if !maps.Equal(got, want) {
		t.Errorf("the pieces have %d rows, which are not the newest %d", len(got), len(want))
	}
}
