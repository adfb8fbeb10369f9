package state

import (
	"encoding/binary"
	"hash/maphash"
	"math"

	"github.com/tine/tine/batch"
)

// versions holds the recent values of one shard's keys, encoded.
//
// It is a log in one buffer, with a hash index of each key's newest record. A
// write appends a record that points to the one it replaces, so a reader at an
// older txid follows the chain. A full log is copied to a new one, without what
// no reader needs. A row is never changed once written, so values can be used
// after the shard's lock is released. Nothing here is a pointer, so the garbage
// collector does not look at it, and its size is known to the byte.
//
// A key that is in the log at all has its value there for every txid that can be
// read. So a fold can overwrite the store's rows without a thought for readers.
//
// A record is: flags (1 byte), txid (7), offset of the replaced record (4), row.
type versions struct {
	seed   maphash.Seed
	slots  []uint64 // A key's hash in the high half, and its record's offset in the low.
	log    []byte   // Starts with a spare byte, so that offset 0 can mean none.
	keys   int
	recent int    // No record before this offset waits for a fold.
	warmed uint64 // Only keeps the compiler from dropping the loads of warm.
}

const (
	recordHeader = 12

	replaced = 1 << 0 // The key has a newer record.
	kept     = 1 << 1 // A compaction is taking it along.
)

func newVersions(seed maphash.Seed, keys, bytes int) versions {
	slots := 8
	for 3*slots < 4*keys {
		slots *= 2
	}
	return versions{seed: seed, slots: make([]uint64, slots), log: make([]byte, 1, 1+bytes), recent: 1}
}

func (v *versions) size() int { return 8*len(v.slots) + cap(v.log) }

func (v *versions) txid(at int) batch.TxID {
	return batch.TxID(binary.LittleEndian.Uint64(v.log[at:]) >> 8)
}

func (v *versions) previous(at int) int { return int(binary.LittleEndian.Uint32(v.log[at+8:])) }

func (v *versions) row(at int) (key, value []byte, size int) {
	return Rows(v.log[at+recordHeader:]).First()
}

func (v *versions) hash(key []byte) uint64 { return maphash.Bytes(v.seed, key) >> 32 }

// warm touches the memory that finding some hashes will read. These loads do not
// depend on each other, so the processor waits for many at once.
func (v *versions) warm(hashes []uint64) {
	var sum uint64
	mask := uint64(len(v.slots) - 1)
	for _, hash := range hashes {
		sum += v.slots[hash&mask]
	}
	for _, hash := range hashes {
		slot := v.slots[hash&mask]
		if next := v.slots[(hash+1)&mask]; next>>32 == hash {
			slot = next
		}
		at := int(uint32(slot))
		sum += uint64(v.log[at] + v.log[min(at+2*recordHeader, len(v.log)-1)])
	}
	v.warmed = sum
}

