package inbox

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

// ids finds the events that an inbox has had, by the hashes of their ids.
//
// Hashes are random, so to put each in a sorted table as it comes would rewrite a page for each. They are therefore
// appended to the log with their events, and held in memory. Once those are too many, the shard that has waited longest
// goes to the index, in one sorted write. An epoch begins by reading from the log what the index lacks.
//
// The index is pruned by a scan, which also makes a Bloom filter, so that few new ids need a read.
type ids struct {
	table   state.TableID
	recent  [batch.Shards]map[inboxrow.Hash]stamp
	digests map[inboxrow.Hash]uint64 // Few have one.
	count   int
	most    int

	indexed inboxrow.Indexed
	exists  bool // The index has had a write.

	filter filter // Nil until a scan has ended.
	wasted int    // Reads of the index that have found nothing, since the last scan.
	scan   *scan
	owed   int // Rows by which the next write must take the scan further.
}

type stamp struct{ number, at uint64 }

const (
	// bytesPerID is about what an id takes in a map. A digest counts as one more.
	bytesPerID = 48
	// mostUnindexed bounds the groups that an epoch must read at its start.
	mostUnindexed = 1 << 15
)

func (x *ids) add(h inboxrow.Hash, r inboxrow.Remembered) {
	shard := &x.recent[h.Shard()]
	if *shard == nil {
		*shard = map[inboxrow.Hash]stamp{}
	}
	before := len(*shard)
	(*shard)[h] = stamp{r.Number, r.At}
	x.count += len(*shard) - before
	x.owed += rowsPerID
	if r.Digest != 0 {
		x.digests[h] = r.Digest
	} else {
		delete(x.digests, h)
	}
}

func (x *ids) inMemory(h inboxrow.Hash) (inboxrow.Remembered, bool) {
	s, ok := x.recent[h.Shard()][h]
	if !ok {
		return inboxrow.Remembered{}, false
	}
	return inboxrow.Remembered{Number: s.number, At: s.at, Digest: x.digests[h]}, true
}

// forget drops an id from memory, unless it has been used again since.
func (x *ids) forget(h inboxrow.Hash, r inboxrow.Remembered) {
	if known, ok := x.inMemory(h); ok && known.Number == r.Number {
		delete(x.recent[h.Shard()], h)
		delete(x.digests, h)
		x.count--
	}
}

// loadIDs reads from the log the ids that the index lacks.
func (in *Inbox) loadIDs(ctx context.Context) error {
	x := &ids{table: state.TableID{Kind: state.IDs, Name: in.table.Name}, digests: map[inboxrow.Hash]uint64{}}
	x.most = max(1, in.cfg.Memory*3/4/bytesPerID)
	in.ids = x
	rows, _, err := in.ledger.Get(ctx, x.table, [][]byte{[]byte(inboxrow.IndexedKey)})
	if err != nil {
		return err
	}
	x.indexed, x.exists = inboxrow.ParseIndexed(rows[0])
	if !x.exists && rows[0] != nil {
		return in.damaged()
	}
	now := in.cfg.Now()
	before := x.indexed.Before
	for group := in.firstUnindexed(); group < in.written.Group; {
		rows, err := in.get(ctx, inboxrow.Hashes, group, min(groupsAtOnce, in.written.Group-group))
		if err != nil {
			return err
		}
		for _, row := range rows {
			ok := row == nil || inboxrow.HashList(row).Each(func(h inboxrow.Hash, r inboxrow.Remembered) {
				if group >= before[h.Shard()] && lasts(r.At, in.cfg.Remember, now) {
					x.add(h, r)
				}
			})
			if !ok {
				return in.damaged()
			}
			group++
			if err := in.index(ctx, group, now); err != nil {
				return err
			}
		}
	}
	x.owed = 0 // These ids are not new.
	return nil
}

func (in *Inbox) firstUnindexed() uint64 {
	_, group := in.ids.indexed.Oldest()
	return max(group, in.oldestHashes.group)
}

// readIndex returns what the index remembers of the hashes that are not in memory.
func (in *Inbox) readIndex(ctx context.Context, hashes []inboxrow.Hash) (map[inboxrow.Hash]inboxrow.Remembered, error) {
	x := in.ids
	var keys [][]byte
	for _, h := range hashes {
		if !x.exists || x.filter.rulesOut(h) || x.scan.rulesOut(h) {
			continue
		}
		if _, ok := x.inMemory(h); !ok {
			keys = append(keys, h.AppendKey(nil))
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	rows, _, err := in.ledger.Get(ctx, x.table, keys)
	found := map[inboxrow.Hash]inboxrow.Remembered{}
	for i, row := range rows {
		if row == nil {
			x.wasted++
			if x.filter == nil {
				x.owed += rowsPerWaste
			}
			continue
		}
		r, ok := inboxrow.ParseRemembered(row)
		if !ok {
			return nil, in.damaged()
		}
		found[inboxrow.Hash(keys[i])] = r
	}
	return found, err
}

// index moves ids from memory to the index, while they are too many. Memory must have those of all groups before end.
func (in *Inbox) index(ctx context.Context, end uint64, now time.Time) error {
	x := in.ids
	for due := end > in.firstUnindexed()+mostUnindexed; due || x.count+len(x.digests) > x.most; due = false {
		for shard, recent := range x.recent {
			if len(recent) == 0 {
				x.indexed.Before[shard] = max(x.indexed.Before[shard], end)
			}
		}
		shard, group := x.indexed.Oldest()
		if group >= end { // Those that have ids must come first.
			shard = batch.Shard(max(0, slices.IndexFunc(x.recent[:], func(m map[inboxrow.Hash]stamp) bool { return len(m) > 0 })))
		}
		if err := in.indexShard(ctx, shard, end, now); err != nil {
			return err
		}
	}
	return nil
}

func (in *Inbox) indexShard(ctx context.Context, shard batch.Shard, end uint64, now time.Time) error {
	x := in.ids
	if !x.exists {
		x.exists = true
		x.indexed.Pruned = uint64(now.UnixNano())
		x.filter = in.newFilter()
	}
	hashes := slices.AppendSeq(make([]inboxrow.Hash, 0, len(x.recent[shard])), maps.Keys(x.recent[shard]))
	slices.SortFunc(hashes, inboxrow.Hash.Compare)
	var rows state.Rows
	var key, value []byte
	pieceRows, n := in.ledger.Traits().PieceRows, 0
	for _, h := range hashes {
		r, _ := x.inMemory(h)
		delete(x.digests, h)
		if !lasts(r.At, in.cfg.Remember, now) {
			continue
		}
		n++
		if n%pieceRows == 0 {
			if err := in.put(ctx, []state.Change{{Table: x.table, Shard: shard, Rows: rows}}); err != nil {
				return err
			}
			rows = rows[:0]
		}
		key, value = h.AppendKey(key[:0]), r.Append(value[:0])
		rows.Put(key, value)
		x.filter.add(h)
		if x.scan != nil {
			x.scan.filter.add(h)
		}
	}
	x.count -= len(hashes)
	x.recent[shard] = nil
	x.indexed.Before[shard] = max(x.indexed.Before[shard], end)
	if len(rows) > 0 { // Apart from the row that says so, which is far from them in the table.
		if err := in.put(ctx, []state.Change{{Table: x.table, Shard: shard, Rows: rows}}); err != nil {
			return err
		}
	}
	return in.storeIndexed(ctx)
}

func (in *Inbox) storeIndexed(ctx context.Context) error {
	return in.put(ctx, state.ChangesOf(in.ids.table, map[string][]byte{inboxrow.IndexedKey: in.ids.indexed.Encode()}))
}
