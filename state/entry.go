package state

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/tine/tine/batch"
)

// An entry's data is:
//
//	version    1 byte
//	txid       8 bytes, big-endian, like the other numbers
//	commit id  8 bytes
//	changes    each: shard (1 byte), then kind, name and rows, each after its length as a uvarint
//	checksum   4 bytes: CRC-32C of all that goes before
//
// Every change stands alone and is of one shard, so a journal can be split by shard.
const (
	entryVersion = 1
	entryHeader  = 1 + 8 + 8
	entryTrailer = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// NewEntry encodes a batch for the journal. It reuses the memory of buffer, if that is large enough.
func NewEntry(buffer []byte, commit batch.Commit, changes []Change) Entry {
	size := entryHeader + entryTrailer
	for _, c := range changes {
		size += 1 + 3*binary.MaxVarintLen64 + len(c.Table.Kind) + len(c.Table.Name) + len(c.Rows)
	}
	data := append(slices.Grow(buffer[:0], size), entryVersion)
	data = binary.BigEndian.AppendUint64(data, uint64(commit.TxID))
	data = binary.BigEndian.AppendUint64(data, commit.ID)
	for _, c := range changes {
		data = append(data, byte(c.Shard))
		for _, field := range [][]byte{[]byte(c.Table.Kind), []byte(c.Table.Name), c.Rows} {
			data = append(binary.AppendUvarint(data, uint64(len(field))), field...)
		}
	}
	return Entry{Commit: commit, Data: binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))}
}

func commitOf(data []byte) batch.Commit {
	return batch.Commit{TxID: batch.TxID(binary.BigEndian.Uint64(data[1:])), ID: binary.BigEndian.Uint64(data[9:])}
}

// changes checks an entry, and returns its changes. They share its memory.
func (e Entry) changes() ([]Change, error) {
	end := len(e.Data) - entryTrailer
	if end < entryHeader || crc32.Checksum(e.Data[:end], castagnoli) != binary.BigEndian.Uint32(e.Data[end:]) {
		return nil, damagedJournal(e.Commit.TxID, "fails its checksum")
	}
	if e.Data[0] != entryVersion {
		return nil, batch.Errorf(batch.ErrMismatch, "the journal has format %d, and this release of Tine reads %d: upgrade it",
			e.Data[0], entryVersion)
	}
	if commitOf(e.Data) != e.Commit {
		return nil, damagedJournal(e.Commit.TxID, "belongs to another commit")
	}
	changes := make([]Change, 0, min(end/32, batch.Shards))
	var table TableID
	for rest := e.Data[entryHeader:end]; len(rest) > 0; {
		shard := batch.Shard(rest[0])
		rest = rest[1:]
		var fields [3][]byte
		for i := range fields {
			size, n := binary.Uvarint(rest)
			if n <= 0 || size > uint64(len(rest)-n) {
				return nil, damagedJournal(e.Commit.TxID, "is cut short")
			}
			fields[i] = rest[n:][:size:size]
			rest = rest[n:][size:]
		}
		if !Rows(fields[2]).WellFormed(true) {
			return nil, damagedJournal(e.Commit.TxID, "has malformed rows")
		}
		if string(table.Kind) != string(fields[0]) || table.Name != string(fields[1]) {
			table = TableID{Kind(fields[0]), string(fields[1])}
		}
		changes = append(changes, Change{Table: table, Shard: shard, Rows: fields[2]})
	}
	return changes, nil
}

func damagedJournal(txid batch.TxID, problem string) error {
	return batch.Errorf(batch.ErrCorrupt,
		"the store is damaged: the journal entry of txid %d %s; restore it from a copy, or remove it to compute everything again",
		txid, problem)
}

const readBytes = 1 << 20

// ReadJournal visits the entries after a txid, up to and including a commit.
func ReadJournal(ctx context.Context, ledger Ledger, after batch.TxID, through batch.Commit, visit func(Entry, []Change)) error {
	var entries []Entry
	for txid := after + 1; txid <= through.TxID; txid++ {
		if len(entries) == 0 {
			maxBytes := readBytes
			if txid == through.TxID {
				maxBytes = 1
			}
			var err error
			if entries, err = ledger.Entries(ctx, txid, maxBytes); err != nil {
				return err
			}
		}
		if len(entries) == 0 || entries[0].Commit.TxID != txid {
			return missingEntry(ctx, ledger, txid)
		}
		changes, err := entries[0].changes()
		if err != nil {
			return err
		}
		if txid == through.TxID && entries[0].Commit != through {
			return ErrDiverged
		}
		visit(entries[0], changes)
		entries = entries[1:]
	}
	return nil
}

// missingEntry returns the error for an entry that a read did not find. The ledger may have moved on, or even gone
// back in time and forward again, since that read. So the entry counts as damage only if it is missing between two
// heads of one epoch that both include it.
func missingEntry(ctx context.Context, ledger Ledger, txid batch.TxID) error {
	before, err := ledger.Head(ctx)
	if err != nil {
		return err
	}
	entries, err := ledger.Entries(ctx, txid, 1)
	if err != nil {
		return err
	}
	after, err := ledger.Head(ctx)
	has := func(h Head) bool { return h.Trimmed < txid && txid <= h.Commit.TxID }
	switch {
	case err != nil:
		return err
	case len(entries) > 0 && entries[0].Commit.TxID == txid, !has(before), !has(after), before.Epoch != after.Epoch:
		return ErrDiverged
	default:
		return damagedJournal(txid, "is missing")
	}
}
