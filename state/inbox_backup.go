package state

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inboxrow"
)

// inboxCopy tracks how much of an inbox a backup has. An event that arrives during the backup may end up in it,
// waiting or committed, after the page that would hold its id has been copied.
type inboxCopy struct {
	first uint64 // Groups before this one were there when the backup began.
	last  uint64 // The number of the last event that the backup has.
}

func (c *inboxCopy) notePage(rows Rows) {
	for key, value := range rows.All() {
		switch {
		case string(key) == inboxrow.End:
			end, _ := inboxrow.PlaceOf(map[string][]byte{inboxrow.Partition: value})
			c.first = end.Group
		case string(key[:1]) == inboxrow.Events && len(value) >= 8:
			first, events := unpackGroup(value)
			c.last = max(c.last, first-1+uint64(len(events)))
		}
	}
}

func (c *inboxCopy) notePositions(rows Rows) {
	for _, value := range rows.All() {
		done, _ := inboxrow.PlaceOf(map[string][]byte{inboxrow.Partition: value})
		c.last = max(c.last, done.Passed)
	}
}

// unpackGroup splits the row of a group into its number and its list.
func unpackGroup(value []byte) (number uint64, list [][]byte) {
	for _, item := range Rows(value[8:]).All() {
		list = append(list, item)
	}
	return binary.BigEndian.Uint64(value), list
}

// copyLateIDs copies the ids of the events that arrived during the backup and are in it, and no others.
func (b *backup) copyLateIDs(ctx context.Context, name string) error {
	table := TableID{Events, name}
	c := b.inboxes[name]
	writeJSON(b.out, tableFrame, table)
	for from := inboxrow.GroupKey(inboxrow.IDs, c.first); from != nil; {
		page, err := b.ledger.Scan(ctx, table, from, 64)
		if err != nil {
			return err
		}
		from = page.Next
		late := map[string][]byte{}
		for key, value := range page.Rows.All() {
			more, err := b.noteLateIDs(ctx, table, key, value, late)
			if err != nil {
				return err
			}
			if !more {
				from = nil
				break
			}
		}
		var rows Rows
		for _, key := range slices.Sorted(maps.Keys(late)) {
			rows.Put([]byte(key), late[key])
		}
		b.out.frame(rowsFrame, rows)
	}
	return nil
}

// noteLateIDs adds to late the rows for the ids of one group, and reports whether a later group may have any.
func (b *backup) noteLateIDs(ctx context.Context, table TableID, key, group []byte, late map[string][]byte) (more bool, _ error) {
	if string(key[:1]) != inboxrow.IDs {
		return false, nil
	}
	if len(group) < 8 || !Rows(group[8:]).WellFormed(false) {
		return false, batch.Errorf(batch.ErrCorrupt, "the store is damaged: ids of %s are not as they were written", table)
	}
	at, keys := unpackGroup(group)
	for i, id := range keys {
		keys[i] = append([]byte(inboxrow.ID), id...)
	}
	rows, _, err := b.ledger.Get(ctx, table, keys)
	last := b.inboxes[table.Name].last
	for i, row := range rows {
		r, ok := inboxrow.ParseRemembered(row)
		if ok && r.Number <= last {
			late[string(keys[i])] = row
			late[string(key)] = group
		}
		more = more || !ok || r.Number < last || r.At != at
	}
	return more, err
}
