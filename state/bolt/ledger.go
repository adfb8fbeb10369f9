package bolt

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"

	"go.etcd.io/bbolt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

const headKey = "head"

// ledger is a topology's bucket.
type ledger struct {
	store *Store
	name  []byte
	// parsed is the last head that was read. Parsing it again would be most of the cost of reading one row.
	parsed atomic.Pointer[parsedHead]
}

type parsedHead struct {
	stored []byte
	headRecord
}

// headRecord is the value under headKey.
type headRecord struct {
	Head state.Head `json:"head"`
	// Tables maps each table to the number of its bucket. So a rename moves no rows, and a missing bucket is not
	// mistaken for an empty table.
	Tables map[string]uint64 `json:"tables"`
	// Levels is by the number of the table.
	Levels map[uint64]levelSizes `json:"levels,omitempty"`
}

// txn is a ledger within one bbolt transaction.
type txn struct {
	headRecord
	store  *Store
	bucket *bbolt.Bucket // Nil if the topology has never written.
}

func (l *ledger) load(tx *bbolt.Tx) (*txn, error) {
	t := &txn{store: l.store, bucket: tx.Bucket(l.name)}
	t.Tables = map[string]uint64{}
	t.Levels = map[uint64]levelSizes{}
	if t.bucket == nil {
		return t, nil
	}
	stored := t.bucket.Get([]byte(headKey))
	head := l.parsed.Load()
	if head == nil || !bytes.Equal(head.stored, stored) {
		head = &parsedHead{stored: bytes.Clone(stored)}
		data, ok := verifyChecksum(l.name, stored)
		if !ok || json.Unmarshal(data, &head.headRecord) != nil {
			return nil, l.store.damaged("a commit record fails its checksum")
		}
		l.parsed.Store(head)
	}
	t.Head = head.Head
	t.Head.Marks = maps.Clone(t.Head.Marks)
	t.Head.Puts = maps.Clone(t.Head.Puts)
	t.Head.Catalog = bytes.Clone(t.Head.Catalog)
	maps.Copy(t.Tables, head.Tables)
	maps.Copy(t.Levels, head.Levels)
	return t, nil
}

func (l *ledger) save(t *txn) error {
	data, err := json.Marshal(t.headRecord)
	if err != nil {
		return err
	}
	return t.bucket.Put([]byte(headKey), appendChecksum(l.name, data))
}

func (l *ledger) read(ctx context.Context, read func(*txn) error) error {
	return l.store.view(ctx, func(tx *bbolt.Tx) error {
		t, err := l.load(tx)
		if err != nil {
			return err
		}
		return read(t)
	})
}

// write runs a write transaction if the epoch is still current. Every fenced write goes through it.
func (l *ledger) write(ctx context.Context, epoch batch.Epoch, write func(*txn) error) error {
	return l.store.update(ctx, func(tx *bbolt.Tx) error {
		t, err := l.load(tx)
		if err != nil {
			return err
		}
		if t.bucket == nil {
			return state.ErrDiverged
		}
		if err := t.Head.Admit(epoch); err != nil {
			return err
		}
		if err := write(t); err != nil {
			return err
		}
		return l.save(t)
	})
}

func (l *ledger) Head(ctx context.Context) (head state.Head, err error) {
	err = l.read(ctx, func(t *txn) error {
		head = t.Head
		return nil
	})
	return head, err
}

func (l *ledger) Fence(ctx context.Context, token uint64) (head state.Head, err error) {
	err = l.store.update(ctx, func(tx *bbolt.Tx) error {
		t, err := l.load(tx)
		if err != nil {
			return err
		}
		meta, err := tx.CreateBucketIfNotExists([]byte(formatBucket))
		if err != nil {
			return err
		}
		// Every other write comes after a fence, so an earlier release never meets what it cannot read.
		if err := meta.Put([]byte(formatKey), []byte(strconv.Itoa(format))); err != nil {
			return err
		}
		if t.bucket == nil {
			if t.bucket, err = l.create(tx, meta); err != nil {
				return err
			}
		}
		t.Head.Epoch = batch.Epoch{Count: t.Head.Epoch.Count + 1, Token: token}
		head = t.Head
		return l.save(t)
	})
	return head, err
}

func (l *ledger) create(tx *bbolt.Tx, meta *bbolt.Bucket) (*bbolt.Bucket, error) {
	// The sequence counts the topologies, so that a lost one is not taken for a new one.
	if _, err := meta.NextSequence(); err != nil {
		return nil, err
	}
	bucket, err := tx.CreateBucket(l.name)
	if err != nil {
		return nil, err
	}
	_, err = bucket.CreateBucket([]byte(journalBucket))
	return bucket, err
}

func (l *ledger) Alter(ctx context.Context, epoch batch.Epoch, catalog []byte, moves []state.Move) error {
	return l.write(ctx, epoch, func(t *txn) error {
		if err := t.Head.Alter(catalog, moves); err != nil {
			return err
		}
		for _, move := range moves {
			if err := t.moveTable(move); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l *ledger) Reset(
	ctx context.Context, epoch batch.Epoch, base batch.Commit, marks map[string]batch.Commit, keep ...state.TableID,
) error {
	return l.write(ctx, epoch, func(t *txn) error {
		t.Head.Reset(base, marks)
		maps.DeleteFunc(t.Tables, func(name string, _ uint64) bool {
			return !slices.ContainsFunc(keep, func(id state.TableID) bool { return id.String() == name })
		})
		kept := slices.Collect(maps.Values(t.Tables))
		maps.DeleteFunc(t.Levels, func(number uint64, _ levelSizes) bool { return !slices.Contains(kept, number) })
		var dropped [][]byte
		err := t.bucket.ForEachBucket(func(name []byte) error {
			isKept := func(number uint64) bool {
				return bytes.Equal(name, bucketName(recentBucket, number)) || bytes.Equal(name, bucketName(bulkBucket, number))
			}
			if !slices.ContainsFunc(kept, isKept) {
				dropped = append(dropped, bytes.Clone(name))
			}
			return nil
		})
		for i := 0; i < len(dropped) && err == nil; i++ {
			err = t.bucket.DeleteBucket(dropped[i])
		}
		if err == nil {
			_, err = t.bucket.CreateBucket([]byte(journalBucket))
		}
		return err
	})
}

func (*ledger) Traits() state.Traits { return state.Traits{PieceRows: 1 << 16} }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// appendChecksum appends to a value a checksum that covers its key too.
func appendChecksum(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, checksum(key, value))
}

func verifyChecksum(key, stored []byte) (value []byte, ok bool) {
	end := len(stored) - crc32.Size
	if end < 0 {
		return nil, false
	}
	return stored[:end], checksum(key, stored[:end]) == binary.BigEndian.Uint32(stored[end:])
}
