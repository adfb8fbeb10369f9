package backfill

import (
	"encoding/json"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// position says how far one table's fill has come.
type position struct {
	// Input is the number of the table that is being scanned, and Next the key at which to go on.
	Input int    `json:"input,omitempty"`
	Next  []byte `json:"next,omitempty"`
	// Filled says that the table is complete, and Announced that all its rows have been emitted too.
	Filled    bool `json:"filled,omitempty"`
	Announced bool `json:"announced,omitempty"`
}

// parse takes nil for a fill that has not begun.
func parse(stored []byte) (p position, _ error) {
	if stored != nil && json.Unmarshal(stored, &p) != nil {
		return p, batch.Errorf(batch.ErrCorrupt, "the store is damaged: the progress of a derived table does not parse")
	}
	return p, nil
}

// partitionOf names a table's position. It stays the same if the table is renamed, and differs if it is dropped and added again.
func partitionOf(d *state.Derivation) string { return fmt.Sprintf("%s@%d", d.AddedAs, d.Added) }

// Progress has the position of each table whose fill has not ended, by the table's name.
type Progress struct {
	catalog state.Catalog
	pending map[string]position
}

// ProgressOf reads the positions of [state.FillSource].
func ProgressOf(head state.Head, positions map[string][]byte) (p Progress, err error) {
	p.catalog, err = state.ReadCatalog(head)
	p.pending = map[string]position{}
	for name, schema := range p.catalog.Tables {
		if schema.Derived == nil || schema.Derived.Added == 0 {
			continue
		}
		at, err := parse(positions[partitionOf(schema.Derived)])
		if err != nil {
			return p, err
		}
		if !at.Announced {
			p.pending[name] = at
		}
	}
	return p, err
}

// Ended reports whether the source has nothing left to do.
func (p Progress) Ended() bool { return len(p.pending) == 0 }

// Unfilled returns the partition of each table that is not complete, by the table's name.
func (p Progress) Unfilled() map[string]string {
	unfilled := map[string]string{}
	for name, at := range p.pending {
		if !at.Filled {
			unfilled[name] = partitionOf(p.catalog.Tables[name].Derived)
		}
	}
	return unfilled
}

// Gate knows from which txid on each table is complete. It is safe for concurrent use. A nil Gate is open.
type Gate map[string]*filling

type filling struct {
	partition string
	endedAt   atomic.Uint64
}

// NewGate takes the result of [Progress.Unfilled].
func NewGate(unfilled map[string]string) Gate {
	g := Gate{}
	for table, partition := range unfilled {
		g[table] = &filling{partition: partition}
		g[table].endedAt.Store(math.MaxUint64)
	}
	return g
}

// Committed takes the positions that a commit has changed, before that commit can be read.
func (g Gate) Committed(txid batch.TxID, moved []state.Change) {
	for _, f := range g {
		for _, c := range moved {
			for partition, stored := range c.Rows.All() {
				if c.Table.Name != state.FillSource || string(partition) != f.partition {
					continue
				}
				if at, _ := parse(stored); at.Filled { // The leader has only just encoded it.
					f.endedAt.CompareAndSwap(math.MaxUint64, uint64(txid))
				}
			}
		}
	}
}

// Has reports whether a table is complete at a txid.
func (g Gate) Has(table state.TableID, txid batch.TxID) bool {
	f := g[table.Name]
	return f == nil || uint64(txid) >= f.endedAt.Load()
}

// Check returns a transient error if it is not.
func (g Gate) Check(table state.TableID, txid batch.TxID) error {
	if !g.Has(table, txid) {
		return batch.Errorf(batch.ErrTransient, "%s is new, and is still being filled from the tables that it is derived from", table)
	}
	return nil
}
