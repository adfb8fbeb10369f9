package engine

import (
	"maps"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/state"
)

// known is what a worker knows the store to have had. Every worker keeps it up to date, since any may come to
// lead. If the store loses commits, it is all that is left to say which input must be read again, and which is lost.
type known struct {
	mu     sync.Mutex
	commit batch.Commit
	// positions has each source's as of that commit, and lost those of an earlier history, until a commit has taken note of them.
	positions, lost map[string]map[string][]byte
	// acknowledged has the number of the last event of each inbox that a sender has been told of.
	acknowledged map[string]uint64
}

// begin takes in the start of an epoch.
func (k *known) begin(sources []Source, b briefing) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.commit, k.positions, k.lost = b.Head.Commit, map[string]map[string][]byte{}, nil
	for i, source := range sources {
		k.positions[source.Name] = map[string][]byte{}
		maps.Copy(k.positions[source.Name], b.Positions[i])
		if b.Reached[i] == nil {
			continue
		}
		if k.lost == nil {
			k.lost = map[string]map[string][]byte{}
		}
		k.lost[source.Name] = maps.Clone(b.Reached[i])
	}
}

// advance takes in a commit, with the positions that it has moved.
func (k *known) advance(commit batch.Commit, moved []state.Change) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if commit == k.commit {
		return
	}
	k.commit, k.lost = commit, nil
	for _, c := range moved {
		positions := k.positions[c.Table.Name]
		if positions == nil {
			continue
		}
		for partition, position := range c.Rows.All() {
			positions[string(partition)] = position
			if position == nil {
				delete(positions, string(partition))
			}
		}
	}
}

// lostFrom returns the positions of commits that a store has lost, if any, and the last of those
// commits if this is the first time that it is missed.
func (k *known) lostFrom(head batch.Commit, history history.History) (positions map[string]map[string][]byte, last batch.Commit) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case head == k.commit:
	case k.commit.TxID == 0 || history.Has(k.commit):
		k.lost = nil
	case k.lost == nil:
		k.lost, last = k.positions, k.commit
	default:
		last = k.commit
	}
	return k.lost, last
}

// acknowledge takes in the numbers of events, by inbox.
func (k *known) acknowledge(events map[string]uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for inbox, number := range events {
		if k.acknowledged == nil {
			k.acknowledged = map[string]uint64{}
		}
		k.acknowledged[inbox] = max(k.acknowledged[inbox], number)
	}
}

func (k *known) events() map[string]uint64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.acknowledged)
}
