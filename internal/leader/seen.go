package leader

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// seenCut is the [batch.Cut.Seen], even if that is nil, of a batch that is not known to have committed.
type seenCut struct {
	txid   batch.TxID
	source string
	// positions also has nil for each other partition that the batch moved, since
	// what later batches saw of that one follows lines that did not commit.
	positions map[string][]byte
}

// seenPositions is filled by the readers themselves, since a batch that fails may never get their reports.
type seenPositions struct {
	mu   sync.Mutex
	list []seenCut
}

func (s *seenPositions) all() []seenCut {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.list)
}

func (c seenCut) sawAny() bool {
	for _, position := range c.positions {
		if position != nil {
			return true
		}
	}
	return false
}

// noteCut records what a cut has seen, and drops the records of batches that have committed.
func (e *epoch) noteCut(txid batch.TxID, source string, cut batch.Cut) {
	if len(cut.Positions) == 0 {
		return
	}
	positions := make(map[string][]byte, len(cut.Positions))
	for partition := range cut.Positions {
		positions[partition] = cut.Seen[partition]
	}
	s := &e.seen
	committed := e.journal.Head().Commit.TxID
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = slices.DeleteFunc(s.list, func(old seenCut) bool { return old.txid <= committed })
	s.list = append(s.list, seenCut{txid, source, positions})
}

// storeSeen stores what the uncommitted batches of an ended epoch had seen. It does nothing if another epoch has
// committed since. It also does nothing if the store has lost commits: those batches start from positions that it
// no longer has, and would skip the input in between.
func (e *epoch) storeSeen(ctx context.Context, head state.Head) (state.Head, error) {
	if e == nil {
		return head, nil
	}
	last := e.journal.Head().Commit
	if head.Commit != last && (head.Commit.TxID <= last.TxID || !e.history.Has(head.Commit)) {
		return head, nil
	}
	seen := map[string]map[string][]byte{}
	for _, s := range slices.Backward(e.seen.all()) { // A partition's first one has its committed position.
		if s.txid <= head.Commit.TxID {
			break
		}
		if seen[s.source] == nil {
			seen[s.source] = map[string][]byte{}
		}
		maps.Copy(seen[s.source], s.positions)
	}
	for source, positions := range seen {
		maps.DeleteFunc(positions, func(_ string, position []byte) bool { return position == nil })
		if len(positions) == 0 {
			delete(seen, source)
		}
	}
	return state.NoteSeen(ctx, e.cfg.Ledger, head, seen)
}

// storeLastSeen is storeSeen for a leader that a failure has stopped.
func (l *Leader) storeLastSeen(life context.Context) {
	if l.epoch == nil || !slices.ContainsFunc(l.epoch.seen.all(), seenCut.sawAny) {
		return
	}
	ctx, cancel := context.WithTimeout(life, lastCallTime)
	defer cancel()
	head, err := l.cfg.Ledger.Head(ctx)
	if err == nil && head.Epoch == l.held {
		_, err = l.epoch.storeSeen(ctx, head)
	}
	if err != nil && life.Err() == nil {
		l.cfg.Logger.Warn("could not store which input the failed batch had seen", "error", err)
	}
}
