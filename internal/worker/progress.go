package worker

import (
	"maps"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/state"
)

// Progress remembers what the store has held. Every worker keeps it up to date, since any may become the leader.
// If the store loses commits, only this can say which input must be read again, and which is lost.
type Progress struct {
	mu     sync.Mutex
	commit batch.Commit
	// positions has each source's positions as of that commit. lost has those of commits that the store has lost,
	// until the next commit.
	positions, lost map[string]map[string][]byte
	// acknowledged has the number of the last event of each inbox that a sender has been told of.
	acknowledged map[string]uint64
}

// begin records the start of an epoch.
func (p *Progress) begin(sources []program.Source, setup Setup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.commit = setup.Head.Commit
	p.positions = map[string]map[string][]byte{}
	p.lost = nil
	for i, source := range sources {
		p.positions[source.Name] = map[string][]byte{}
		maps.Copy(p.positions[source.Name], setup.Positions[i])
		if setup.Reached[i] == nil {
			continue
		}
		if p.lost == nil {
			p.lost = map[string]map[string][]byte{}
		}
		p.lost[source.Name] = maps.Clone(setup.Reached[i])
	}
}

// advance records a commit, with the positions that it has changed.
func (p *Progress) advance(commit batch.Commit, moved []state.Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if commit == p.commit {
		return
	}
	p.commit = commit
	p.lost = nil
	for _, c := range moved {
		positions := p.positions[c.Table.Name]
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

// LostFrom returns the positions of commits that a store has lost, if any, and the last of those
// commits if this is the first time that it is missed.
func (p *Progress) LostFrom(head batch.Commit, history history.History) (positions map[string]map[string][]byte, last batch.Commit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case head == p.commit:
	case p.commit.TxID == 0 || history.Has(p.commit):
		p.lost = nil
	case p.lost == nil:
		p.lost = p.positions
		last = p.commit
	default:
		last = p.commit
	}
	return p.lost, last
}

// Acknowledge records, by inbox, the number of an event that a sender has been told of.
func (p *Progress) Acknowledge(events map[string]uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for inbox, number := range events {
		if p.acknowledged == nil {
			p.acknowledged = map[string]uint64{}
		}
		p.acknowledged[inbox] = max(p.acknowledged[inbox], number)
	}
}

// Acknowledged returns the number of the last event of each inbox that a sender has been told of.
func (p *Progress) Acknowledged() map[string]uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.acknowledged)
}
