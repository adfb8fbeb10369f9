package inbox

import (
	"bytes"
	"context"
	"encoding/binary"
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
}

type stamp struct{ number, at uint64 }

const (
	// bytesPerID is about what an id takes in a map.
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
		}
		if err := in.index(ctx, group, now); err != nil {
			return err
		}
	}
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
		if !x.exists || x.filter.rulesOut(h) {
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
	for due := end > in.firstUnindexed()+mostUnindexed; due || x.count > x.most; due = false {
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
	hashes := slices.SortedFunc(maps.Keys(x.recent[shard]), func(a, b inboxrow.Hash) int { return bytes.Compare(a[:], b[:]) })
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

// scan is a pass over the index. It deletes the ids that are forgotten, and puts the others in a new filter.
type scan struct {
	from   []byte
	began  time.Time
	filter filter
}

const (
	scanRows = 8192
	// wasteForFilter is how many reads must have found nothing before an index gets a filter.
	wasteForFilter = 1 << 14
)

// prune takes the scan one page further, if one is due, and reports whether it has more to do.
func (in *Inbox) prune(ctx context.Context, now time.Time) (more bool, _ error) {
	x := in.ids
	if x.scan == nil {
		if !x.exists || lasts(x.indexed.Pruned, in.cfg.Remember/2, now) && (x.filter != nil || x.wasted < wasteForFilter) {
			return false, nil
		}
		x.scan = &scan{began: now, filter: in.newFilter()}
	}
	page, err := in.ledger.Scan(ctx, x.table, x.scan.from, scanRows)
	if err != nil {
		return false, err
	}
	var deletions []state.Change
	for key, value := range page.Rows.All() {
		h, isID := inboxrow.ParseKey(key)
		if r, ok := inboxrow.ParseRemembered(value); !isID || !ok || lasts(r.At, in.cfg.Remember, now) {
			x.scan.filter.add(h)
			continue
		}
		if n := len(deletions); n == 0 || deletions[n-1].Shard != h.Shard() {
			deletions = append(deletions, state.Change{Table: x.table, Shard: h.Shard()})
		}
		deletions[len(deletions)-1].Rows.Delete(key)
	}
	if len(deletions) > 0 {
		err = in.put(ctx, deletions)
	}
	x.scan.from = page.Next
	if err != nil || page.Next != nil {
		return true, err
	}
	x.filter = x.scan.filter
	x.indexed.Pruned = uint64(x.scan.began.UnixNano())
	x.scan = nil
	x.wasted = 0
	return false, in.storeIndexed(ctx) // The store refuses this if it has gone back since, and so may have hidden ids from the scan.
}

// filter is a Bloom filter that sets five bits of one word for each hash. A nil one rules nothing out.
type filter []uint64

func (in *Inbox) newFilter() filter { return make(filter, max(1, in.cfg.Memory/4/8)) }

func (f filter) place(h inboxrow.Hash) (word *uint64, bits uint64) {
	for _, b := range h[4:9] {
		bits |= 1 << (b & 63)
	}
	return &f[uint64(binary.BigEndian.Uint32(h[:]))*uint64(len(f))>>32], bits
}

func (f filter) add(h inboxrow.Hash) {
	if f != nil {
		word, bits := f.place(h)
		*word |= bits
	}
}

func (f filter) rulesOut(h inboxrow.Hash) bool {
	if f == nil {
		return false
	}
	word, bits := f.place(h)
	return *word&bits != bits
}
