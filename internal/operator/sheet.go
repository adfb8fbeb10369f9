package operator

import (
	"bytes"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/state"
)

// sheet is a task's working copy of some rows of one shard, for a step that does not know
// beforehand which it will need. It keeps its first error, and then reads nothing.
type sheet struct {
	step  *Step
	id    state.TableID
	table *cache.Table
	shard batch.Shard
	rows  keymap.Map[sheetRow]
	err   error

	wanted []int // The rows that are yet to be read.
}

type sheetRow struct {
	before, now []byte
	// A row that is written unread has no before. That is for tables that no query reads.
	read, written bool
}

func newSheet(s *Step, id state.TableID) *sheet {
	return &sheet{step: s, id: id, table: s.cache.Table(id)}
}

// want has a row read along with the next that is needed, in one call to the store.
func (s *sheet) want(key []byte) int {
	i, added := s.rows.Add(key)
	if added {
		s.rows.Values[i], s.wanted = sheetRow{}, append(s.wanted, i)
	}
	return i
}

func (s *sheet) get(key []byte) []byte {
	i := s.want(key)
	if row := s.rows.Values[i]; !row.read && !row.written && s.err == nil {
		s.read()
	}
	return s.rows.Values[i].now
}

func (s *sheet) read() {
	keys, values := make([][]byte, len(s.wanted)), make([][]byte, len(s.wanted))
	for n, i := range s.wanted {
		keys[n] = s.rows.Key(i)
	}
	if err := s.table.Read(s.step.ctx, s.shard, s.step.TxID, keys, values); err != nil {
		s.err = fmt.Errorf("read %s: %w", s.id, err)
		return
	}
	for n, i := range s.wanted {
		row := &s.rows.Values[i]
		if row.before, row.read = values[n], true; !row.written {
			row.now = values[n]
		}
	}
	s.wanted = s.wanted[:0]
}

// set takes over a value. nil deletes the row.
func (s *sheet) set(key, value []byte) {
	i, added := s.rows.Add(key)
	if added {
		s.rows.Values[i] = sheetRow{}
	}
	s.rows.Values[i].now, s.rows.Values[i].written = value, true
}

// flush hands the changes to later reads and to the commit, and empties the sheet.
func (s *sheet) flush() error {
	var rows state.Rows
	var before [][]byte
	for i, row := range s.rows.Values {
		if same := row.read && (row.now == nil) == (row.before == nil) && bytes.Equal(row.now, row.before); row.written && !same {
			rows.Set(s.rows.Key(i), row.now)
			before = append(before, row.before)
		}
	}
	s.rows.Reset()
	if s.wanted = s.wanted[:0]; s.err != nil || len(rows) == 0 {
		return s.err
	}
	s.step.addChange(Change{Change: state.Change{Table: s.id, Shard: s.shard, Rows: rows}})
	return s.table.Write(s.shard, s.step.TxID, rows, before)
}
