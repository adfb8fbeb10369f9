package state_test

import (
	"errors"
	"math"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

type positions = map[string][]byte

func (r *rig) reposition(source string, change func(positions) (positions, error)) error {
	return state.Reposition(r.Context(), r.ledger, 8, source, change)
}

func addZero(p positions) (positions, error) { return positions{"file": append(p["file"], '0')}, nil }

func TestRepositionIsAnOrdinaryCommit(t *testing.T) {
	r := stocked(t)
	owed := r.run(nil, append(rows{"old": "1", "kept": "2"}.changes(lines), output("out", "y"))...)
	r.ok(r.reposition("lines", func(p positions) (positions, error) {
		return positions{"file": append(p["file"], '0'), "old": nil, "new": []byte("3")}, nil
	}))
	if got := r.head().Commit; got.TxID != owed.TxID+1 || got.ID > math.MaxInt64 {
		t.Fatalf("the commit after %v is %v", owed, got)
	}
	wantError(t, r.commit(nil), batch.ErrFenced)
	r.ok(r.recover())
	r.wantOwed("out", owed, "y")
	r.fold()
	r.wantStored(lines, rows{"file": "200", "kept": "2", "new": "3"})
	r.wantStored(counts, rows{"a": "1", "b": "2"})
}

func TestARefusedOrEmptyRepositionFencesNothing(t *testing.T) {
	r := stocked(t)
	wantError(t, r.reposition("logs", addZero), batch.ErrInvalid, `no source "logs"`)
	wantError(t, r.reposition("lines", func(positions) (positions, error) { return nil, batch.ErrMismatch }), batch.ErrMismatch)
	r.ok(r.reposition("lines", func(positions) (positions, error) { return nil, nil }))
	r.ok(r.commit(nil))
	r.wantStored(lines, rows{"file": "20"})
}

func TestRepositionSeesACommitThatSlipsInBeforeItsFence(t *testing.T) {
	r := stocked(t)
	r.ok(r.reposition("lines", func(p positions) (positions, error) {
		if string(p["file"]) == "20" {
			r.run(nil, rows{"file": "35"}.changes(lines)...)
		}
		return addZero(p)
	}))
	r.wantStored(lines, rows{"file": "350"})
}

func TestRepositionFailsWhole(t *testing.T) {
	for _, after := range []bool{false, true} {
		for call, failed := 0, true; failed; call++ {
			r := stocked(t)
			r.ledger.failIn(call, after)
			err := r.reposition("lines", addZero)
			if failed = errors.Is(err, errOutage); !failed {
				r.ok(err)
			}
			want := "200"
			if failed && r.head().Commit.TxID == 2 {
				want = "20"
			}
			r.wantStored(lines, rows{"file": want})
		}
	}
}
