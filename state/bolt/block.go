package bolt

import (
	"bytes"
	"hash/crc32"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// table is a bucket of blocks.
//
// bbolt's cost grows with the number of keys, so each bbolt value holds a block of consecutive rows. A block's
// bbolt key is upTo, and it has the rows with after < key <= upTo. It also stores after, which is the previous
// block's key. So the blocks form a chain, and a missing block shows up as damage rather than as absent rows.
type table struct {
	bucket *bbolt.Bucket
	id     state.TableID
	store  *Store
}

type block struct {
	after, upTo []byte
	rows        state.Rows
}

// blockBytes is small enough to search row by row.
const blockBytes = 960

// rowKey prefixes the user's key with a zero byte and the shard. The shard keeps each piece of a fold within a few
// pages. The zero leaves room for lastBlock, which sorts after every row.
func rowKey(dst []byte, shard batch.Shard, key []byte) []byte {
	return append(append(dst[:0], 0, byte(shard)), key...)
}

const rowKeyPrefix = 2

var lastBlock = []byte{1}

// seek returns the block where a key belongs.
func (t *table) seek(c *bbolt.Cursor, key []byte) (block, error) {
	b, err := t.decode(c.Seek(key))
	if err == nil && (bytes.Compare(key, b.after) <= 0 || bytes.Compare(key, b.upTo) > 0) {
		err = t.damaged()
	}
	return b, err
}

// next returns the block after before, which must not be the last block.
func (t *table) next(c *bbolt.Cursor, before block) (block, error) {
	return t.seek(c, append(slices.Clip(before.upTo), 0))
}

func (t *table) decode(key, stored []byte) (block, error) {
	value, ok := verifyChecksum(key, stored)
	if !ok || len(value) == 0 {
		return block{}, t.damaged()
	}
	after, _, size := state.Rows(value).First()
	return block{after: after, upTo: key, rows: value[size:]}, nil
}

func (t *table) damaged() error {
	return t.store.damaged("some rows of " + t.id.String() + " are missing or fail their checksum")
}

func (t *table) put(b block) error {
	value := make(state.Rows, 0, len(b.after)+len(b.rows)+4+crc32.Size)
	value.Delete(b.after)
	value = append(value, b.rows...)
	return t.bucket.Put(b.upTo, appendChecksum(b.upTo, value))
}

// rowsFrom returns the rows at and after a key.
func rowsFrom(rows state.Rows, key []byte) state.Rows {
	for len(rows) > 0 {
		have, _, size := rows.First()
		if bytes.Compare(have, key) >= 0 {
			break
		}
		rows = rows[size:]
	}
	return rows
}

// apply merges sorted changes into the blocks.
func (t *table) apply(changes state.Rows) error {
	t.bucket.FillPercent = 0.9
	merged := make(state.Rows, 0, len(changes)+2*blockBytes)
	for c := t.bucket.Cursor(); len(changes) > 0; {
		first, _, _ := changes.First()
		b, err := t.seek(c, first)
		if err != nil {
			return err
		}
		merged, changes = merge(merged[:0], b, changes)
		// Merge a block that deletions have left nearly empty into the next one.
		for len(merged) < blockBytes/8 && !bytes.Equal(b.upTo, lastBlock) {
			next, err := t.next(c, b)
			if err != nil {
				return err
			}
			if len(merged) > 0 && len(merged)+len(next.rows) > blockBytes {
				break
			}
			if err := t.bucket.Delete(b.upTo); err != nil {
				return err
			}
			b.upTo = next.upTo
			merged, changes = merge(merged, next, changes)
		}
		if err := t.split(block{after: b.after, upTo: b.upTo, rows: merged}); err != nil {
			return err
		}
	}
	return nil
}

// merge appends b's rows to into, applying the changes that fall within b. It returns the remaining changes too.
func merge(into state.Rows, b block, changes state.Rows) (merged, rest state.Rows) {
	for len(changes) > 0 {
		key, value, size := changes.First()
		if bytes.Compare(key, b.upTo) > 0 {
			break
		}
		later := rowsFrom(b.rows, key)
		into = append(into, b.rows[:len(b.rows)-len(later)]...)
		b.rows = later
		if len(later) > 0 {
			if old, _, size := later.First(); bytes.Equal(old, key) {
				b.rows = later[size:]
			}
		}
		if value != nil {
			into = append(into, changes[:size]...)
		}
		changes = changes[size:]
	}
	return append(into, b.rows...), changes
}

// split stores a block as several of about equal size. A row larger than that gets a block of its own.
func (t *table) split(b block) error {
	parts := len(b.rows)/blockBytes + 1
	target := len(b.rows)/parts + blockBytes/16
	for {
		end := 0
		var last []byte
		for end < len(b.rows) {
			key, _, size := b.rows[end:].First()
			if end > 0 && end+size > target {
				break
			}
			end, last = end+size, key
		}
		if end == len(b.rows) {
			return t.put(b)
		}
		if err := t.put(block{after: b.after, upTo: last, rows: b.rows[:end]}); err != nil {
			return err
		}
		b.after = last
		b.rows = b.rows[end:]
	}
}
