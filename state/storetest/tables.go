package storetest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// wantCursor checks the cursor in each place that reports it.
func (f *fixture) wantCursor(want state.Cursor) {
	f.Helper()
	for _, table := range []state.TableID{counts, {Kind: state.Values, Name: "unknown"}} {
		_, got, err := f.ledger.Get(f.Context(), table, [][]byte{[]byte("a")})
		f.ok(err)
		page, err := f.ledger.Scan(f.Context(), table, nil, 1)
		f.ok(err)
		if got != want || page.Fold != want || f.head().Fold != want {
			f.Fatalf("%s: the cursor is %+v by Get, %+v by Scan and %+v by Head, want %+v", table, got, page.Fold, f.head().Fold, want)
		}
	}
}

func foldComparesAndSetsTheCursor(f *fixture) {
	fold := func(after state.Cursor, through batch.Commit, last bool, value string) func() error {
		piece := state.Piece{After: after, Through: through, Last: last, Changes: changes(counts, rows{"a": []byte(value)})}
		return func() error { return f.ledger.Fold(f.Context(), f.epoch, piece) }
	}
	f.commit()
	through := f.commit()
	begun := state.Cursor{Begun: 2, ID: through.ID, Pieces: 1}
	f.refused(state.ErrDiverged, "a piece that comes early", fold(begun, through, true, "early"))
	f.refused(state.ErrDiverged, "a piece of another history", fold(state.Cursor{}, divergent(through), true, "rival"))
	f.refused(state.ErrDiverged, "a piece past the last commit", fold(state.Cursor{}, entryAfter(through).Commit, true, "ahead"))
	f.ok(fold(state.Cursor{}, through, false, "1")())
	f.wantCursor(begun)
	f.ok(fold(begun, through, false, "2")())
	f.refused(state.ErrDiverged, "a piece that comes late", fold(begun, through, true, "late"))
	f.ok(fold(state.Cursor{Begun: 2, ID: through.ID, Pieces: 2}, through, true, "3")())
	done := state.Cursor{Done: 2, Begun: 2, ID: through.ID, Pieces: 3}
	f.wantCursor(done)
	f.trimAll()
	f.refused(state.ErrDiverged, "a piece of a trimmed commit", fold(done, through, true, "trimmed"))
	f.wantTable(counts, rows{"a": []byte("3")})
}

func unfinishedFoldIsTakenOver(f *fixture) {
	first := f.commit()
	second := f.commit()
	f.ok(f.ledger.Fold(f.Context(), f.epoch, state.Piece{Through: second, Changes: changes(counts, rows{"a": []byte("2")})}))
	cursor := f.fence(token + 1).Fold
	f.refused(state.ErrDiverged, "a fold of less than was begun", func() error {
		return f.ledger.Fold(f.Context(), f.epoch, state.Piece{
			After:   cursor,
			Through: first,
			Last:    true,
			Changes: changes(counts, rows{"a": []byte("1")}),
		})
	})
	f.put(counts, rows{"b": []byte("3")})
	f.wantCursor(state.Cursor{Done: 3, Begun: 3, ID: f.head().Commit.ID, Pieces: 2})
	f.wantTable(counts, rows{"a": []byte("2"), "b": []byte("3")})
}

func keysAndValuesOfAnySize(f *fixture) {
	longest := strings.Repeat("k", batch.MaxKeySize)
	want := rows{"large": noise(5<<20 + 1), longest: noise(70 << 10), longest[1:]: []byte("shorter")}
	for _, key := range []string{"", "\x00", "\x00\x00", "\xff", "\xff\xfe", "a", "a\x00", "a b\r\n", "{a}", "*"} {
		want[key] = []byte("\x00" + key)
	}
	for i := range 40 { // They differ only at their ends.
		want[fmt.Sprintf("%s%02d", longest[2:], i)] = noise(i)
	}
	for _, table := range []state.TableID{counts, timers} {
		f.put(table, want)
		f.wantTable(table, want)
		gone := rows{}
		for key := range want {
			gone[key] = nil
		}
		f.put(table, gone)
		f.wantTable(table, gone)
	}
}

