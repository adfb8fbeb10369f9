package state

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

// Catalog lists what a topology stores, by name.
type Catalog struct {
	Tables  map[string]TableSchema `json:"tables,omitempty"`
	Sources []string               `json:"sources,omitempty"`
	Sinks   map[string]SinkSchema  `json:"sinks,omitempty"`
	// Inboxes has the type of the events of each source that is an inbox.
	Inboxes map[string]codec.Schema `json:"inboxes,omitempty"`
	// Paused says that no source is to be read.
	Paused bool `json:"paused,omitempty"`
	// Unfinished says that a restore or a reset has begun, and the rest cannot be trusted. Inboxes then lists
	// those that it keeps.
	Unfinished bool `json:"unfinished,omitempty"`
	// Reached has, during a restore, the positions of each source of the topology that is being replaced.
	Reached map[string]map[string][]byte `json:"reached,omitempty"`
	// Stamp names the last rename, drop or restore of a [Grouped] ledger. Moving is set until every group has made it.
	Stamp  string  `json:"stamp,omitempty"`
	Moving *Moving `json:"moving,omitempty"`
	// Migrating lists the tables whose converted rows are being gathered in scratch tables.
	// Migrated is the txid of the last migration.
	Migrating []string   `json:"migrating,omitempty"`
	Migrated  batch.TxID `json:"migrated,omitempty"`
	// Seen has the positions that a failed batch has left.
	Seen *Seen `json:"seen,omitempty"`
}

// TableSchema describes the rows of a table.
type TableSchema struct {
	Key   codec.Schema `json:"key"`
	Value codec.Schema `json:"value"`
	// Holds names what the rows are, if they are windows or the like. Expires says that they have a time to live.
	Holds   string `json:"holds,omitempty"`
	Expires bool   `json:"expires,omitempty"`
	// Entry is set if each row is the root of a map or a list. It describes the keys of the entries, and Value their values.
	Entry *codec.Schema `json:"entry,omitempty"`
	// Result is set if the table stores values of a second type: the last results of windows, or the terms of an index.
	Result *codec.Schema `json:"result,omitempty"`
	// Derived is set if the rows follow from those of other tables.
	Derived *Derivation `json:"derived,omitempty"`
	// FedBy lists the derived tables whose changes reach this table as a stream.
	FedBy []string `json:"fed_by,omitempty"`
	// Followed says that some step takes its changes.
	Followed bool `json:"followed,omitempty"`
	// With is set for a table of maps or lists that has a name of its own. It names the table of the same step.
	With string `json:"with,omitempty"`
	// Version is the number that the program has given its rows. Zero stands for 1.
	Version int `json:"version,omitempty"`
}

// PartMark joins the name of a table and that of a part: another table, in which its step keeps more of its state.
// No name of the user's has it.
const PartMark = "~"

// Parts lists those of a table.
func (c Catalog) Parts(table string) []string {
	return slices.DeleteFunc(c.Names(Values), func(name string) bool { return !strings.HasPrefix(name, table+PartMark) })
}

// Timed reports whether the table may have [Timers] and a [Clock].
func (s TableSchema) Timed() bool { return s.Holds != "" && s.Entry == nil || s.Expires }

// Sliced reports whether the rows of a table of windows are slices, from which each window is made.
func (s TableSchema) Sliced() bool {
	return strings.HasPrefix(s.Holds, "slices of ") || strings.HasPrefix(s.Holds, "the records of ")
}

// SinkSchema describes the output that waits in the journal for a sink.
type SinkSchema struct {
	Record   codec.Schema `json:"record"`
	Accepted *Accepted    `json:"accepted,omitempty"`
}

// Accepted lets a sink's Mark from another history stand for the commit For of this one.
type Accepted struct {
	Mark batch.Commit `json:"mark"`
	For  batch.Commit `json:"for"`
}

// These sources are the engine's own, and only their positions are used. A user's source cannot have such a
// name.
const (
	// RefusedSource lists the records that are set aside from each sink's output.
	RefusedSource = "$refused"
	// HistorySource says which commits are of the ledger's history.
	HistorySource = "$history"
	// FillSource says how far each derived table has been filled.
	FillSource = "$fill"
	// MaintenanceSource says how far an erasure has come. Its partition ErasuresPartition counts them.
	MaintenanceSource = "$maintenance"
	ErasuresPartition = "erasures"
)

// ErasuresIn decodes the position of [ErasuresPartition], which is a decimal number or nil.
func ErasuresIn(position []byte) uint64 {
	count, _ := strconv.ParseUint(string(position), 10, 64)
	return count
}

// stored lists every table that a ledger with this catalog can have.
func (c Catalog) stored() []TableID {
	ids := []TableID{{Positions, RefusedSource}, {Positions, HistorySource}, {Positions, FillSource}, {Positions, MaintenanceSource}}
	for _, kind := range []Kind{Positions, Values, IDs, Events, Timers, Clock, Pages} {
		for _, name := range c.Names(kind) {
			ids = append(ids, TableID{kind, name})
		}
	}
	return ids
}

