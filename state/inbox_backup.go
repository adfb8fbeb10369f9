package state

import (
	"context"
	"encoding/binary"

	"github.com/tine/tine/internal/inboxrow"
)

// inboxCopy tracks how much of an inbox a backup has. Events arrive while it is copied, and the journal, which is copied
// later, may have committed them. The backup must have an id exactly if it has that event, waiting or committed.
type inboxCopy struct {
	began inboxrow.Place // The end of the log when the copy began.
	end   uint64         // The events of the groups from this one on are not copied.
	done  inboxrow.Place // The end of the committed events.
}

// takePage notes a page of the log, and returns it without the hashes of ids. Those are copied last.
func (c *inboxCopy) takePage(page Page) Page {
	rest := page.Rows
	for len(rest) > 0 {
		key, value, size := rest.First()
		if string(key) >= inboxrow.Hashes {
			return Page{Rows: page.Rows[:len(page.Rows)-len(rest)]}
		}
		if string(key) == inboxrow.End {
			c.began, _ = inboxrow.ParseEnd(value)
			c.end = c.began.Group
		}
		if group, ok := inboxrow.GroupOf(inboxrow.Events, key); ok {
			c.end = max(c.end, group+1)
		}
		rest = rest[size:]
	}
	return page
}

func (c *inboxCopy) notePositions(rows Rows) {
	for _, value := range rows.All() {
		c.done, _ = inboxrow.ParseEnd(value)
	}
}

// finishInbox copies the events that the journal has committed since the log was copied, and then the ids of all.
func (b *backup) finishInbox(ctx context.Context, name string) error {
	table := TableID{Events, name}
	c := b.inboxes[name]
	writeJSON(b.out, tableFrame, table)
	err := b.copyGroups(ctx, table, inboxrow.Events, c.end, func(group uint64, row []byte) bool {
		committed := len(row) >= 8 && binary.BigEndian.Uint64(row) <= c.done.Passed
		if committed {
			c.end = group + 1
		}
		return committed
	})
	if err != nil {
		return err
	}
	c.end = max(c.end, c.done.Group)
	err = b.copyGroups(ctx, table, inboxrow.Hashes, 0, func(group uint64, row []byte) bool {
		if list := inboxrow.HashList(row); group >= c.end && list.WellFormed() && list.First() <= c.done.Passed {
			b.out.err = errChangedDuringBackup // The backup has committed a part of the group, and its events are gone.
		}
		return group < c.end
	})
	if err != nil {
		return err
	}
	// A program of the first release may be running.
	err = b.copyGroups(ctx, table, inboxrow.PlainIDs, c.began.Group, func(group uint64, _ []byte) bool {
		return group < c.end || group == c.done.Group
	})
	if err != nil {
		return err
	}
	return b.copyEnd(ctx, table, c)
}

// copyEnd brings the end and the eras up to the events that were committed during the copy. They may be the first of their era.
func (b *backup) copyEnd(ctx context.Context, table TableID, c *inboxCopy) error {
	if c.done.Passed <= c.began.Passed || c.done.Group < c.began.Group {
		return nil
	}
	stored, _, err := b.ledger.Get(ctx, table, [][]byte{[]byte(inboxrow.End), []byte(inboxrow.ErasKey)})
	if err != nil {
		return err
	}
	if end, _ := inboxrow.ParseEnd(stored[0]); end.Passed < c.done.Passed {
		return nil // The position is that of a seek, or is in another topology's inbox.
	}
	end := c.done
	end.Era = 0
	var rows Rows
	rows.Put([]byte(inboxrow.End), end.Encode())
	if stored[1] != nil {
		rows.Put([]byte(inboxrow.ErasKey), stored[1])
	}
	b.out.frame(rowsFrame, rows)
	return b.out.err
}

// copyGroups copies the rows of one kind from a group on, for as long as they are wanted.
func (b *backup) copyGroups(ctx context.Context, table TableID, kind string, first uint64, wanted func(uint64, []byte) bool) error {
	for from := inboxrow.GroupKey(kind, first); from != nil && b.out.err == nil; {
		page, err := b.ledger.Scan(ctx, table, from, scanRows)
		if err != nil {
			return err
		}
		from = page.Next
		var rows Rows
		for key, value := range page.Rows.All() {
			if group, ok := inboxrow.GroupOf(kind, key); !ok || !wanted(group, value) {
				from = nil
				break
			}
			rows.Put(key, value)
		}
		b.out.frame(rowsFrame, rows)
	}
	return b.out.err
}
