package maintenance

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/state"
)

// A migration copies each table that it changes to a scratch table, converted, and leaves the original as it is. One
// write then puts all copies in place, along with the catalog that has their types. So nobody sees a mixture, and
// after a crash or a function's error the old rows are whole, for the old program or another attempt.
//
// A commit comes before the copies, and is folded. So a worker that is still in an earlier epoch finds the tables ahead
// of it, and does not read them as its own.

// plan is what a program must do before it fits a store.
type plan struct {
	// after is the stored catalog, as that leaves it.
	after state.Catalog
	// copies has the conversion of each table, and dropped the derived tables that are filled again.
	copies  map[string]conversion
	dropped []string
}

// conversion has the functions of a [program.Migration] for one table. Either may be nil.
type conversion struct {
	key   func(old []byte) ([]byte, error)
	value func(key, old []byte) ([]byte, error)
	// keyOf is the table for which key was written. Those that are kept with it use it too.
	keyOf string
}

// Fit is [state.Catalog.Fit] for a program that first migrates what it must.
func Fit(p *program.Program, head state.Head) (state.Catalog, error) {
	m, err := newPlan(p, head)
	if err != nil {
		return state.Catalog{}, err
	}
	head.Catalog = m.after.Encode()
	return p.Catalog.Fit(head)
}

// CheckErasures fails if [Migrate] would, for an erasure that only the old program can finish. That program may be running,
// and its folds may spoil the read. So a failed read is not reported: Migrate checks again.
func CheckErasures(ctx context.Context, ledger state.Ledger, head state.Head, p *program.Program) error {
	m, err := newPlan(p, head)
	if err != nil {
		return err
	}
	if _, err := m.erasuresBefore(ctx, ledger, head); errors.Is(err, batch.ErrMismatch) {
		return err
	}
	return nil
}

// newPlan returns the migrations that a head needs, which may be none.
func newPlan(p *program.Program, head state.Head) (m plan, err error) {
	m.copies = map[string]conversion{}
	if m.after, err = state.ReadCatalog(head); err != nil || head.Commit.TxID == 0 || m.after.Unfinished {
		return m, err
	}
	for _, migration := range p.Migrations {
		name := migration.Table
		if stored, has := m.after.Tables[name]; has && stored.VersionOr1() == migration.From {
			err = errors.Join(err, m.add(migration, p.Catalog))
		}
	}
	for more := len(m.copies) > 0; more; {
		more = false
		for _, name := range m.after.Names(state.Values) {
			if d := m.after.Tables[name].Derived; d != nil && slices.ContainsFunc(d.From, m.changes) {
				m.drop(name)
				more = true
			}
		}
	}
	return m, err
}

func (m *plan) changes(table string) bool {
	_, copied := m.copies[table]
	return copied || slices.Contains(m.dropped, table)
}

func (m *plan) drop(table string) {
	whole := state.WholeOf(table)
	for _, name := range append(m.after.Parts(whole), whole) {
		if !slices.Contains(m.dropped, name) {
			m.dropped = append(m.dropped, name)
		}
		delete(m.after.Tables, name)
	}
}

func (m *plan) add(migration program.Migration, now state.Catalog) error {
	name := migration.Table
	schema := m.after.Tables[name]
	check := func(what string, stored codec.Schema, taken *codec.Schema) error {
		if taken == nil {
			return nil
		}
		if _, err := stored.Evolve(*taken); err != nil {
			return batch.Errorf(batch.ErrMismatch, "version %d of table %q has %s of type %s, and its migration takes %s: %w",
				migration.From, name, what, stored, taken, err)
		}
		return nil
	}
	err := errors.Join(check("keys", schema.Key, migration.OldKey), check("values", schema.Value, migration.OldValue))
	schema.Version = now.Tables[name].Version
	if migration.Value != nil {
		schema.Value = now.Tables[name].Value
		c := m.copies[name]
		c.value = migration.Value
		m.copies[name] = c
	}
	m.after.Tables[name] = schema
	if migration.Key == nil {
		return err
	}
	for _, other := range m.after.KeptWith(name) {
		schema := m.after.Tables[other]
		schema.Key = now.Tables[name].Key
		m.after.Tables[other] = schema
		c := m.copies[other]
		c.key = migration.Key
		c.keyOf = name
		m.copies[other] = c
	}
	return err
}

