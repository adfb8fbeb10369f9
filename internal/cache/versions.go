package cache

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// versions holds the recent values of one shard's keys, encoded.
//
// Each key has one cell, which a write changes in place. The old cell is first copied
// to the undo log of the write's txid, so a reader at an earlier txid follows links from
// log to log. A log is dropped whole once no reader is before its txid. So rewriting keys
// leaves no garbage, but what is read from a cell must be copied under the shard's lock.
//
// If a key has a cell, its value at every txid that can still be read is here. So a fold can overwrite the store's
// rows without waiting for readers.
type versions struct {
	cells
	filter     filter   // Has the keys that are evicted.
	recent     []uint32 // The offset of each cell that waits for a fold, and of some others.
	past       []undo   // By txid.
	pastBytes  int
	lastUndone int        // The size of the last undo log that was not empty.
	garbage    int        // About the bytes of the cells that are dead, or are deletions.
	floor      batch.TxID // No earlier txid can be read.
	packing    int        // Counts the times that the cells have moved.
}

// undo has the cells that a txid has replaced, without their spare bytes.
type undo struct {
	txid batch.TxID
	log  []byte // Starts with a spare byte.
}

const (
	undoBytes = 32 // What an undo costs beside its log.
	// Offsets have 32 bits, and one more value must fit.
	mostShardBytes = math.MaxInt32 - 1<<28
)

var errShardTooLarge = batch.Errorf(batch.ErrTooLarge,
	"one shard has nearly 2 GiB of values in memory: lower the batch size or the cache budget")

func newVersions() versions { return versions{cells: newCells(maphash.MakeSeed(), 0, 0)} }

func (v *versions) size() int {
	return 8*len(v.slots) + 8*len(v.filter.words) + cap(v.buffer) + 4*cap(v.recent) + v.pastBytes
}

// get returns a key's value as of a txid, and the offset of its cell, or 0.
func (v *versions) get(key []byte, hash uint64, txid batch.TxID) (value []byte, at uint32) {
	slot, value := v.find(key, hash)
	if c := v.at(*slot); *slot != 0 && c.txid() > txid {
		value = v.valueAt(c, txid)
	}
	return value, uint32(*slot)
}

// cellAt follows the links from a key's cell to the one that it had as of a txid, which is not below the floor, or nil.
func (v *versions) cellAt(c cell, txid batch.TxID) cell {
	for c.txid() > txid {
		if c.link() == 0 {
			return nil
		}
		i, _ := slices.BinarySearchFunc(v.past, c.txid(), func(u undo, txid batch.TxID) int { return cmp.Compare(u.txid, txid) })
		c = v.past[i].log[c.link():]
	}
	return c
}

func (v *versions) valueAt(c cell, txid batch.TxID) (value []byte) {
	if c = v.cellAt(c, txid); c != nil {
		_, value, _ = c.row()
	}
	return value
}

// changed visits each key that was written after a txid, with its cell.
// No caller will ask for writes up to clean again.
func (v *versions) changed(after, clean batch.TxID, visit func(key []byte, c cell)) {
	v.recent = slices.DeleteFunc(v.recent, func(at uint32) bool {
		c := cell(v.buffer[at:])
		if c[0]&dead == 0 && c.txid() > after {
			key, _, _ := c.row()
			visit(key, c)
		}
		if c[0]&dead != 0 || c.txid() <= clean {
			c[0] &^= listed
		}
		return c[0]&listed == 0
	})
}

// asOf returns a copy with only those values of a txid that keep accepts, all of which count as clean.
func (v *versions) asOf(txid batch.TxID, keep func(value []byte) bool) versions {
	next := versions{cells: newCells(v.seed, v.keys, len(v.buffer))}
	var row state.Rows
	for _, c := range v.all {
		if value := v.valueAt(c, txid); value != nil && keep(value) {
			key, _, _ := c.row()
			row = row[:0]
			row.Put(key, value)
			next.index(v.hash(key)<<32 | next.add(0, 0, 0, row))
			next.keys++
		}
	}
	return next
}

// begin drops the logs that only readers before floor could need, and opens the undo log for txid, which is about
// to write the given bytes of rows.
func (v *versions) begin(txid, floor batch.TxID, bytes int) {
	spare := v.forget(floor)
	if n := len(v.past); n > 0 && v.past[n-1].txid == txid {
		return
	}
	// A cell's header is about as large as a small row. New keys replace none, so the last log is a guide too.
	want := min(2*bytes, len(v.buffer), v.lastUndone+v.lastUndone/4+64)
	if cap(spare) <= want/2 || cap(spare) > 4*want+64 {
		spare = make([]byte, 0, 1+want)
	}
	v.past = append(v.past, undo{txid, spare[:1]})
	v.pastBytes += cap(spare) + undoBytes
}

