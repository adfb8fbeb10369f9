package journal

import (
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// What a commit has stored is soon wanted again, by its sinks and by a fold. To read it back costs more than to write
// it, so they take it from memory while it is there, and otherwise from the store.

// Cache has the unfolded rows of some tables, for all shards. See the package cache.
type Cache interface {
	Tables() []state.TableID
	PinAt(batch.TxID) (unpin func(), err error)
	AppendChanges(rows state.Rows, table state.TableID, of batch.Shard, after, through batch.TxID) (state.Rows, error)
}

// memory is what a journal has of its entries. The journal's lock guards it.
type memory struct {
	cache    Cache
	cached   []state.TableID
	since    batch.TxID // The last commit before FoldFrom. Folds read the journal until they have passed it.
	uncached []Stored   // The unfolded changes that the cache does not have, such as positions.

	output      map[outputKey][]state.Rows
	outputBytes int
}

type outputKey struct {
	sink string
	txid batch.TxID
}

// mostOutputBytes is how much output may wait in memory, beside that of one more commit.
const mostOutputBytes = 16 << 20

// FoldFrom lets folds take their rows from a cache. Call it before the first commit.
func (j *Journal) FoldFrom(c Cache) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.memory.cache = c
	j.memory.cached = c.Tables()
	j.memory.since = j.head.Commit.TxID
}

func (m *memory) keep(s Stored) {
	hasRoom := m.outputBytes < mostOutputBytes
	rest := Stored{Commit: s.Commit}
	for _, c := range s.Changes {
		switch isOutput := c.Table.Kind == state.Output; {
		case isOutput && hasRoom:
			key := outputKey{c.Table.Name, s.Commit.TxID}
			m.output[key] = append(m.output[key], c.Rows)
			m.outputBytes += len(c.Rows)
		case !isOutput && m.cache != nil && !slices.Contains(m.cached, c.Table):
			rest.Changes = append(rest.Changes, c)
		}
	}
	if len(rest.Changes) > 0 {
		m.uncached = append(m.uncached, rest)
	}
}

// takeOutput returns nil unless it is in memory, where it is only until it is first taken.
func (j *Journal) takeOutput(sink string, txid batch.TxID) []state.Rows {
	j.mu.Lock()
	defer j.mu.Unlock()
	m := &j.memory
	records := m.output[outputKey{sink, txid}]
	delete(m.output, outputKey{sink, txid})
	for _, rows := range records {
		m.outputBytes -= len(rows)
	}
	return records
}

// unfolded returns nil unless all that a head has yet to fold is in memory. Otherwise call release after the fold.
func (j *Journal) unfolded(head state.Head) (all *state.Unfolded, release func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	m, after, through := &j.memory, head.Fold.Done, head.Commit.TxID
	if m.cache == nil || after < m.since {
		return nil, nil
	}
	release, err := m.cache.PinAt(through)
	if err != nil { // Later commits have replaced some values.
		return nil, nil
	}
	all = &state.Unfolded{Tables: m.cached, Append: func(rows state.Rows, table state.TableID, of batch.Shard) (state.Rows, error) {
		return m.cache.AppendChanges(rows, table, of, after, through)
	}}
	for _, s := range m.uncached {
		if s.Commit.TxID <= through {
			all.Others = append(all.Others, s.Changes...)
		}
	}
	return all, release
}

func (m *memory) dropFolded(done batch.TxID) {
	m.uncached = slices.DeleteFunc(m.uncached, func(s Stored) bool { return s.Commit.TxID <= done })
}