var errUnfinished = batch.Errorf(batch.ErrMismatch, "a restore or a reset of this topology has not finished: wait for it, or run it again")

// ReadCatalog returns the catalog of a head.
func ReadCatalog(head Head) (Catalog, error) {
	var c Catalog
	if len(head.Catalog) == 0 {
		return c, nil
	}
	if err := json.Unmarshal(head.Catalog, &c); err != nil {
		return c, batch.Errorf(batch.ErrCorrupt, "the store is damaged: its catalog does not parse: %w", err)
	}
	return c, nil
}

// Encode returns the catalog as a store holds it. Equal catalogs give equal bytes.
func (c Catalog) Encode() []byte {
	c.Sources = slices.Sorted(slices.Values(c.Sources))
	data, err := json.Marshal(c)
	if err != nil {
		panic(err)
	}
	return data
}

// Fit checks that a program with this catalog can go on from a head, and returns
// the catalog to store. A program may add tables, sources and sinks. To leave
// one out is refused: it may have been renamed, and under its new name a table
// would start from nothing, and a source would be counted again.
func (c Catalog) Fit(head Head) (Catalog, error) {
	stored, err := ReadCatalog(head)
	if err != nil {
		return c, err
	}
	c.Sinks = maps.Clone(c.Sinks)
	c.Paused = stored.Paused
	c.Stamp = stored.Stamp
	c.Migrated = stored.Migrated
	c.Seen = stored.Seen.At(head)
	for name, sink := range c.Sinks {
		sink.Accepted = stored.Sinks[name].Accepted
		c.Sinks[name] = sink
	}
	if stored.Unfinished {
		return c, errUnfinished
	}
	var problems []error
	c.Inboxes = maps.Clone(c.Inboxes)
	for _, name := range stored.Names(Events) { // An inbox can hold events before the first commit.
		problems = append(problems, c.fitInbox(name, stored.Inboxes[name]))
	}
	if head.Commit.TxID == 0 {
		return c, errors.Join(problems...)
	}
	if err := c.checkNotOlder(stored); err != nil {
		return c, err
	}
	for _, name := range stored.Sources {
		_, was := stored.Inboxes[name]
		switch _, is := c.Inboxes[name]; {
		case was:
		case is:
			problems = append(problems, batch.Errorf(batch.ErrMismatch,
				"the store holds a source %q that is no inbox: give the inbox another name", name))
		case !slices.Contains(c.Sources, name):
			problems = append(problems, leftOut(TableID{Positions, name}))
		}
	}
	c.Tables = maps.Clone(c.Tables)
	c.noteAdded(stored, head.Commit.TxID)
	for _, name := range slices.Sorted(maps.Keys(stored.Tables)) {
		problems = append(problems, c.fitTable(name, stored))
	}
	for _, name := range slices.Sorted(maps.Keys(stored.Sinks)) {
		problems = append(problems, c.fitSink(name, stored.Sinks[name], head))
	}
	return c, errors.Join(problems...)
}

// fitSink lets a sink's type change freely while no old output can be waiting.
func (c Catalog) fitSink(name string, old SinkSchema, head Head) error {
	now, ok := c.Sinks[name]
	if !ok {
		return leftOut(TableID{Output, name})
	}
	if head.Trimmed == head.Commit.TxID {
		return nil
	}
	record, err := old.Record.Evolve(now.Record)
	c.Sinks[name] = SinkSchema{Record: record, Accepted: now.Accepted}
	switch {
	case errors.Is(err, codec.ErrRetyped):
		return batch.Errorf(batch.ErrMismatch,
			"the journal may hold output of type %[2]s for sink %[1]q, and the program's is %[3]s: "+
				"run the old program until it stops cleanly, or discard that output with `tine state drop --sink %[1]s`",
			name, old.Record, now.Record)
	case err != nil:
		return batch.Errorf(batch.ErrMismatch,
			"the journal may hold output for sink %q, and %w; or first run the old program until it stops cleanly", name, err)
	}
	return nil
}

func (c Catalog) fitInbox(name string, old codec.Schema) error {
	now, ok := c.Inboxes[name]
	if !ok {
		return batch.Errorf(batch.ErrMismatch,
			"the store holds inbox %[1]q, and the program has none of that name: run `tine state rename --source %[1]s --to NEW` "+
				"if it has a new name, or `tine state drop --source %[1]s` if it is gone", name)
	}
	event, err := old.Evolve(now)
	c.Inboxes[name] = event
	switch {
	case errors.Is(err, codec.ErrRetyped):
		return batch.Errorf(batch.ErrMismatch,
			"inbox %[1]q holds events of type %[2]s, and the program's are %[3]s: change the type back, "+
				"or let the old program process them all and then run `tine state drop --source %[1]s`", name, old, now)
	case err != nil:
		return batch.Errorf(batch.ErrMismatch, "inbox %q may hold events, and %w", name, err)
	}
	return nil
}