func emptyIsNotAbsent(f *fixture) {
	for _, table := range []state.TableID{counts, timers} {
		for _, want := range []rows{
			{"": nil, "a": nil, "b": nil},
			{"": {}, "a": {}, "b": nil},
			{"": nil, "a": {0}, "b": {}},
			{"": {0}, "a": {}, "b": nil},
		} {
			f.put(table, want)
			f.wantTable(table, want)
		}
	}
}

func tablesAreIsolated(f *fixture) {
	tables := []state.TableID{
		{Kind: state.Positions, Name: "t"}, {Kind: state.Positions, Name: "$t"},
		{Kind: state.Values, Name: "T"}, {Kind: state.Values, Name: "head"}, {Kind: state.Values, Name: "journal"},
		{Kind: state.Values, Name: "t"}, {Kind: state.Values, Name: "t.a"}, {Kind: state.Timers, Name: "t"},
	}
	own := func(table state.TableID) rows { return rows{"a": []byte(table.String()), table.String(): {}} }
	for _, table := range tables {
		f.put(table, own(table))
	}
	for _, table := range tables {
		f.wantTable(table, own(table))
	}
}

func scansComeInPages(f *fixture) {
	want := numbered("key ", 2000)
	f.put(counts, want)
	for _, limit := range []int{60, 1999, 2000, 5000} {
		pages := 1
		keys, found := f.scan(counts, limit, func() { pages++ })
		if len(keys) != len(want) || !maps.EqualFunc(found, want, same) {
			f.Errorf("pages of %d gave %d rows with %d keys, want each of the table's %d once", limit, len(keys), len(found), len(want))
		}
		if pages*limit < len(want)/4 {
			f.Errorf("%d rows came in %d pages of about %d", len(want), pages, limit)
		}
	}
}

func scanOutlastsFolds(f *fixture) {
	steady := numbered("steady ", 1000)
	page := 0
	f.put(counts, steady)
	keys, found := f.scan(counts, 200, func() {
		// The table grows and shrinks, which splits and joins a tree's pages.
		churn := numbered("churn ", 1500)
		if page < 6 {
			for key := range churn {
				churn[key] = [][]byte{churn[key], nil}[page%2]
			}
			f.put(counts, churn)
		}
		page++
	})
	times := map[string]int{}
	for _, key := range keys {
		times[key]++
	}
	for key, value := range steady {
		if times[key] != 1 || !same(found[key], value) {
			f.Fatalf("key %q came %d times, with %s; want once, with %s", key, times[key], show(found[key]), show(value))
		}
	}
}

func rowsComeInKeyOrder(f *fixture) {
	all := rows{}
	for round := range uint64(3) {
		added := rows{}
		for i := range uint64(20) {
			due := binary.BigEndian.AppendUint64(nil, (3*i+round)*0x9e3779b97f4a7c15)
			added[string(due)] = []byte{}
			added[string(due)+"\x00"] = due
			added[string(due)+"\xff"] = due
		}
		f.put(timers, added)
		maps.Copy(all, added)
	}
	want := slices.Sorted(maps.Keys(all))
	f.put(timers, rows{want[0]: nil, want[1]: nil})
	for _, limit := range []int{1, 7, 1000} {
		if got, _ := f.scan(timers, limit, func() {}); !slices.Equal(got, want[2:]) {
			f.Fatalf("pages of %d gave the timers\n%x, want\n%x", limit, got, want[2:])
		}
	}
	f.put(counts, rows{"a": {}, "b": {}, "ba": {}, "c": {}})
	for from, want := range map[string][2]string{"": {"a", "b"}, "aa": {"b", "ba"}, "b": {"b", "ba"}, "c": {"c", ""}} {
		page, err := f.ledger.Scan(f.Context(), counts, []byte(from), 1)
		f.ok(err)
		var rows state.Rows
		rows.Put([]byte(want[0]), nil)
		if string(page.Rows) != string(rows) || string(page.Next) != want[1] {
			f.Fatalf("a page of one row from %q is %q, with %q next; want %q", from, page.Rows, page.Next, want)
		}
	}
}

