package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/history"
)

// Report is what [Check] has read of a topology, and what is wrong with it.
type Report struct {
	Topology string     `json:"topology"`
	TxID     batch.TxID `json:"txid"`
	// Entries counts the entries of the journal.
	Entries int64  `json:"journal_entries"`
	Parts   []Part `json:"parts"`
	// Damage has the first fault of each part that has any.
	Damage []Damage `json:"damage"`
}

// Part counts the rows of one table, or the output of one sink.
type Part struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Rows counts the rows in the table, and Changes those in the journal.
	Rows    int64 `json:"rows"`
	Changes int64 `json:"journal_rows"`
}

// Damage is a fault in the "head", the "catalog", the "journal", a "group N", or a table as [TableID.String] names it.
type Damage struct {
	Part    string `json:"part"`
	Problem string `json:"problem"`
}

// CheckOptions adds checks that package state cannot make by itself.
type CheckOptions struct {
	// Position, if set, gets each stored position of each source that is no inbox, older
	// ones too. An error is damage to that source.
	Position func(source, partition string, position []byte) error
}

// Check reads all that a topology has stored, and verifies it. Damage is in the
// report; an error means that it could not tell.
//
// It holds a page or an entry at a time. It writes nothing, not even a hold, so the
// topology may be running: a row must fit its type whichever commit it is of, and an
// entry that is trimmed meanwhile is passed over.
func Check(ctx context.Context, store Store, topology string, o CheckOptions) (Report, error) {
	var suspected []Damage
	for range 4 {
		c := &checker{
			Report: Report{Topology: topology, Parts: []Part{}, Damage: []Damage{}}, options: o,
			ledger: store.Ledger(topology), parts: map[TableID]*Part{}, inboxes: map[string]*inboxCheck{},
		}
		err := c.run(ctx)
		if err != nil && !errors.Is(err, ErrDiverged) {
			return Report{}, err
		}
		now, unreadable := c.ledger.Head(ctx)
		if unreadable != nil && !errors.Is(unreadable, batch.ErrCorrupt) {
			return Report{}, unreadable
		}
		// A restore, a rename or a store that goes back can look like damage, but not twice in the same way.
		unaltered := bytes.Equal(now.Catalog, c.head.Catalog) && now.Commit.TxID >= c.head.Commit.TxID &&
			now.Fold.Pieces >= c.head.Fold.Pieces && now.Trimmed >= c.head.Trimmed
		if err == nil && unaltered && (len(c.Damage) == 0 || now.Epoch == c.head.Epoch || slices.Equal(c.Damage, suspected)) {
			return c.Report, nil
		}
		suspected = c.Damage
	}
	return Report{}, batch.Errorf(batch.ErrTransient,
		"topology %q kept being altered, or its store went back in time, during the check: run it again", topology)
}

// checker is one pass over a ledger.
type checker struct {
	Report
	options CheckOptions
	ledger  Ledger
	head    Head
	catalog Catalog
	parts   map[TableID]*Part
	inboxes map[string]*inboxCheck
	history history.History
}

// noteDamage records an error that means damage, and returns any other.
func (c *checker) noteDamage(part string, err error) error {
	if !errors.Is(err, batch.ErrCorrupt) {
		return err
	}
	c.addDamage(part, err.Error())
	return nil
}

func (c *checker) hasDamage(part string) bool {
	return slices.ContainsFunc(c.Damage, func(d Damage) bool { return d.Part == part })
}

// addDamage records a problem, unless it is empty or the part has one already.
func (c *checker) addDamage(part, problem string) {
	if problem != "" && !c.hasDamage(part) {
		c.Damage = append(c.Damage, Damage{part, problem})
	}
}

