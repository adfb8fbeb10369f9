package inbox

import (
	"context"

	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

// hashPlainIDs replaces the ids that format 1 has left with their hashes. Each write replaces those of whole groups,
// so it can stop anywhere.
func (in *Inbox) hashPlainIDs(ctx context.Context) error {
	for _, kind := range []string{inboxrow.PlainIDs, inboxrow.PlainID} { // The second finds only ids that no group lists.
		for from := []byte(kind); from != nil; {
			page, err := in.ledger.Scan(ctx, in.table, from, groupsAtOnce)
			if err != nil {
				return err
			}
			from = page.Next
			rows := map[string][]byte{}
			for key, value := range page.Rows.All() {
				if key[0] != kind[0] {
					from = nil
					break
				}
				if len(rows) >= scanRows/2 {
					from = key
					break
				}
				rows[string(key)] = nil
				if group, ok := inboxrow.GroupOf(inboxrow.PlainIDs, key); ok {
					if err := in.hashGroup(ctx, group, value, rows); err != nil {
						return err
					}
				}
			}
			if len(rows) == 0 {
				continue
			}
			if err := in.put(ctx, state.ChangesOf(in.table, rows)); err != nil {
				return err
			}
		}
	}
	return nil
}

// hashGroup adds to rows the hashes of one group, and the deletions of its ids.
func (in *Inbox) hashGroup(ctx context.Context, group uint64, plain []byte, rows map[string][]byte) error {
	at, ids, ok := unpack(plain)
	if !ok {
		return in.damaged()
	}
	keys := make([][]byte, len(ids))
	for i, id := range ids {
		keys[i] = append([]byte(inboxrow.PlainID), id...)
	}
	stored, _, err := in.ledger.Get(ctx, in.table, keys)
	if err != nil {
		return err
	}
	// A backup may have a group without the rows of its ids. A later number then makes a good receipt too.
	first := max(in.written.Passed+1, uint64(len(ids))) - uint64(len(ids))
	digests := make([]uint64, len(ids))
	for i, row := range stored {
		if r, ok := inboxrow.ParseRemembered(row); ok && r.At == at { // Otherwise a later group has the id again.
			first = r.Number - uint64(i)
			digests[i] = r.Digest
			rows[string(keys[i])] = nil
		}
	}
	hashes := inboxrow.NewHashList(at, first)
	for i, id := range ids {
		if first+uint64(i) <= in.written.Passed { // A backup may have only the first events of its last group.
			hashes.Add(inboxrow.HashOf(string(id)), digests[i])
		}
	}
	rows[string(inboxrow.GroupKey(inboxrow.Hashes, group))] = hashes
	return nil
}
