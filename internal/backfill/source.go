package backfill

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Table is a derived table of a program.
type Table struct {
	Name string
	// Scans lists the inputs whose keys, together, lead to all its rows.
	Scans []string
	// Announces says that some step takes its changes.
	Announces bool
}

// Target is who a [Key] is for: the step that derives a table or, with Announce, those that emit its changes.
type Target struct {
	Table    string
	Announce bool
}

// Key is a record of the source.
type Key struct {
	Target
	Key []byte
}

// Pager reads some rows in key order, as of the last commit.
type Pager func(ctx context.Context, table state.TableID, from []byte, limit int) (state.Page, error)

// Source returns the source that goes on from here. It can be opened once. Each table must follow those that it is derived from.
func (p Progress) Source(tables []Table, page Pager, logger *slog.Logger) batch.Source[Key] {
	return &source{Progress: Progress{p.catalog, maps.Clone(p.pending)}, tables: tables, page: page, logger: logger}
}

type source struct {
	Progress
	tables []Table
	page   Pager
	logger *slog.Logger
}

// Open implements [batch.Source].
func (s *source) Open(context.Context, batch.Resume) (batch.Reader[Key], error) { return s, nil }

// Read implements [batch.Reader]. A batch works on one table, and each must be committed before the next is read.
func (s *source) Read(ctx context.Context, limit batch.Limit, emit func(batch.Block[Key]) error) (cut batch.Cut, err error) {
	table, ok := s.next()
	if !ok {
		return cut, nil
	}
	at := s.pending[table.Name]
	if at.Input == 0 && at.Next == nil && !at.Filled {
		s.logger.Info("filling a new derived table, while the sources wait", "table", table.Name)
	}
	if scanned := s.toScan(table, at); scanned == "" {
		at.Next = nil // An earlier build may have begun a scan that this one does not need.
	} else if at.Next, err = s.scan(ctx, scanned, at.Next, Target{table.Name, at.Filled}, limit, emit); err != nil {
		return cut, err
	}
	if !at.Filled && at.advanced(table).Filled {
		s.logger.Info("a new derived table is full once this batch commits", "table", table.Name)
	}
	at = at.advanced(table)
	s.pending[table.Name] = at
	if at.Announced {
		delete(s.pending, table.Name)
	}
	stored, err := json.Marshal(at)
	// More holds even for the last, so that the other sources wait until that is committed.
	return batch.Cut{Positions: map[string][]byte{partitionOf(s.catalog.Tables[table.Name].Derived): stored}, More: true}, err
}

// next returns the table to work on. All are filled before any is announced, since a step that takes one's changes may read another.
func (s *source) next() (Table, bool) {
	for _, filled := range []bool{false, true} {
		for _, table := range s.tables {
			if at, pending := s.pending[table.Name]; pending && at.Filled == filled {
				return table, true
			}
		}
	}
	return Table{}, false
}

// toScan returns the table whose keys come next, or "" if they need not be read.
func (s *source) toScan(table Table, at position) string {
	if at.Filled {
		if !table.Announces {
			return ""
		}
		return table.Name
	}
	input := table.Scans[at.Input]
	tables := s.catalog.Tables
	// An input that is no older has passed on each of its rows as it got it.
	if d := tables[input].Derived; d != nil && d.Added >= tables[table.Name].Derived.Added {
		return ""
	}
	return input
}

// advanced goes on to the next table, if the scan of one has ended.
func (p position) advanced(table Table) position {
	switch {
	case p.Next != nil:
		return p
	case p.Filled:
		return position{Filled: true, Announced: true}
	case p.Input+1 < len(table.Scans):
		return position{Input: p.Input + 1}
	}
	return position{Filled: true, Announced: !table.Announces}
}

const pageRows = 8192

// scan emits keys up to the limit, and returns the one at which to go on, or nil at the end of the table.
func (s *source) scan(
	ctx context.Context, table string, from []byte, target Target, limit batch.Limit, emit func(batch.Block[Key]) error,
) (next []byte, _ error) {
	for limit.Records > 0 && limit.Bytes > 0 {
		page, err := s.page(ctx, state.TableID{Kind: state.Values, Name: table}, from, min(limit.Records, pageRows))
		if err != nil {
			return nil, err
		}
		var keys []Key
		for key := range page.Rows.All() {
			keys = append(keys, Key{target, key})
		}
		decode := func(into []Key) ([]Key, error) { return append(into, keys...), nil }
		if err := emit(batch.Block[Key]{Partition: table, Len: len(keys), Decode: decode}); err != nil || page.Next == nil {
			return nil, err
		}
		from = page.Next
		limit.Records -= len(keys)
		limit.Bytes -= len(page.Rows)
	}
	return from, nil
}

// Close implements [batch.Reader].
func (*source) Close() error { return nil }
