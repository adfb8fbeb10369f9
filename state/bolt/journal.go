package bolt

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

const (
	journalBucket = "journal"

	// An entry is stored in parts of at most partBytes. Large values would be costly: bbolt rewrites the last few
	// values of a bucket on each append, and needs contiguous free pages for each.
	partBytes = 32<<10 - 64
	// A part's key is the txid, the commit id and the part's number.
	commitBytes = 16
	// After reading unmapBytes or more, the store drops the file's pages from resident memory.
	unmapBytes = 1 << 20
)

func commitKey(c batch.Commit) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, commitBytes+4), uint64(c.TxID)), c.ID)
}

func keyCommit(key []byte) batch.Commit {
	return batch.Commit{TxID: batch.TxID(binary.BigEndian.Uint64(key)), ID: binary.BigEndian.Uint64(key[8:])}
}

func (t *txn) journal() (*bbolt.Bucket, error) {
	b := t.bucket.Bucket([]byte(journalBucket))
	if b == nil {
		return nil, t.store.damaged("a journal is missing")
	}
	b.FillPercent = 1
	return b, nil
}

// checkInJournal returns [state.ErrDiverged] if the journal does not have the commit.
func (t *txn) checkInJournal(c batch.Commit) error {
	journal, err := t.journal()
	if err != nil {
		return err
	}
	prefix := commitKey(c)
	if key, _ := journal.Cursor().Seek(prefix); !bytes.HasPrefix(key, prefix) {
		return state.ErrDiverged
	}
	return nil
}

func (l *ledger) Append(ctx context.Context, epoch batch.Epoch, parent batch.Commit, entry state.Entry) error {
	return l.write(ctx, epoch, func(t *txn) error {
		if err := t.Head.Append(parent, entry.Commit); err != nil {
			return err
		}
		journal, err := t.journal()
		if err != nil {
			return err
		}
		for part, rest := uint32(0), entry.Data; part == 0 || len(rest) > 0; part++ {
			n := min(len(rest), partBytes)
			if err := journal.Put(binary.BigEndian.AppendUint32(commitKey(entry.Commit), part), rest[:n]); err != nil {
				return err
			}
			rest = rest[n:]
		}
		return nil
	})
}

func (l *ledger) Entries(ctx context.Context, from batch.TxID, maxBytes int) (entries []state.Entry, err error) {
	err = l.read(ctx, func(t *txn) error {
		if from <= t.Head.Trimmed || from > t.Head.Commit.TxID {
			return nil
		}
		journal, err := t.journal()
		if err != nil {
			return err
		}
		c := journal.Cursor()
		key, part := c.Seek(commitKey(batch.Commit{TxID: from}))
		size := 0
		for key != nil && size < maxBytes {
			commit := keyCommit(key)
			var parts [][]byte
			for ; key != nil && keyCommit(key) == commit; key, part = c.Next() {
				if len(part) > partBytes {
					return t.store.damaged("a journal entry has an impossible size")
				}
				parts = append(parts, part)
			}
			entries = append(entries, state.Entry{Commit: commit, Data: bytes.Join(parts, nil)})
			size += len(entries[len(entries)-1].Data)
		}
		if size >= unmapBytes {
			unmap(t.bucket.Tx())
		}
		return nil
	})
	return entries, err
}

func (l *ledger) Mark(ctx context.Context, epoch batch.Epoch, sink string, through batch.Commit) error {
	return l.write(ctx, epoch, func(t *txn) error {
		return cmp.Or(t.Head.Mark(sink, through), t.checkInJournal(through))
	})
}

func (l *ledger) Trim(ctx context.Context, epoch batch.Epoch, through batch.Commit) error {
	return l.write(ctx, epoch, func(t *txn) error {
		if err := cmp.Or(t.Head.Trim(through), t.checkInJournal(through), l.checkHolds()); err != nil {
			return err
		}
		journal, err := t.journal()
		if err != nil {
			return err
		}
		// A cursor may skip keys after a deletion, so collect them first.
		var keys [][]byte
		c := journal.Cursor()
		for key, _ := c.First(); key != nil && keyCommit(key).TxID <= through.TxID; key, _ = c.Next() {
			keys = append(keys, key)
		}
		for _, key := range keys {
			if err := journal.Delete(key); err != nil {
				return err
			}
		}
		if len(keys)*partBytes >= unmapBytes {
			unmap(journal.Tx())
		}
		return nil
	})
}
