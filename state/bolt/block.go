package bolt

import (
	"bytes"
	"hash/crc32"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// level is a bucket of blocks.
//
// bbolt's cost grows with the number of keys, so each bbolt value holds a block of consecutive rows. A block's
// bbolt key is upTo, and it has the rows with after < key <= upTo. It also stores after, which is the previous
// block's key. So the blocks form a chain, and a missing block shows up as damage rather than as absent rows.
type level struct {
	bucket *bbolt.Bucket
	id     state.TableID
	store  *Store
}

type block struct {
	after, upTo []byte
	rows        state.Rows
}

const (
	// blockBytes is small enough to search row by row, and for several blocks to share a page.
	blockBytes = 960
	// Neighbouring blocks that all change are written as one run, of up to runBytes. One of several pages is cut into
	// blocks that fill a page each, which is far less work for bbolt.
	runBytes, leastLongRun = 256 << 10, 32 << 10
	// pageOverhead is what a block's pages have beside its rows and its two keys.
	pageSize, pageOverhead = 4096, 64
	// Large rows get blocks of up to mostPages, for about leastRows in each, since bbolt makes a system call for every two blocks.
	leastRows, mostPages = 32, 4
)

// rowKey prefixes the user's key with a zero byte and the shard. The shard keeps each piece of a fold within a few
// pages. The zero leaves room for lastBlock, which sorts after every row.
func rowKey(dst []byte, shard batch.Shard, key []byte) []byte {
	return append(append(dst[:0], 0, byte(shard)), key...)
}

const rowKeyPrefix = 2

var lastBlock = []byte{1}

// seek returns the block where a key belongs.
func (t *level) seek(c *bbolt.Cursor, key []byte) (block, error) {
	b, err := t.decode(c.Seek(key))
	if err == nil && (bytes.Compare(key, b.after) <= 0 || bytes.Compare(key, b.upTo) > 0) {
		err = t.damaged()
	}
	return b, err
}

// next returns the block after before, which must not be the last block.
func (t *level) next(c *bbolt.Cursor, before block) (block, error) {
	return t.seek(c, append(slices.Clip(before.upTo), 0))
}

func (t *level) decode(key, stored []byte) (block, error) {
	value, ok := verifyChecksum(key, stored)
	if !ok || len(value) == 0 {
		return block{}, t.damaged()
	}
	after, _, size := state.Rows(value).First()
	return block{after: after, upTo: key, rows: value[size:]}, nil
}

func (t *level) damaged() error {
	return t.store.damaged("some rows of " + t.id.String() + " are missing or fail their checksum")
}

func (t *level) put(b block) error {
	value := state.Rows(t.store.scratch.value(len(b.after) + len(b.rows) + 4 + crc32.Size))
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

// walk visits the blocks from that of a key on, for as long as visit returns true.
func (t *level) walk(from []byte, visit func(block) bool) error {
	c := t.bucket.Cursor()
	b, err := t.seek(c, from)
	for err == nil && visit(b) && !b.isLast() {
		b, err = t.next(c, b)
	}
	return err
}

func (b block) isLast() bool { return bytes.Equal(b.upTo, lastBlock) }

// covers reports whether the first of some changes belongs in the block.
func (b block) covers(changes state.Rows) bool {
	if len(changes) == 0 {
		return false
	}
	first, _, _ := changes.First()
	return bytes.Compare(first, b.upTo) <= 0
}

// apply merges sorted changes into the blocks. It returns by how many bytes the rows have grown.
func (t *level) apply(changes state.Rows) (grown int64, err error) {
	t.bucket.FillPercent = 0.9
	if err := t.writeApart(changes); err != nil {
		return 0, err
	}
	c := t.bucket.Cursor()
	var b block
	run := block{rows: t.store.scratch.run}
	defer func() { t.store.scratch.run = run.rows }()
	for len(changes) > 0 {
		if !b.covers(changes) {
			first, _, _ := changes.First()
			if b, err = t.seek(c, first); err != nil {
				return 0, err
			}
		}
		run.after, run.upTo = b.after, b.upTo
		run.rows, changes = t.merge(run.rows[:0], b, changes)
		if bytes.Equal(run.rows, b.rows) { // As after the deletion of absent keys.
			continue
		}
		for grown -= int64(len(b.rows)); !run.isLast(); grown -= int64(len(b.rows)) {
			var joins bool
			if b, joins, err = t.following(c, run, changes); err != nil {
				return 0, err
			}
			if !joins {
				break
			}
			if err := t.bucket.Delete(run.upTo); err != nil {
				return 0, err
			}
			run.upTo = b.upTo
			run.rows, changes = t.merge(run.rows, b, changes)
		}
		grown += int64(len(run.rows))
		if err := t.split(run); err != nil {
			return 0, err
		}
	}
	return grown, nil
}

// following returns a later block, and whether it is to join a run. The next one does if it changes too, or if
// deletions have left the run nearly empty.
func (t *level) following(c *bbolt.Cursor, run block, changes state.Rows) (b block, joins bool, err error) {
	switch {
	case len(run.rows) < blockBytes/8:
		b, err = t.next(c, run)
		return b, len(run.rows) == 0 || len(run.rows)+len(b.rows) <= blockBytes || b.covers(changes), err
	case len(changes) > 0:
		first, _, _ := changes.First()
		b, err = t.seek(c, first)
		return b, len(run.rows) < runBytes && bytes.Equal(b.after, run.upTo), err
	}
	return block{}, false, nil
}

// merge appends b's rows to into, applying the changes that fall within b. It returns the remaining changes too.
func (t *level) merge(into state.Rows, b block, changes state.Rows) (merged, rest state.Rows) {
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
		if t.keepsApart(value) {
			into.Delete(key)
		} else if value != nil {
			into = append(into, changes[:size]...)
		}
		changes = changes[size:]
	}
	return append(into, b.rows...), changes
}

// split stores a block as several of about equal size. A row larger than that gets a block of its own.
func (t *level) split(b block) error {
	parts := len(b.rows)/blockBytes + 1
	target := len(b.rows)/parts + blockBytes/16
	if len(b.rows) >= leastLongRun {
		key, _, _ := b.rows.First()
		target = max(target, pagesFor(b.rows)*pageSize-pageOverhead-2*len(key))
	}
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

// pagesFor returns the size of the blocks of a long run, going by its first rows.
func pagesFor(run state.Rows) int {
	size := 0
	for range leastRows {
		if size < len(run) {
			_, _, next := run[size:].First()
			size += next
		}
	}
	return min(max(1, size/pageSize), mostPages)
}

// get finds the values of keys, in the given order of those, which is that of their bytes. So it reads no block twice.
// It passes over a key that has a value already.
func (t *level) get(keys [][]byte, order []uint64, values [][]byte) (err error) {
	var b block
	c := t.bucket.Cursor()
	for _, i := range order {
		if values[i] != nil {
			continue
		}
		if bytes.Compare(keys[i], b.upTo) > 0 {
			if b, err = t.seek(c, keys[i]); err != nil {
				return err
			}
		}
		b.rows = rowsFrom(b.rows, keys[i])
		if len(b.rows) > 0 {
			if key, value, _ := b.rows.First(); bytes.Equal(key, keys[i]) {
				if value, err = t.valueOf(key, value); err != nil {
					return err
				}
				values[i] = bytes.Clone(value)
			}
		}
	}
	return nil
}
