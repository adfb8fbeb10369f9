package maintenance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// Erasure is keys to delete from a table.
type Erasure struct {
	Table string          `json:"table"`
	Keys  codec.Selection `json:"keys"`
	// Versions is [state.Catalog.Versions] where the keys were encoded, which may be in another build.
	Versions string `json:"versions"`
}

// NewErasure returns the erasure of the keys that a function selects, given their schema.
func NewErasure(c state.Catalog, table string, selectKeys func(codec.Schema) (codec.Selection, error)) (Erasure, error) {
	schema, has := c.Tables[table]
	switch {
	case !has || strings.Contains(table, state.PartMark):
		names := slices.DeleteFunc(c.Names(state.Values), func(name string) bool { return strings.Contains(name, state.PartMark) })
		return Erasure{}, batch.Errorf(query.ErrUnknown, "there is no table %.100q; the topology has %q", table, names)
	case schema.Derived != nil:
		return Erasure{}, batch.Errorf(query.ErrArgument, "table %q is %s: erase the rows there, and it follows", table, schema.Derived)
	}
	keys, err := selectKeys(schema.Key)
	if err == nil && keys.Whole && schema.Key.Windowed() && schema.Sliced() {
		err = errors.New("its windows share their rows, so leave the window out, and erase all of the key")
	}
	if err != nil {
		return Erasure{}, batch.Errorf(query.ErrArgument, "the keys of table %q: %w", table, err)
	}
	return Erasure{Table: table, Keys: keys, Versions: c.Versions(table)}, nil
}

// ParseErasure is [NewErasure] for keys that are given as text.
func ParseErasure(c state.Catalog, e query.Erasure) (Erasure, error) {
	return NewErasure(c, e.Table, func(s codec.Schema) (codec.Selection, error) { return s.Parse(e.Key, e.Prefix) })
}

// Progress is the positions of [state.MaintenanceSource]. An erasure that takes several commits has one until its last, so
// that it goes on after a crash. So has one that waits for its topology to start.
type Progress struct {
	// Unfinished has those erasures, the oldest first.
	Unfinished []Job
	count      uint64
}

// ReadProgress returns it as of the last commit of a head.
func ReadProgress(ctx context.Context, ledger state.Ledger, head state.Head) (*Progress, error) {
	catalog, err := state.ReadCatalog(head)
	if err != nil {
		return nil, err
	}
	positions, err := state.ReadPositions(ctx, ledger, head, state.MaintenanceSource)
	if err != nil {
		return nil, err
	}
	p := &Progress{count: state.ErasuresIn(positions[state.ErasuresPartition])}
	delete(positions, state.ErasuresPartition)
	for _, partition := range slices.Sorted(maps.Keys(positions)) {
		e := &erasing{catalog: catalog, progress: p, partition: partition}
		if json.Unmarshal(positions[partition], e) != nil {
			return nil, batch.Errorf(batch.ErrCorrupt, "the store is damaged: the progress of an erasure does not parse")
		}
		p.Unfinished = append(p.Unfinished, e)
	}
	return p, nil
}

// Begin returns the job of a new erasure. Only one job may run at a time.
func (p *Progress) Begin(e Erasure, c state.Catalog) (Job, error) {
	if schema, has := c.Tables[e.Table]; !has || schema.Derived != nil || c.Versions(e.Table) != e.Versions {
		return nil, batch.Errorf(batch.ErrTransient, "the build that is running has no table %q like this one's", e.Table)
	}
	return &erasing{Erasure: e, Tables: c.KeptWith(e.Table), catalog: c, progress: p}, nil
}

// erasing is the job of an erasure. Its exported fields are its position.
type erasing struct {
	Erasure
	// Tables were kept with its table when it began. A later program may keep them with another.
	Tables []string `json:"tables"`
	// At is the table that is being searched, and From the key at which to go on.
	At   state.TableID `json:"at"`
	From []byte        `json:"from,omitempty"`
	// Pages are left to delete of a map whose root has gone, with all that they lead to. They are in the shard PagesIn.
	Pages   []paged.ID   `json:"pages,omitempty"`
	PagesIn batch.Shard  `json:"pages_in,omitempty"`
	Done    query.Erased `json:"done"`

	catalog   state.Catalog
	progress  *Progress
	partition string // Empty until it has been counted.
	deletions map[state.TableID]map[string][]byte
}

// targets lists the tables that may have something of a key.
func (e *erasing) targets() (ids []state.TableID) {
	for _, name := range e.Tables {
		schema, has := e.catalog.Tables[name]
		if has {
			ids = append(ids, state.TableID{Kind: state.Values, Name: name})
		}
		if schema.Timed() {
			ids = append(ids, state.TableID{Kind: state.Timers, Name: name})
		}
	}
	return ids
}