// Migrate carries out what a program needs, and removes what an earlier attempt has left. head is of an epoch that has
// yet to write, and so is the head that it returns. fence takes a new one.
func Migrate(
	ctx context.Context, ledger state.Ledger, head state.Head, p *program.Program, logger *slog.Logger,
	fence func(context.Context) (state.Head, error),
) (state.Head, error) {
	m, err := newPlan(p, head)
	if err != nil || len(m.copies)+len(m.after.Migrating) == 0 {
		return head, err
	}
	o := &owner{ledger: ledger, head: head, fence: fence}
	if err := o.dropScratch(ctx); err != nil || len(m.copies) == 0 {
		return o.head, err
	}
	if err := o.prepare(ctx, m); err != nil {
		return o.head, err
	}
	stored, err := state.ReadCatalog(o.head)
	if err != nil {
		return o.head, err
	}
	c := &copier{owner: o, catalog: stored, after: m.after}
	var moves []state.Move
	for _, name := range stored.Migrating {
		logger.Info("migrating a table, while the topology waits", "table", name)
		if err := c.copyTable(ctx, name, m.copies[name]); err != nil {
			return head, o.cause(ctx, err)
		}
		moves = append(moves, movesOf(scratch(name), name)...)
	}
	for _, name := range m.dropped {
		moves = append(moves, movesOf(name, "")...)
	}
	if err := c.finish(ctx); err != nil {
		return o.head, err
	}
	m.after.Stamp = stored.Stamp
	m.after.Seen = nil // The commit has stored it.
	m.after.Migrating = nil
	m.after.Migrated = o.head.Commit.TxID
	if err := o.alter(ctx, m.after, moves); err != nil {
		return o.head, err
	}
	logger.Info("migrated", "tables", stored.Migrating, "txid", m.after.Migrated)
	return o.head, nil
}

func scratch(table string) string { return table + state.PartMark + "migrating" }

// movesOf moves the rows of a table, with their timers and pages.
func movesOf(from, to string) (moves []state.Move) {
	for _, kind := range []state.Kind{state.Values, state.Timers, state.Pages} {
		moves = append(moves, state.Move{From: state.TableID{Kind: kind, Name: from}, To: to})
	}
	return moves
}

// alter takes a new epoch too, and fails unless the store is then just as it has left it.
func (o *owner) alter(ctx context.Context, catalog state.Catalog, moves []state.Move) error {
	left := o.head
	if err := o.ledger.Alter(ctx, o.head.Epoch, catalog.Encode(), moves); err != nil {
		return err
	}
	if err := o.newEpoch(ctx); err != nil {
		return err
	}
	stored, err := state.ReadCatalog(o.head)
	if err != nil {
		return err
	}
	catalog.Stamp = stored.Stamp // The ledger chooses it.
	if err := left.Alter(catalog.Encode(), moves); err != nil {
		return err
	}
	return state.CheckKept(ctx, o.ledger, left, o.head)
}

// prepare leaves the journal folded and the scratch tables empty, and notes them in the catalog.
func (o *owner) prepare(ctx context.Context, m plan) error {
	erasures, err := m.erasuresBefore(ctx, o.ledger, o.head)
	if err != nil {
		return err
	}
	for _, job := range erasures {
		if _, err := o.finish(ctx, job); err != nil {
			return err
		}
	}
	return o.beginScratch(ctx, slices.Sorted(maps.Keys(m.copies)))
}

// erasuresBefore returns the erasures that must finish first, because their keys are of the old version. It fails if only
// the old program can finish one.
func (m *plan) erasuresBefore(ctx context.Context, ledger state.Ledger, head state.Head) (jobs []Job, err error) {
	if len(m.copies) == 0 {
		return nil, nil
	}
	progress, err := ReadProgress(ctx, ledger, head)
	if err != nil {
		return nil, err
	}
	for _, job := range progress.Unfinished {
		switch e := job.(*erasing); {
		case !slices.ContainsFunc(e.Tables, m.changes):
		case e.catalog.Tables[e.Table].Followed:
			return nil, batch.Errorf(batch.ErrMismatch, "an erasure of keys of table %q has yet to finish, and must come before "+
				"the migration: first run the old program", e.Table)
		default:
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// dropScratch removes the copies of an earlier attempt. It makes no commit, since they may have filled the store.
func (o *owner) dropScratch(ctx context.Context) error {
	catalog, err := state.ReadCatalog(o.head)
	if err != nil || len(catalog.Migrating) == 0 {
		return err
	}
	if err := o.fold(ctx); err != nil {
		return err
	}
	moves := dropsOfScratch(catalog.Migrating)
	catalog.Migrating = nil
	return o.alter(ctx, catalog, moves)
}

// beginScratch makes a commit, and notes that the scratch tables of some tables are about to be written.
func (o *owner) beginScratch(ctx context.Context, tables []string) error {
	if err := o.commit(ctx, nil); err != nil {
		return err
	}
	catalog, err := state.ReadCatalog(o.head)
	if err != nil {
		return err
	}
	catalog.Migrating = tables
	// A group may have copies that the catalog does not name, if the root has gone back in time.
	return o.alter(ctx, catalog, dropsOfScratch(tables))
}

func dropsOfScratch(tables []string) (moves []state.Move) {
	for _, name := range tables {
		moves = append(moves, movesOf(scratch(name), "")...)
	}
	return moves
}