// readsSeeWholePieces has each piece write its own number to every key.
func readsSeeWholePieces(f *fixture) {
	keys := [][]byte{[]byte("a"), []byte("b"), []byte("c"), []byte("d")}
	fold := func(number byte) {
		all := rows{}
		for _, key := range keys {
			all[string(key)] = []byte{number}
		}
		f.put(counts, all)
	}
	read := func() error {
		values, cursor, err := f.ledger.Get(f.Context(), counts, keys)
		if slices.ContainsFunc(values, func(v []byte) bool { return !same(v, []byte{byte(cursor.Pieces)}) }) && err == nil {
			return fmt.Errorf("at cursor %+v, Get gave %v", cursor, values)
		}
		if err != nil {
			return err
		}
		page, err := f.ledger.Scan(f.Context(), counts, nil, 100)
		for _, value := range page.Rows.All() {
			if !same(value, []byte{byte(page.Fold.Pieces)}) {
				return fmt.Errorf("at cursor %+v, Scan gave %v", page.Fold, value)
			}
		}
		return err
	}
	fold(1)
	var reader sync.WaitGroup
	defer reader.Wait()
	done := make(chan struct{})
	defer close(done)
	reader.Go(func() {
		for {
			if err := read(); err != nil {
				f.Error(err)
				return
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
	for number := range byte(20) {
		fold(number + 2)
	}
}

func slicesAreNotShared(f *fixture) {
	entry := entryAfter(batch.Commit{})
	catalog := []byte("catalog")
	piece := state.Piece{Through: entry.Commit, Last: true, Changes: changes(counts, rows{"a": []byte("1")})}
	f.ok(f.ledger.Append(f.Context(), f.epoch, batch.Commit{}, entry))
	f.ok(f.ledger.Fold(f.Context(), f.epoch, piece))
	f.ok(f.ledger.Mark(f.Context(), f.epoch, "out", entry.Commit))
	f.ok(f.ledger.Alter(f.Context(), f.epoch, catalog, nil))
	f.ok(f.wantNoChange("clearing what was passed and returned", func() error {
		values, _, err := f.ledger.Get(f.Context(), counts, [][]byte{[]byte("a")})
		f.ok(err)
		page, err := f.ledger.Scan(f.Context(), counts, nil, 10)
		head := f.head()
		for _, slice := range [][]byte{
			entry.Data,
			catalog,
			piece.Changes[0].Rows,
			values[0],
			page.Rows,
			head.Catalog,
			f.entries(1, 1)[0].Data,
		} {
			clear(slice)
		}
		clear(head.Marks)
		return err
	}))
}

var inbox = state.TableID{Kind: state.Events, Name: "in"}

func putNeedsOnlyItsBasis(f *fixture) {
	want := f.head()
	put := func(puts uint64, txid batch.TxID, r rows) error {
		return f.ledger.Put(f.Context(), f.epoch, state.Basis{Inbox: inbox.Name, Puts: puts, TxID: txid}, changes(inbox, r))
	}
	f.ok(put(0, 0, rows{"a": []byte("1"), "b": []byte("2")}))
	f.ok(put(1, 0, rows{"a": nil, "c": {}}))
	for _, err := range []error{put(1, 0, rows{"b": nil}), put(3, 0, rows{"b": nil}), put(2, want.Commit.TxID+1, rows{"b": nil})} {
		if !errors.Is(err, state.ErrDiverged) {
			f.Fatalf("a put on a basis that the store lacks gave %v", err)
		}
	}
	f.reopen()
	f.wantTable(inbox, rows{"b": []byte("2"), "c": {}})
	want.Puts = map[string]uint64{inbox.Name: 2}
	f.wantHead(want)
}
