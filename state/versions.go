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
// A record is: flags (1 byte), txid (7), offset of the replaced record (4), row.
type versions struct {
	seed  maphash.Seed
	slots []uint64 // A key's hash in the high half, and its record's offset in the low.
	log   []byte   // Starts with a spare byte, so that offset 0 can mean none.
	keys  int
}

const (
	recordHeader = 12

	replaced = 1 << 0 // The key has a newer record.
	needed   = 1 << 1 // Though replaced, it is the value at a txid that can still be read.
)

func newVersions(keys, bytes int) versions {
	slots := 8
	for 3*slots < 4*keys {
		slots *= 2
	}
	return versions{seed: maphash.MakeSeed(), slots: make([]uint64, slots), log: make([]byte, 1, 1+bytes)}
}

func (v *versions) size() int { return 8*len(v.slots) + cap(v.log) }

func (v *versions) txid(at int) batch.TxID {
	return batch.TxID(binary.LittleEndian.Uint64(v.log[at:]) >> 8)
}

func (v *versions) previous(at int) int { return int(binary.LittleEndian.Uint32(v.log[at+8:])) }

func (v *versions) row(at int) (key, value []byte, size int) {
	return Rows(v.log[at+recordHeader:]).first()
}

// find returns the slot of a key, or the empty slot where it belongs.
func (v *versions) find(key []byte) (slot *uint64, hash uint64) {
	hash = maphash.Bytes(v.seed, key) >> 32
	mask := uint64(len(v.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		slot = &v.slots[i]
		if *slot == 0 {
			return slot, hash
		}
		if *slot>>32 == hash {
			if have, _, _ := v.row(int(uint32(*slot))); string(have) == string(key) {
				return slot, hash
			}
		}
	}
}

// get returns a key's value as of a txid, and whether the log knows it.
func (v *versions) get(key []byte, txid batch.TxID) (value []byte, known bool) {
	slot, _ := v.find(key)
	for at := int(uint32(*slot)); at != 0; at = v.previous(at) {
		if v.txid(at) <= txid {
			_, value, _ = v.row(at)
			return value, true
		}
	}
	return nil, false
}

// put makes a row its key's newest. The log must have room.
func (v *versions) put(txid batch.TxID, key []byte, row Rows) {
	if 4*(v.keys+1) > 3*len(v.slots) {
		v.growIndex()
	}
	slot, hash := v.find(key)
	previous := uint32(*slot)
	if previous == 0 {
		v.keys++
	} else {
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
	mask := uint64(len(v.slots) - 1)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		i := slot >> 32 & mask
		for v.slots[i] != 0 {
			i = (i + 1) & mask
		}
		v.slots[i] = slot
	}
}

// sweep says what a compaction may leave out.
type sweep struct {
	floor batch.TxID // No reader is at a txid before this.
	clean batch.TxID // The tables hold all up to this, which is at most floor.
	evict int        // How many bytes of clean values to drop, oldest first.
}

// compact returns a log with what must be kept and room for more bytes, and
// whether it evicted a value.
func (v *versions) compact(s sweep, more int) (next versions, evicted bool, err error) {
	for at := 1; at < len(v.log); {
		if previous := v.previous(at); previous != 0 && v.txid(at) > s.floor {
			v.log[previous] |= needed
		}
		_, _, size := v.row(at)
		at += recordHeader + size
	}
	keys, bytes := 0, 0
	evicted = v.survivors(s, func(at int, _ []byte, row Rows) {
		if bytes += recordHeader + len(row); v.log[at]&replaced == 0 {
			keys++
		}
	})
	if uint64(bytes+more) > math.MaxUint32/2 {
		return versions{}, false, batch.Errorf(batch.ErrTooLarge, "one shard has over 2 GiB of values in memory: lower the batch size or the cache budget")
	}
	if more > 0 {
		more += (bytes + more) / 2
	}
	next = newVersions(keys, bytes+more)
	v.survivors(s, func(at int, key []byte, row Rows) { next.put(v.txid(at), key, row) })
	return next, evicted, nil
}

func (v *versions) survivors(s sweep, keep func(at int, key []byte, row Rows)) (evicted bool) {
	for at := 1; at < len(v.log); {
		key, value, size := v.row(at)
		end := at + recordHeader + size
		switch clean := v.txid(at) <= s.clean; {
		case v.log[at] == replaced:
		case v.log[at] == 0 && clean && value == nil: // The table lacks the key too.
		case v.log[at] == 0 && clean && s.evict > 0:
			s.evict, evicted = s.evict-(end-at), true
		default:
			keep(at, key, v.log[at+recordHeader:end])
		}
		at = end
	}
	return evicted
}
