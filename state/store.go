package state

import (
	"context"
	"time"

	"github.com/tine/tine/batch"
)

// Store is a place that holds the state of topologies.
type Store interface {
	// Ledger returns one topology's part of the store. It writes nothing, and
	// the ledger of an unknown topology reads as empty.
	Ledger(topology string) Ledger
	// Topologies lists, in order, the topologies that have ever taken an epoch.
	Topologies(ctx context.Context) ([]string, error)
	// String says where the store is, with no secret: an absolute path, or a URL.
	String() string
	Close() error
}

// Ledger holds one topology's head, journal and tables.
//
// An implementation owes:
//
//   - Each call is atomic, and safe beside any other.
//   - When Fence, Append, Put or Alter returns nil, it and all earlier writes are as
//     durable as the store can make them. If it loses writes, it loses the newest.
//     After an error that is no refusal, a write may or may not have happened.
//   - A write checks its conditions in the same atomic step that applies it. It
//     refuses another epoch as [Head.Admit] does, and any other unmet condition
//     with [ErrDiverged], as the other methods of [Head] do. A write that is sent twice is applied once, and
//     the second may be refused. Only a Fence raises the count each time.
//   - Bytes come back as they went in, or the error is [batch.ErrCorrupt]. It
//     need not check an entry's data, which has a checksum of its own.
//   - Slices that it returns belong to the caller, and it keeps none that it is given.
//   - An outage is [batch.ErrTransient].
type Ledger interface {
	// Traits says how the store is best used.
	Traits() Traits
	// Head reads the head.
	Head(ctx context.Context) (Head, error)
	// Fence raises the epoch's count, sets its token, and returns the new head.
	Fence(ctx context.Context, token uint64) (Head, error)

	// Append adds an entry to the journal and makes it the last commit, if
	// parent is the last commit now.
	Append(ctx context.Context, epoch batch.Epoch, parent batch.Commit, entry Entry) error
	// Entries reads the journal in order from a txid on, and stops once it has
	// maxBytes. It returns nothing if the journal lacks that txid.
	Entries(ctx context.Context, from batch.TxID, maxBytes int) ([]Entry, error)
	// Fold writes a piece to the tables and moves the cursor to [Piece.Next], if
	// the cursor is at piece.After and the journal holds piece.Through.
	Fold(ctx context.Context, epoch batch.Epoch, piece Piece) error
	// Put writes rows to tables of the kinds [Events] and [IDs], which no journal overlays. The changes are
	// as in a [Piece]. It does so only if the ledger still has the basis: see [Head.Put].
	// One that adds no row to [Events] need not be durable.
	Put(ctx context.Context, epoch batch.Epoch, on Basis, changes []Change) error
	// Mark records that a sink has all its output up to a commit, if the journal
	// holds that commit and the sink's mark is not past it.
	Mark(ctx context.Context, epoch batch.Epoch, sink string, through batch.Commit) error
	// Trim drops the entries up to a commit, if the journal holds it and it is
	// folded. Under a hold it fails with [ErrHeld].
	Trim(ctx context.Context, epoch batch.Epoch, through batch.Commit) error
	// Alter replaces the catalog, and renames or drops tables and marks. A move
	// is refused while the journal has need of the name: see [Head.Alter]. An Alter with moves also raises the
	// epoch's count, since a second copy of it would move what the first put in place.
	Alter(ctx context.Context, epoch batch.Epoch, catalog []byte, moves []Move) error
	// Reset drops the journal and all tables but those to keep, and leaves the head as [Head.Reset]
	// does. It alone may be left half done, with the catalog unchanged.
	Reset(ctx context.Context, epoch batch.Epoch, base batch.Commit, marks map[string]batch.Commit, keep ...TableID) error
	// Hold keeps the journal from being trimmed for a time, by any process. It replaces
	// the holder's earlier hold, so no time at all ends that. A hold need not be durable.
	Hold(ctx context.Context, holder uint64, d time.Duration) error

	// Get reads rows of a table: a value for each key, nil if there is none.
	// The cursor is that of the same moment. Over 1,000 keys or 1 MiB may be read
	// in parts, with the least Done and the greatest Begun, and its ID.
	Get(ctx context.Context, table TableID, keys [][]byte) ([][]byte, Cursor, error)
	// Scan reads a table in key order, from a key on: at most limit rows, and at
	// least one if there is any.
	Scan(ctx context.Context, table TableID, from []byte, limit int) (Page, error)
}

