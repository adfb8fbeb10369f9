package journal

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Owed returns the first commit after a txid whose output a sink has yet to get.
func (j *Journal) Owed(sink string, after batch.TxID) (batch.Commit, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	owed := j.owed[sink]
	if i := sort.Search(len(owed), func(i int) bool { return owed[i].TxID > after }); i < len(owed) {
		return owed[i], true
	}
	return batch.Commit{}, false
}

// Output returns what a commit has for a sink.
func (j *Journal) Output(ctx context.Context, sink string, commit batch.Commit) (state.Records, error) {
	parts := j.takeOutput(sink, commit.TxID)
	if parts != nil {
		return state.NewRecords(parts...), nil
	}
	err := state.ReadJournal(ctx, j.ledger, commit.TxID-1, commit, func(_ state.Entry, changes []state.Change) {
		for _, c := range changes {
			if c.Table == (state.TableID{Kind: state.Output, Name: sink}) {
				parts = append(parts, c.Rows)
			}
		}
	})
	return state.NewRecords(parts...), err
}

// Mark records that a sink has its output up to a commit. The commit must be the sink's current mark, one that
// [AcceptMark] has let stand for that, or one whose output the sink is owed. Any other means that the sink and the
// store have different histories, which is a [batch.ErrMismatch].
func (j *Journal) Mark(ctx context.Context, sink string, through batch.Commit) error {
	j.mu.Lock()
	epoch := j.head.Epoch
	known := j.head.Marks[sink]
	delivered := slices.Index(j.owed[sink], through) + 1
	j.mu.Unlock()
	if through == known {
		return nil
	}
	if delivered == 0 {
		return j.checkUnknownMark(ctx, sink, known, through)
	}
	if err := j.ledger.Mark(ctx, epoch, sink, through); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.head.Marks[sink] = through
	j.owed[sink] = j.owed[sink][delivered:]
	if len(j.owed[sink]) == 0 {
		delete(j.owed, sink)
	}
	return nil
}

// checkUnknownMark says what is wrong with a mark that the journal does not know, or returns nil if it was
// accepted.
func (j *Journal) checkUnknownMark(ctx context.Context, sink string, known, found batch.Commit) error {
	stored, err := j.ledger.Head(ctx)
	if err != nil {
		return err
	}
	if err := stored.Admit(j.Head().Epoch); err != nil {
		return err // The sink has simply moved on under a new leader.
	}
	catalog, _ := state.ReadCatalog(stored)
	if a := catalog.Sinks[sink].Accepted; a != nil && *a == (state.Accepted{Mark: found, For: known}) {
		return nil
	}
	problem := "is from another history"
	switch {
	case found.TxID > stored.Commit.TxID:
		problem = "is ahead of the store"
	case found.TxID < known.TxID:
		problem = "is behind the journal, so it has lost output"
	}
	return &MarkError{sink: sink, problem: problem, found: found, known: known}
}

// MarkError is the [batch.ErrMismatch] of a sink whose mark is not of the ledger's history.
type MarkError struct {
	// Target, if set, has the flags by which the tine command finds the ledger.
	Target string

	sink, problem string
	found, known  batch.Commit
}

// Error says how the marks differ, and names the command that accepts the sink's.
func (e *MarkError) Error() string {
	command := strings.TrimSpace(fmt.Sprintf("tine sink resume --sink %s --mark %d-%016x %s", e.sink, e.found.TxID, e.found.ID, e.Target))
	return fmt.Sprintf("its mark %s: the sink is at %s, and the store last gave it %s. "+
		"Use the store and the sink that belong together; or, to send it all output after txid %d whatever it holds, run `%s`",
		e.problem, e.found, e.known, e.known.TxID, command)
}

// Unwrap returns [batch.ErrMismatch].
func (*MarkError) Unwrap() error { return batch.ErrMismatch }

// LastOwed returns the last txid whose output a sink has yet to get, or zero.
func (j *Journal) LastOwed(sink string) batch.TxID {
	j.mu.Lock()
	defer j.mu.Unlock()
	if owed := j.owed[sink]; len(owed) > 0 {
		return owed[len(owed)-1].TxID
	}
	return 0
}
