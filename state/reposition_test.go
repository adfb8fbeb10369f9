package state_test

import (
	"errors"
	"math"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

var (
	lines = state.TableID{Kind: state.Positions, Name: "lines"}
	logs  = state.TableID{Kind: state.Positions, Name: "logs"}
	out   = state.TableID{Kind: state.Output, Name: "out"}
)

// stocked has the sample catalog, rows in the table and the journal, and a sink that is owed nothing.
func stocked(t *testing.T) *rig {
	r := newRig(t, roomy)
	r.ok(r.ledger.Alter(t.Context(), r.head().Epoch, sampleCatalog(t).Encode(), nil))
	r.run(rows{"a": "1", "b": "1"})
	r.fold()
	r.ok(r.journal.Mark(t.Context(), "out", r.run(rows{"b": "2"}, append(rows{"file": "20"}.changes(lines), output("out", "x"))...)))
	return r
}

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
	if got, _ := r.journal.Owed("out", 0); got != owed {
		t.Errorf("the sink is owed %s, want %s", got, owed)
	}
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
