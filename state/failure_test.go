package state_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
)

// job is a leader in small. Each batch adds its txid to some values, so a batch
// that is lost or doubled shows, and has one record for a sink that keeps a mark.
type job struct {
	*rig
	mark      batch.Commit
	delivered []string
}

func (j *job) batch() error {
	txid := j.next()
	found, err := j.read(counts, txid, "all", "odd")
	if err != nil {
		return err
	}
	changed := rows{"all": fmt.Sprint(found["all"], txid), "brief": gone}
	if txid%2 == 1 {
		changed["odd"], changed["brief"] = fmt.Sprint(found["odd"], txid), "x"
	}
	if txid == 1 { // So that a fold has more than one piece.
		changed["all"] = strings.Repeat("-", 256<<10) + "1"
	}
	changes := append(changed.changes(counts), output("out", fmt.Sprint(txid)))
	j.prepare(txid, changes)
	return j.commit(changes)
}

func (j *job) deliver() error {
	for {
		if err := j.journal.Mark(j.Context(), "out", j.mark); err != nil {
			return err
		}
		next, owed := j.journal.Owed("out", 0)
		if !owed {
			return nil
		}
		records, err := j.journal.Output(j.Context(), "out", next)
		if err != nil {
			return err
		}
		for _, record := range records.All() {
			j.delivered = append(j.delivered, string(record))
		}
		j.mark = next
	}
}

func (j *job) finish() error {
	fold := func() error { return j.foldAt(state.Pace{}) }
	trim := func() error { return j.journal.Trim(j.Context()) }
	steps := []func() error{j.recover}
	for _, last := range []batch.TxID{2, 4} {
		commit := func() (err error) {
			for err == nil && j.next() <= last {
				err = j.batch()
			}
			return err
		}
		steps = append(steps, commit, fold, trim, j.deliver, trim, j.recover)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func TestEachCallFailsInTurn(t *testing.T) {
	for _, after := range []bool{false, true} {
		t.Run(fmt.Sprint("after taking effect: ", after), func(t *testing.T) {
			t.Parallel()
			for call, failed := 0, true; failed; call++ {
				j := &job{rig: newRig(t, 0)}
				j.ledger.failIn(call, after)
				err := j.finish()
				if failed = errors.Is(err, errOutage); failed {
					err = j.finish()
				} else if j.ledger.calls.Load() > j.ledger.failAt {
					t.Fatalf("the failure of call %d was reported as %v", call, err)
				}
				if err != nil || !slices.Equal(j.delivered, []string{"1", "2", "3", "4"}) || j.head().Trimmed != 4 {
					t.Fatalf("after call %d failed: error %v, output %q, head %+v", call, err, j.delivered, j.head())
				}
				j.wantStored(counts, rows{"all": strings.Repeat("-", 256<<10) + "1234", "odd": "13"})
			}
		})
	}
}

func TestAlterRenamesAllOrNone(t *testing.T) {
	for _, after := range []bool{false, true} {
		for call, failed := 0, true; failed; call++ {
			r := stocked(t)
			r.ledger.failIn(call, after)
			err := journal.Alter(t.Context(), r.ledger, 8,
				state.Move{From: counts, To: "totals"}, state.Move{From: lines, To: "logs"}, state.Move{From: out, To: "feed"})
			if failed = errors.Is(err, errOutage); !failed {
				r.ok(err)
			}
			table, source, names := totals, logs, "[totals] [events logs] [feed]"
			if failed && r.head().Marks["out"].TxID == 2 {
				table, source, names = counts, lines, "[counts] [events lines] [out]"
			} else if marks := r.head().Marks; len(marks) != 1 || marks["feed"].TxID != 2 {
				t.Fatalf("the marks are %v", marks)
			}
			c, err := state.ReadCatalog(r.head())
			r.ok(err)
			if got := fmt.Sprint(c.Names(state.Values), c.Names(state.Positions), c.Names(state.Output)); got != names {
				t.Fatalf("the catalog has %s, want %s", got, names)
			}
			r.wantStored(table, rows{"a": "1", "b": "2"})
			r.wantStored(source, rows{"file": "20"})
		}
	}
}

func TestReplacedJournalIsFenced(t *testing.T) {
	r := newRig(t, roomy)
	r.run(rows{"a": "1"})
	r.ok(r.foldAt(state.Pace{}))
	last := r.run(rows{"a": "2"}, output("out", "x"))
	r.ok(r.journal.Verify(t.Context()))
	_, err := r.ledger.Fence(t.Context(), 8)
	r.ok(err)
	for _, err := range []error{
		r.commit(rows{"a": "3"}.changes(counts)),
		r.foldAt(state.Pace{}),
		r.journal.Trim(t.Context()),
		r.journal.Mark(t.Context(), "out", last),
		r.journal.Mark(t.Context(), "out", batch.Commit{TxID: 9}), // The sink has moved on.
		r.journal.Verify(t.Context()),
	} {
		wantError(t, err, batch.ErrFenced)
	}
	r.wantStored(counts, rows{"a": "2"})
}

func TestStoreLosesACommit(t *testing.T) {
	r := newRig(t, roomy)
	r.run(rows{"a": "1"})
	restore := r.save()
	r.run(rows{"a": "2"})
	restore()
	wantError(t, r.journal.Verify(t.Context()), state.ErrDiverged)
	wantError(t, r.commit(nil), state.ErrDiverged)
	wantError(t, r.foldAt(state.Pace{}), state.ErrDiverged)

	// Another history reaches the same txid.
	old := r.journal
	r.ok(r.recover())
	r.run(rows{"b": "2"})
	_, err := old.Scan(t.Context(), counts, func(_ batch.TxID, _, _ []byte) error { return nil })
	wantError(t, err, state.ErrDiverged)
	r.wantStored(counts, rows{"a": "1", "b": "2"})
}

func TestStoreLosesATrim(t *testing.T) {
	r := newRig(t, roomy)
	r.run(rows{"a": "1"})
	r.ok(r.journal.Fold(t.Context(), state.Pace{}))
	restore := r.save()
	r.ok(r.journal.Trim(t.Context()))
	restore()
	wantError(t, r.journal.Verify(t.Context()), state.ErrDiverged)
}

func TestStoreLosesAFold(t *testing.T) {
	r := newRig(t, 0)
	r.run(rows{"a": "1"})
	restore := r.save()
	r.fold()
	restore()
	wantError(t, r.journal.Verify(t.Context()), state.ErrDiverged)
	_, err := r.read(counts, r.next(), "a")
	wantError(t, err, state.ErrDiverged)
	r.ok(r.recover())
	r.wantStored(counts, rows{"a": "1"})
}