func (c Catalog) fitTable(name string, stored Catalog) error {
	old := stored.Tables[name]
	now, ok := c.Tables[name]
	if !ok && name != WholeOf(name) && c.fitTable(WholeOf(name), stored) != nil {
		return nil // The error about the whole table says it all.
	}
	if !ok {
		return leftOut(TableID{Values, name})
	}
	key, keyErr := old.Key.Evolve(now.Key)
	value, valueErr := old.Value.Evolve(now.Value)
	entry, entryErr := evolve(old.Entry, now.Entry)
	result, resultErr := evolve(old.Result, now.Result)
	next := now
	next.Key, next.Value, next.Entry, next.Result = key, value, entry, result
	c.Tables[name] = next
	dropped, added := stored.missing(old.FedBy), stored.missing(now.FedBy)
	switch {
	case old.VersionOr1() < now.VersionOr1():
		return unmigrated(name, old.VersionOr1(), now.VersionOr1())
	case dropped != "" && added != "":
		return batch.Errorf(batch.ErrMismatch,
			"table %q has taken the changes of %q, which was dropped, and would get every row of %q again as new: "+
				"run `tine state drop --table %s`, so that it is filled again too", name, dropped, added, WholeOf(name))
	case old.Derived.lacksInput(c):
		return nil // The error about that says what to do: it may only have a new name.
	case now.Derived.String() != old.Derived.String():
		return batch.Errorf(batch.ErrMismatch,
			"table %q is %s, and the program's is %s: run `tine state drop --table %s` to start it afresh",
			name, old.Derived, now.Derived, WholeOf(name))
	case now.Holds != old.Holds:
		return batch.Errorf(batch.ErrMismatch, "table %[1]q holds %[2]s, and the program's holds %[3]s: "+
			"give the new one another name, and run `tine state drop --table %[1]s`",
			name, cmp.Or(old.Holds, "plain values"), cmp.Or(now.Holds, "plain values"))
	case old.Expires && !now.Expires:
		return batch.Errorf(batch.ErrMismatch, "the rows of table %[1]q expire, and the program's do not: "+
			"give it a long ExpireAfter instead, or run `tine state drop --table %[1]s`", name)
	case keyErr != nil:
		return retyped(name, "keys", old.Key, now.Key)
	case entryErr != nil:
		return retyped(name, "entries with keys", *old.Entry, *now.Entry)
	case errors.Is(valueErr, codec.ErrRetyped):
		return retyped(name, "values", old.Value, now.Value)
	case errors.Is(resultErr, codec.ErrRetyped):
		return retyped(name, "results", *old.Result, *now.Result)
	case valueErr != nil || resultErr != nil:
		return batch.Errorf(batch.ErrMismatch,
			"table %q: %w; or run `tine state drop --table %s` to start the table empty", name, cmp.Or(valueErr, resultErr), WholeOf(name))
	}
	return nil
}

// evolve is [codec.Schema.Evolve] for a schema that only some tables have.
func evolve(old, now *codec.Schema) (*codec.Schema, error) {
	if old == nil || now == nil {
		return now, nil
	}
	next, err := old.Evolve(*now)
	return &next, err
}

// WholeOf returns the table that another is a part of, or else that table itself.
func WholeOf(table string) string {
	whole, _, _ := strings.Cut(table, PartMark)
	return whole
}

func leftOut(t TableID) error {
	return batch.Errorf(batch.ErrMismatch,
		"the store holds %[1]s %[2]q, and the program has none of that name: "+
			"run `tine state rename --%[1]s %[2]s --to NEW` if it has a new name, or `tine state drop --%[1]s %[2]s` if it is gone",
		t.Kind, t.Name)
}

func retyped(table, part string, old, now codec.Schema) error {
	return batch.Errorf(batch.ErrMismatch,
		"table %[1]q holds %[2]s of type %[3]s, and the program's are %[4]s: change the type back, "+
			"add a migration, or run `tine state drop --table %[5]s` to start the table empty",
		table, part, old, now, WholeOf(table))
}

// Names lists, in order, the catalog's tables, sources or sinks.
func (c Catalog) Names(kind Kind) []string {
	switch kind {
	case Values:
		return slices.Sorted(maps.Keys(c.Tables))
	case Positions:
		return slices.Sorted(slices.Values(c.Sources))
	case Timers, Clock:
		return slices.DeleteFunc(c.Names(Values), func(name string) bool { return !c.Tables[name].Timed() })
	case Pages:
		return slices.DeleteFunc(c.Names(Values), func(name string) bool { return c.Tables[name].Entry == nil })
	case Events, IDs:
		return slices.Sorted(maps.Keys(c.Inboxes))
	case Output:
		return slices.Sorted(maps.Keys(c.Sinks))
	}
	return nil
}

// Has returns nil if the catalog has a table, source or sink, and otherwise an error that lists those of its kind.
func (c Catalog) Has(id TableID) error {
	if names := c.Names(id.Kind); !slices.Contains(names, id.Name) {
		return batch.Errorf(batch.ErrInvalid, "there is no %s %q; the topology has %q", id.Kind, id.Name, names)
	}
	return nil
}