// find returns the slot of a key, or the empty slot where it belongs.
func (v *versions) find(key []byte, hash uint64) *uint64 {
	mask := uint64(len(v.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		slot := &v.slots[i]
		if *slot == 0 {
			return slot
		}
		if *slot>>32 == hash {
			if have, _, _ := v.row(int(uint32(*slot))); string(have) == string(key) {
				return slot
			}
		}
	}
}

// get returns a key's value as of a txid, and whether the key is in the log.
func (v *versions) get(key []byte, hash uint64, txid batch.TxID) (value []byte, known bool) {
	at := int(uint32(*v.find(key, hash)))
	return v.valueAt(at, txid), at != 0
}

// valueAt follows the chain from a key's newest record to its value as of a txid.
func (v *versions) valueAt(at int, txid batch.TxID) []byte {
	for ; at != 0; at = v.previous(at) {
		if v.txid(at) <= txid {
			_, value, _ := v.row(at)
			return value
		}
	}
	return nil
}

// changed visits each key that was written after a txid, with its newest record.
// No caller will ask for writes up to clean again.
func (v *versions) changed(after, clean batch.TxID, visit func(key []byte, at int)) {
	for at := v.recent; at < len(v.log); {
		key, _, size := v.row(at)
		next := at + recordHeader + size
		if at == v.recent && v.txid(at) <= clean {
			v.recent = next
		}
		if v.txid(at) > after && v.log[at]&replaced == 0 {
			visit(key, at)
		}
		at = next
	}
}

// asOf returns a log with one record for each key that has a value at a txid.
func (v *versions) asOf(txid batch.TxID) versions {
	var rows Rows
	for at := 1; at < len(v.log); {
		key, _, size := v.row(at)
		if v.log[at]&replaced == 0 {
			if value := v.valueAt(at, txid); value != nil {
				rows.Put(key, value)
			}
		}
		at += recordHeader + size
	}
	next := newVersions(v.seed, v.keys, len(rows)+v.keys*recordHeader)
	for len(rows) > 0 {
		key, _, size := rows.First()
		next.put(0, key, rows[:size], nil)
		rows = rows[size:]
	}
	return next
}

// put makes a row its key's newest. before is the value that it replaces, or nil.
func (v *versions) put(txid batch.TxID, key []byte, row Rows, before []byte) {
	if 4*(v.keys+1) > 3*len(v.slots) {
		v.growIndex()
	}
	hash := v.hash(key)
	slot := v.find(key, hash)
	previous := uint32(*slot)
	if previous == 0 {
		v.keys++
	}
	if previous == 0 && before != nil {
		previous, v.log = uint32(len(v.log)), append(v.log, make([]byte, recordHeader)...) // As of txid 0.
		(*Rows)(&v.log).Put(key, before)
	}
	if previous != 0 {
		v.log[previous] |= replaced
	}
	*slot = hash<<32 | uint64(len(v.log))
	v.log = binary.LittleEndian.AppendUint64(v.log, uint64(txid)<<8)
	v.log = binary.LittleEndian.AppendUint32(v.log, previous)
	v.log = append(v.log, row...)
}

func (v *versions) growIndex() {
	old := v.slots
	v.slots = make([]uint64, 2*len(old))
	for _, slot := range old {
		if slot != 0 {
			v.index(slot)
		}
	}
}

// index adds the slot of a key that has none.
func (v *versions) index(slot uint64) {
	mask := uint64(len(v.slots) - 1)
	i := slot >> 32 & mask
	for v.slots[i] != 0 {
		i = (i + 1) & mask
	}
	v.slots[i] = slot
}

// sweep says what a compaction may leave out.
type sweep struct {
	floor batch.TxID // No reader is at a txid before this.
	clean batch.TxID // The tables hold all up to this, which is at most floor.
	evict int        // How many bytes of clean values to drop, oldest first.
	roomy bool       // The budget allows a larger log, which is compacted less often.
}

// compact moves to a new log with what must be kept and room for more bytes, and
// reports whether it evicted a value.
func (v *versions) compact(s sweep, more int) (evicted bool, err error) {
	keys, bytes, evicted := v.mark(s)
	if uint64(bytes+more) > math.MaxUint32/2-1 {
		return false, batch.Errorf(batch.ErrTooLarge, "one shard has over 2 GiB of values in memory: lower the batch size or the cache budget")
	}
	if more > 0 {
		more += (bytes + more) / 2
	}
	if more > 0 && s.roomy {
		more += bytes / 2
	}
	next := newVersions(v.seed, keys, bytes+more)
	// Each record that moves leaves its new offset behind, in place of its link.
	moved := func(at int) uint32 {
		if v.log[at]&kept == 0 { // As the spare byte never is.
			return 0
		}
		return uint32(v.previous(at))
	}
	for at := 1; at < len(v.log); {
		_, _, size := v.row(at)
		record, to := v.log[at:][:recordHeader+size], len(next.log)
		if record[0]&kept != 0 {
			next.log = append(next.log, record...)
			next.log[to] &^= kept
			binary.LittleEndian.PutUint32(next.log[to+8:], moved(v.previous(at)))
			binary.LittleEndian.PutUint32(record[8:], uint32(to))
		}
		at += len(record)
	}
	for _, slot := range v.slots {
		if to := moved(int(uint32(slot))); to != 0 {
			next.index(slot>>32<<32 | uint64(to))
		}
	}
	next.keys = keys
	*v = next
	return evicted, nil
}

// mark flags the records to keep, and counts their keys and bytes.
func (v *versions) mark(s sweep) (keys, bytes int, evicted bool) {
	for at := 1; at < len(v.log); {
		_, value, size := v.row(at)
		size += recordHeader
		txid := v.txid(at)
		if previous := v.previous(at); previous != 0 && txid > s.floor {
			_, _, size := v.row(previous) // It is the value at a txid that can still be read.
			v.log[previous], bytes = v.log[previous]|kept, bytes+recordHeader+size
		}
		switch v.log[at] &^= kept; {
		case v.log[at] == replaced:
		case txid <= s.clean && value == nil: // The table lacks the key too.
		case txid <= s.clean && s.evict > 0:
			s.evict, evicted = s.evict-size, true
		default:
			v.log[at], keys, bytes = kept, keys+1, bytes+size
		}
		at += size
	}
	return keys, bytes, evicted
}