// Next implements [Job].
func (e *erasing) Next(ctx context.Context, tables Tables, _ batch.TxID, rows int) (w Work, err error) {
	e.deletions = map[state.TableID]map[string][]byte{}
	left := newAllowance(rows)
	targets := e.targets()
	if err := e.skipDropped(ctx, tables, targets); err != nil {
		return w, err
	}
	for targets = targets[max(0, slices.Index(targets, e.At)):]; len(targets) > 0; targets = targets[1:] {
		e.At = targets[0]
		if e.From, err = e.search(ctx, tables, left); err != nil {
			return w, err
		}
		if e.From != nil || len(e.Pages) > 0 {
			break
		}
	}
	w = Work{Positions: e.positions()}
	for id, rows := range e.deletions {
		w.Deletions = append(w.Deletions, state.ChangesOf(id, rows)...)
	}
	if len(targets) == 0 {
		w.Positions[e.partition] = nil
		w.Result = &Result{Erased: e.Done}
	}
	return w, nil
}

// skipDropped forgets the place in a table that has been dropped since the last commit, even if it has been added again.
func (e *erasing) skipDropped(ctx context.Context, tables Tables, targets []state.TableID) error {
	if !slices.Contains(targets, e.At) {
		e.From = nil
		e.Pages = nil
	}
	if len(e.Pages) == 0 {
		return nil
	}
	// A table that is added again has none of the old ids. A few are tried, so that one damaged page is still reported.
	var keys [][]byte
	for _, id := range e.Pages[:min(len(e.Pages), 8)] {
		keys = append(keys, id.Key(e.PagesIn))
	}
	pages, err := tables.StoredRows(ctx, state.TableID{Kind: state.Pages, Name: e.At.Name}, keys)
	if err == nil && !slices.ContainsFunc(pages, func(page []byte) bool { return page != nil }) {
		e.Pages = nil
	}
	return err
}

// positions counts the erasure, if it is new, and says how far it has come.
func (e *erasing) positions() map[string][]byte {
	if e.partition == "" {
		e.progress.count++
		e.partition = fmt.Sprintf("%020d/%s", e.progress.count, e.Table)
	}
	position, _ := json.Marshal(e) // It always encodes.
	return map[string][]byte{e.partition: position, state.ErasuresPartition: strconv.AppendUint(nil, e.progress.count, 10)}
}

func (e *erasing) delete(table state.TableID, key []byte) {
	if e.deletions[table] == nil {
		e.deletions[table] = map[string][]byte{}
	}
	e.deletions[table][string(key)] = nil
}

// search deletes the rows of one table, and returns the key at which to go on, or nil.
func (e *erasing) search(ctx context.Context, tables Tables, left *allowance) (next []byte, _ error) {
	if e.At.Kind == state.Timers {
		return e.searchTimers(ctx, tables, left)
	}
	visit := func(key, value []byte) error {
		if value == nil || !e.Keys.Has(key) {
			return nil
		}
		e.delete(e.At, key)
		e.Done.Rows++
		if e.catalog.Tables[e.At.Name].Entry == nil {
			return nil
		}
		var ok bool
		e.PagesIn = batch.ShardOf(key)
		if e.Pages, ok = paged.Children(value, true); !ok {
			return paged.ErrDamaged
		}
		return e.deletePages(ctx, tables, left)
	}
	if err := e.deletePages(ctx, tables, left); err != nil || len(e.Pages) > 0 {
		return e.From, err
	}
	if !e.Keys.Whole {
		return left.scan(ctx, tables, e.At, e.Keys.Prefix, e.From, visit)
	}
	values, err := tables.StoredRows(ctx, e.At, [][]byte{e.Keys.Prefix})
	if err != nil {
		return nil, err
	}
	return nil, visit(e.Keys.Prefix, values[0])
}

// searchTimers looks at all timers of the keys' shard, or else of the table, since they are in the order of their times.
func (e *erasing) searchTimers(ctx context.Context, tables Tables, left *allowance) (next []byte, _ error) {
	var prefix []byte
	if e.Keys.Shard != nil {
		prefix = []byte{byte(*e.Keys.Shard)}
	}
	return left.scan(ctx, tables, e.At, prefix, e.From, func(key, note []byte) error {
		row, ok := operator.ParseTimerRow(key, note)
		if !ok {
			return damaged(e.At)
		}
		if e.Keys.Has(row.Owner) {
			e.delete(e.At, key)
			e.Done.Timers++
		}
		return nil
	})
}

// deletePages deletes pages of the map whose root has gone last, as far as the allowance goes. It takes the deepest first,
// so that few wait.
func (e *erasing) deletePages(ctx context.Context, tables Tables, left *allowance) error {
	const atOnce = 64
	table := state.TableID{Kind: state.Pages, Name: e.At.Name}
	for len(e.Pages) > 0 && !left.spent() {
		var keys [][]byte
		for _, id := range e.Pages[max(0, len(e.Pages)-atOnce):] {
			keys = append(keys, id.Key(e.PagesIn))
		}
		e.Pages = e.Pages[:len(e.Pages)-len(keys)]
		pages, err := tables.StoredRows(ctx, table, keys)
		if err != nil {
			return err
		}
		for i, page := range pages {
			_, repeated := e.deletions[table][string(keys[i])]
			children, ok := paged.Children(page, false)
			if !ok || repeated {
				return paged.ErrDamaged
			}
			e.Pages = append(e.Pages, children...)
			e.delete(table, keys[i])
			left.spend(keys[i], page)
		}
	}
	return nil
}

func damaged(table state.TableID) error {
	return batch.Errorf(batch.ErrCorrupt, "the store is damaged: a row of %s does not parse", table)
}
