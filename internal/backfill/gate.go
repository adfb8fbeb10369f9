package backfill

import (
	"bytes"
	"encoding/json"
	"math"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Gate is how far each table's fill has come, as a worker knows it. It is safe for concurrent use. A nil Gate is open.
type Gate map[string]*filling

type filling struct {
	partition string
	migrated  bool                     // The store has another version of the table.
	at        atomic.Pointer[position] // As of the last commit.
	filledAt  atomic.Uint64            // The first txid at which the table is complete.
}

// pendingFill is what the leader tells the workers of one table.
type pendingFill struct {
	Partition string
	At        position
}

// Pending describes the fills that have not ended, by table, for [NewGate].
func (p Progress) Pending() map[string]string {
	all := map[string]string{}
	for name, at := range p.pending {
		text, _ := json.Marshal(pendingFill{partitionOf(p.catalog.Tables[name].Derived), at}) // It always encodes.
		all[name] = string(text)
	}
	return all
}

// NewGate returns the gate at a head. It is also closed for those of a program's tables that the store does not have yet,
// or has in another version, as on a standby whose build is not the leader's.
func NewGate(head state.Head, pending map[string]string, program state.Catalog) Gate {
	g := Gate{}
	add := func(table string, fill pendingFill) {
		g[table] = &filling{partition: fill.Partition}
		g[table].filledAt.Store(math.MaxUint64)
		g[table].reach(0, fill.At)
	}
	for table, text := range pending {
		var fill pendingFill
		_ = json.Unmarshal([]byte(text), &fill) // If it fails, the gate stays closed.
		add(table, fill)
	}
	catalog, _ := state.ReadCatalog(head) // Likewise.
	for name, schema := range program.Tables {
		switch _, stored := catalog.Tables[name]; {
		case !stored && schema.Derived != nil:
			add(name, pendingFill{})
		case stored && catalog.Versions(name) != program.Versions(name):
			add(name, pendingFill{})
			g[name].migrated = true
		}
	}
	return g
}

func (f *filling) reach(txid batch.TxID, at position) {
	f.at.Store(&at)
	if at.Filled {
		f.filledAt.CompareAndSwap(math.MaxUint64, uint64(txid))
	}
}

// Committed takes the positions that a commit has changed, before that commit can be read.
func (g Gate) Committed(txid batch.TxID, moved []state.Change) {
	for _, f := range g {
		for _, c := range moved {
			for partition, stored := range c.Rows.All() {
				if c.Table.Name == state.FillSource && string(partition) == f.partition {
					at, _ := parse(stored) // The leader has only just encoded it.
					f.reach(txid, at)
				}
			}
		}
	}
}

// Check returns a transient error if a table is not complete at a txid.
func (g Gate) Check(table state.TableID, txid batch.TxID) error {
	switch f := g[table.Name]; {
	case f == nil || uint64(txid) >= f.filledAt.Load():
		return nil
	case f.migrated:
		return batch.Errorf(batch.ErrTransient, "%s is of another version in this worker's build than in the store: "+
			"until the update has ended, ask a worker of the leader's build", table)
	}
	return batch.Errorf(batch.ErrTransient, "%s is new, and is still being filled from the tables that it is derived from", table)
}

// Announced reports whether the last commit has passed a key in announcing a table's rows. Until then the key's
// changes are not emitted, since its row is yet to come out as new. A fill's batches run one at a time, so the last commit is
// the one before the caller's batch.
func (g Gate) Announced(table state.TableID, key []byte) bool {
	f := g[table.Name]
	if f == nil {
		return true
	}
	at := f.at.Load()
	return at.Announced || at.Filled && bytes.Compare(key, at.Next) < 0
}