// forget drops the logs up to a floor, and returns the last of them for reuse.
func (v *versions) forget(floor batch.TxID) (log []byte) {
	v.floor = max(v.floor, floor)
	for len(v.past) > 0 && v.past[0].txid <= floor {
		log = v.past[0].log
		v.past[0] = undo{}
		v.past = v.past[1:]
		v.pastBytes -= cap(log) + undoBytes
	}
	return log
}

// undoing returns the log of the txid that has begun.
func (v *versions) undoing() *undo { return &v.past[len(v.past)-1] }

// save keeps a cell that is about to be replaced, and returns the link to it.
func (v *versions) save(old cell) uint32 {
	u := v.undoing()
	if old.txid() == u.txid {
		return old.link()
	}
	link := len(u.log)
	had := cap(u.log)
	u.log = append(u.log, old...)
	v.pastBytes += cap(u.log) - had
	v.lastUndone = len(u.log)
	return uint32(link)
}

// overwrite puts a row in the cell at an offset, if there is one and it fits.
func (v *versions) overwrite(at uint32, row state.Rows) (done bool) {
	c := cell(v.buffer[at:])
	if at == 0 || c[0]&dead != 0 {
		return false
	}
	_, _, size := c.row()
	spare := size + c.spare() - len(row)
	if spare < 0 || spare > maxSpare {
		return false
	}
	if c[0]&listed == 0 {
		v.recent = append(v.recent, at)
	}
	appendCell(c[:0], listed|byte(spare), v.undoing().txid, v.save(c[:cellHeader+size]), row)
	return true
}

// put stores a row as the newest value of its key. before is the value that it replaces, or nil. If the row needs
// a new cell and the buffer has no room, put does nothing and returns false.
func (v *versions) put(key []byte, row state.Rows, before []byte) (done bool) {
	v.reserve()
	hash := v.hash(key)
	link := uint32(0)
	slot, _ := v.find(key, hash)
	old := v.at(*slot)
	switch {
	case v.overwrite(uint32(*slot), row):
		return true
	case len(v.buffer)+cellSize(row) > cap(v.buffer):
		return false
	case *slot != 0:
		_, _, size := old.row()
		link = v.save(old[:cellHeader+size])
		old[0] |= dead
		v.garbage += cellHeader + size + old.spare()
	case before != nil:
		var room [64]byte
		first := state.Rows(room[:cellHeader]) // As of txid 0.
		first.Put(key, before)
		link = v.save(cell(first))
		fallthrough
	default:
		v.keys++
	}
	*slot = hash<<32 | v.add(listed, v.undoing().txid, link, row)
	v.recent = append(v.recent, uint32(*slot))
	return true
}

// cellSize leaves room for a number to gain a few digits.
func cellSize(row state.Rows) int { return cellHeader + len(row) + min(2+len(row)/16, maxSpare/2) }

// add appends a cell, and returns its offset.
func (v *versions) add(flags byte, txid batch.TxID, link uint32, row state.Rows) uint64 {
	at := len(v.buffer)
	spare := cellSize(row) - cellHeader - len(row)
	v.buffer = append(appendCell(v.buffer, flags|byte(spare), txid, link, row), make([]byte, spare)...)
	return uint64(at)
}

// grow makes room for more bytes, and reports whether it did. It declines if there is enough garbage to compact
// instead.
func (v *versions) grow(more int) bool {
	if v.garbage > len(v.buffer)/8 {
		return false
	}
	v.buffer = append(make([]byte, 0, len(v.buffer)+max(more, len(v.buffer)/2)), v.buffer...)
	return true
}

// compact moves the cells to a new buffer. If more is positive, that has room for more bytes, or for 1/slack of
// its size if that is larger. It evicts about evict bytes of clean values, oldest first, and reports whether it
// evicted any.
func (v *versions) compact(clean batch.TxID, evict, more, slack int) (evicted bool) {
	keys, bytes, unfolded, deleted := 0, 0, 0, 0
	v.warmAll()
	for _, c := range v.all {
		switch key, value, _ := c.row(); {
		case c.txid() > clean:
			keys++
			bytes += len(c)
			unfolded++
			if value == nil {
				deleted += len(c)
			}
		case value == nil: // The table lacks the key too.
			c[0] |= dead
		case evict > 0:
			c[0] |= dead
			evict -= len(c)
			evicted = true
			if len(v.filter.words) > 0 {
				v.filter.add(v.hash(key))
			}
		default:
			c[0] &^= listed
			keys++
			bytes += len(c)
		}
	}
	if more > 0 {
		more = max(more, (bytes+more)/slack)
	}
	v.packing++
	v.garbage = deleted
	v.cells = v.repack(keys, bytes+more)
	v.recent = make([]uint32, 0, unfolded)
	for at, c := range v.all {
		if c[0]&listed != 0 {
			v.recent = append(v.recent, uint32(at))
		}
	}
	return evicted
}