func (c *checker) run(ctx context.Context) (err error) {
	if c.head, err = c.ledger.Head(ctx); err != nil {
		return c.noteDamage("head", err)
	}
	c.TxID = c.head.Commit.TxID
	c.addDamage("head", c.head.problem())
	if c.catalog, err = ReadCatalog(c.head); err != nil {
		return c.noteDamage("catalog", err)
	}
	if c.catalog.Unfinished {
		return errUnfinished
	}
	if c.catalog.Moving != nil {
		return errMoving
	}
	c.addDamage("catalog", c.catalog.problem())
	if err := c.groups(ctx); err != nil {
		return err
	}
	if len(c.Damage) > 0 {
		return nil // Every other check relies on the head and the catalog.
	}
	tables := c.catalog.stored()
	for _, name := range c.catalog.Names(Output) {
		tables = append(tables, TableID{Output, name})
	}
	c.Parts = make([]Part, len(tables))
	for i, id := range tables {
		c.Parts[i] = Part{Kind: id.Kind, Name: id.Name}
		c.parts[id] = &c.Parts[i]
	}
	for name, schema := range c.catalog.Inboxes {
		c.inboxes[name] = &inboxCheck{schema: schema}
	}
	// Inboxes come before the journal, so that the check sees the commit of any event that is swept meanwhile.
	for _, kind := range []Kind{Events, IDs, Output, Positions, Values, Pages, Timers, Clock} {
		if kind == Output {
			err = c.noteDamage("journal", c.journal(ctx))
		}
		for _, id := range tables {
			if err == nil && id.Kind == kind && kind != Output {
				err = c.noteDamage(id.String(), c.table(ctx, id))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.inboxes)) {
		// Those two say which events are committed.
		if !c.hasDamage("journal") && !c.hasDamage(TableID{Positions, name}.String()) {
			c.addDamage(TableID{Events, name}.String(), c.inboxes[name].loss())
		}
	}
	return err
}

// groups checks the head of each group. It reads the root's again after each, since commits and folds may go on.
func (c *checker) groups(ctx context.Context) error {
	_, groups := Split(c.ledger)
	for i, group := range groups {
		part := fmt.Sprint("group ", i)
		head, err := group.Head(ctx)
		if err := c.noteDamage(part, err); err != nil {
			return err
		}
		c.addDamage(part, head.problem())
		root, err := c.ledger.Head(ctx)
		if err != nil {
			return c.noteDamage("head", err)
		}
		if err := cmp.Or(apart(i, head, c.TxID, root.Commit.TxID), c.catalog.checkStamp(i, head)); err != nil {
			c.addDamage(part, err.Error())
		}
	}
	return nil
}

// problem says which of its invariants a head breaks, or returns "".
func (h Head) problem() string {
	if h.Trimmed > h.Fold.Done || h.Fold.Done > h.Fold.Begun || h.Fold.Begun > h.Commit.TxID {
		return fmt.Sprintf("it is trimmed to txid %d, folded to %d, folding to %d and committed to %d, which is out of order",
			h.Trimmed, h.Fold.Done, h.Fold.Begun, h.Commit.TxID)
	}
	for _, sink := range slices.Sorted(maps.Keys(h.Marks)) {
		if h.Marks[sink].TxID > h.Commit.TxID {
			return fmt.Sprintf("the mark of sink %q is past the last commit", sink)
		}
	}
	return ""
}

func (c *checker) table(ctx context.Context, id TableID) error {
	part := c.parts[id]
	return c.eachRow(ctx, id, func(key, value []byte) {
		part.Rows++
		c.row(id, key, value)
	})
}

// eachRow visits the rows that are folded. It does not use [Scan], which overlays the journal in memory and fails
// if a fold overtakes it.
func (c *checker) eachRow(ctx context.Context, id TableID, visit func(key, value []byte)) error {
	for from := []byte{}; from != nil; {
		page, err := c.ledger.Scan(ctx, id, from, scanRows)
		if err != nil {
			return err
		}
		behind := page.Fold.Pieces <= c.head.Fold.Pieces && page.Fold != c.head.Fold
		if _, groups := Split(c.ledger); groups != nil && id.InGroups() { // Each counts its own pieces.
			behind = page.Fold.Done < c.head.Fold.Done
		}
		if behind {
			c.addDamage("head", "the tables are not folded as far as it says")
		}
		if page.Next != nil && bytes.Compare(page.Next, from) <= 0 {
			return batch.Errorf(batch.ErrCorrupt, "its keys are out of order")
		}
		for key, value := range page.Rows.All() {
			visit(key, value)
		}
		from = page.Next
	}
	return nil
}
