package cache

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// cell is a key's value as of a txid, and whatever follows it in its buffer:
//
//	flags  1 byte: the two below, and the number of spare bytes
//	txid   7 bytes
//	link   4 bytes: where that txid has kept the cell that it replaced, or 0 if there was none
//	row    then the spare bytes, for a value that grows
type cell []byte

const (
	cellHeader = 12

	dead     = 1 << 7 // Another cell has replaced it, or a compaction is dropping it.
	listed   = 1 << 6 // It is in versions.recent.
	maxSpare = listed - 1
)

// appendCell adds a cell, whose spare bytes the caller must add.
func appendCell(to []byte, flags byte, txid batch.TxID, link uint32, row state.Rows) []byte {
	to = binary.LittleEndian.AppendUint64(to, uint64(txid)<<8|uint64(flags))
	return append(binary.LittleEndian.AppendUint32(to, link), row...)
}

func (c cell) txid() batch.TxID { return batch.TxID(binary.LittleEndian.Uint64(c) >> 8) }

func (c cell) link() uint32 { return binary.LittleEndian.Uint32(c[8:]) }

func (c cell) spare() int { return int(c[0] & maxSpare) }

func (c cell) row() (key, value []byte, size int) { return state.Rows(c[cellHeader:]).First() }

// cells is a hash table of cells in one buffer. Nothing in it is a pointer, so the
// garbage collector does not look at it, and its size is known to the byte.
type cells struct {
	seed   maphash.Seed
	slots  []uint64 // A key's hash in the high half, and its cell's offset in the low.
	buffer []byte   // Starts with a spare byte, so that offset 0 can mean none.
	keys   int
	warmed uint64 // Only keeps the compiler from dropping the loads of warm.
}

func newCells(seed maphash.Seed, keys, bytes int) cells {
	slots := 8
	for 3*slots < 4*keys {
		slots *= 2
	}
	return cells{seed: seed, slots: make([]uint64, slots), buffer: make([]byte, 1, 1+bytes)}
}

func (t *cells) hash(key []byte) uint64 { return maphash.Bytes(t.seed, key) >> 32 }

// warm prefetches the memory that lookups of some hashes will read. These loads do not depend on each other, so
// the processor waits for many at once.
func (t *cells) warm(hashes []uint64) {
	var sum uint64
	slots := t.slots
	buffer := t.buffer
	mask := uint64(len(t.slots) - 1)
	for _, hash := range hashes {
		sum += slots[hash&mask]
	}
	for _, hash := range hashes {
		slot := slots[hash&mask]
		if next := slots[(hash+1)&mask]; next>>32 == hash {
			slot = next
		}
		at := int(uint32(slot))
		sum += uint64(buffer[at] + buffer[min(at+2*cellHeader, len(buffer)-1)])
	}
	t.warmed = sum
}

// warmAll is warm for a walk over large cells, in which each would wait for the size of the one before.
func (t *cells) warmAll() {
	if len(t.buffer) < 128*t.keys {
		return
	}
	var sum uint64
	for _, slot := range t.slots {
		sum += uint64(t.buffer[uint32(slot)])
	}
	t.warmed = sum
}

// find returns the slot of a key with its value, or else the empty slot where it belongs.
func (t *cells) find(key []byte, hash uint64) (slot *uint64, value []byte) {
	mask := uint64(len(t.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		slot = &t.slots[i]
		if *slot == 0 {
			return slot, nil
		}
		if *slot>>32 == hash {
			if have, value, _ := t.at(*slot).row(); string(have) == string(key) {
				return slot, value
			}
		}
	}
}

func (t *cells) at(slot uint64) cell { return t.buffer[uint32(slot):] }

// all yields each cell that is not dead, cut to its own length, oldest first.
func (t *cells) all(yield func(at int, c cell) bool) {
	for at := 1; at < len(t.buffer); {
		c := cell(t.buffer[at:])
		_, _, size := c.row()
		size += cellHeader + c.spare()
		if c[0]&dead == 0 && !yield(at, c[:size]) {
			return
		}
		at += size
	}
}

// reserve makes sure of a slot for one more key.
func (t *cells) reserve() {
	if 4*(t.keys+1) > 3*len(t.slots) {
		t.growIndex()
	}
}

func (t *cells) growIndex() {
	old := t.slots
	t.slots = make([]uint64, 2*len(old))
	for _, slot := range old {
		if slot != 0 {
			t.index(slot)
		}
	}
}

// index adds the slot of a key that has none.
func (t *cells) index(slot uint64) {
	mask := uint64(len(t.slots) - 1)
	i := slot >> 32 & mask
	for t.slots[i] != 0 {
		i = (i + 1) & mask
	}
	t.slots[i] = slot
}

// repack returns the cells that are not dead, in a new table with room for the given keys and bytes. The old table
// is unusable afterwards.
func (t *cells) repack(keys, bytes int) cells {
	next := newCells(t.seed, keys, bytes)
	for _, c := range t.all { // Each old cell gets its new offset in place of its link.
		to := len(next.buffer)
		next.buffer = append(next.buffer, c...)
		binary.LittleEndian.PutUint32(c[8:], uint32(to))
	}
	for _, slot := range t.slots {
		if c := t.at(slot); slot != 0 && c[0]&dead == 0 {
			next.index(slot>>32<<32 | uint64(c.link()))
			next.keys++
		}
	}
	return next
}
