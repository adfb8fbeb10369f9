package backfill

import (
	"encoding/json"
	"fmt"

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