// Overlapping is a [Ledger] whose writes are applied well before they are durable.
// An inbox then goes on to its next write meanwhile.
type Overlapping interface {
	// BeginPut is Put without the wait. Unless it fails, call await once, from any goroutine.
	BeginPut(ctx context.Context, epoch batch.Epoch, on Basis, changes []Change) (await func() error, err error)
}

// Traits is what differs between stores, beside their speed.
type Traits struct {
	// PieceRows is the most rows that a piece of a fold should have.
	PieceRows int
	// KeyRanges says that the store keeps a table in key order, and not by shard. Each piece of a
	// fold then has a range of keys, across all shards.
	KeyRanges bool
	// Shared says that other programs read the tables, so that folds do not wait
	// for a backlog to end.
	Shared bool
	// Slowed names a setting of the server that holds writes up at present, and what to do. It is usually empty.
	Slowed string
}

// TableID names a table of a ledger. A table that has no rows need not exist.
type TableID struct {
	Kind Kind
	Name string
}

// String returns the kind and the name, such as "table counts".
func (t TableID) String() string { return string(t.Kind) + " " + t.Name }

// Kind says what a table holds.
type Kind string

// The kinds of table. All but Events and IDs change by the same commits.
const (
	// Values is a table of the user's.
	Values Kind = "table"
	// Positions holds the position of each partition of a source.
	Positions Kind = "source"
	// Timers holds the timers of the table of the same name, by shard and time. Clock holds that table's
	// watermarks.
	Timers Kind = "timers"
	Clock  Kind = "clock"
	// Pages holds the pages of the large maps or lists of the table of the same name.
	Pages Kind = "pages"
	// Events holds what has been appended to an inbox, and IDs an index of the ids that it remembers.
	Events Kind = "inbox"
	IDs    Kind = "ids"
	// Output is what a batch has for a sink. It stays in the journal, and is never folded.
	Output Kind = "sink"
)

// Entry is a committed batch in the journal. Data means nothing to a store.
type Entry struct {
	Commit batch.Commit
	Data   []byte
}

// Change is rows of one shard of one table.
type Change struct {
	Table TableID
	Shard batch.Shard
	Rows  Rows
}

// Piece is a part of a fold, small enough for commits to pass between pieces.
type Piece struct {
	// After is the cursor that the piece must find.
	After Cursor
	// Through is the last commit that the fold covers.
	Through batch.Commit
	// Last says that this piece completes the fold.
	Last bool
	// Loads says that its rows are not from the journal, so a full store may refuse it.
	Loads bool
	// Changes has each key once, in order of table, shard and key.
	Changes []Change
}

// Next returns the cursor that the piece leaves.
func (p Piece) Next() Cursor {
	next := Cursor{Done: p.After.Done, Begun: p.Through.TxID, ID: p.Through.ID, Pieces: p.After.Pieces + 1}
	if p.Last {
		next.Done = p.Through.TxID
	}
	return next
}

// Move renames a table, or the mark of an [Output]. It replaces whatever has the
// new name. An empty To drops it.
type Move struct {
	From TableID
	To   string
}

// Page is a part of a scan.
type Page struct {
	Rows Rows
	// Next is the first key that is left. It is nil at the end.
	Next []byte
	// Fold is the cursor at the moment of the read.
	Fold Cursor
}
