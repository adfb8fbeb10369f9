package operator

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/internal/panics"
)

// held is a task's share of a batch of pairs, kept until the batch ends and then grouped
// by key. Tasks send at their own pace, so only then can it be put in source order.
type held struct {
	step   *Step
	keys   *codec.Key
	chunks []heldChunk
	// resequence, if set, replaces the records that are in source order with those to work on.
	resequence func([]heldRecord) ([]heldRecord, error)

	records []heldRecord // In order, once arranged.
	shards  perShard[shardRecords]
	groups  keymap.Map[[2]int] // The bounds of each key's records in members.
	members []int
	numbers []int
	scratch []byte

	prefetched int       // Counts members.
	keyStrings []uintptr // The offsets of a key's strings.
}

type heldChunk struct {
	chunk
	input int
}

type heldRecord struct {
	place
	chunk *heldChunk
	pair  Record
}

func (r heldRecord) failed() failedInput {
	return failedInput{record: Records{r.chunk.typ, r.pair, 1}, input: r.chunk.input, keyed: true}
}

// shardRecords is the records of one shard, by their indexes, with their keys.
type shardRecords struct {
	keyList
	records []int
}

// Push keeps a chunk. It counts twice, for what its records point to, and for their keys and results.
func (h *held) Push(input int, p Parcel) error {
	c := p.(chunk)
	h.chunks = append(h.chunks, heldChunk{c.kept(), input})
	h.step.spend(c.n * int(c.typ.size+unsafe.Sizeof(heldRecord{})) * 2)
	return nil
}

// compareOrigins orders blocks as their sources gave them.
func compareOrigins(a, b batch.Origin) int {
	return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.Partition, b.Partition))
}

// arrange sorts the records. What one source record gave for several inputs
// comes in the order of the inputs.
func (h *held) arrange() {
	slices.SortStableFunc(h.chunks, func(a, b heldChunk) int {
		return cmp.Or(compareOrigins(a.origin, b.origin), cmp.Compare(a.offsets[0], b.offsets[0]))
	})
	inBlock := func(a, b heldRecord) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.chunk.input, b.chunk.input))
	}
	start := 0
	for n := range h.chunks {
		c := &h.chunks[n]
		for i := range c.n {
			h.records = append(h.records, heldRecord{place{&c.origin, c.offsets[i]}, c, c.At(i)})
		}
		if n+1 < len(h.chunks) && h.chunks[n+1].origin == c.origin {
			continue
		}
		if block := h.records[start:]; !slices.IsSortedFunc(block, inBlock) {
			slices.SortStableFunc(block, inBlock)
		}
		start = len(h.records)
	}
}

// eachShard arranges the records, and calls visit for each shard that has some.
// During that call, h.groups has the shard's keys, and h.group their records.
func (h *held) eachShard(visit func(batch.Shard) error) (err error) {
	h.arrange()
	h.keyStrings = stringsOf(h.keyStrings[:0], h.keys.Type(), 0)
	if h.resequence != nil {
		if h.records, err = h.resequence(h.records); err != nil {
			return err
		}
	}
	for i := 0; i < len(h.records); i++ {
		err := panics.Catch(func() error {
			for ; i < len(h.records); i++ {
				if i%mostPrefetched == 0 {
					h.prefetchKeys(h.records[i:min(i+mostPrefetched, len(h.records))])
				}
				key := h.keys.Bytes(h.records[i].pair, &h.scratch)
				if len(key) > batch.MaxKeySize {
					return oversized(key)
				}
				shard := h.shards.at(batch.ShardOf(key))
				shard.add(key)
				shard.records = append(shard.records, i)
			}
			return nil
		})
		if err != nil {
			if err := h.step.setAside(h.records[i].place, h.records[i].failed(), err); err != nil {
				return err
			}
		}
	}
	for shard, b := range h.shards.all() {
		h.groupShard(b)
		if err := visit(shard); err != nil {
			return err
		}
		b.reset()
		b.records = b.records[:0]
	}
	h.shards.reset()
	return nil
}

// groupShard is a counting sort by key, which keeps each key's records in order.
func (h *held) groupShard(b *shardRecords) {
	h.groups.Reset()
	h.prefetched = 0
	h.numbers = h.numbers[:0]
	keys := b.keys
	for _, size := range b.sizes {
		i, _ := h.groups.Add(keys[:size])
		h.groups.Values[i][1]++
		h.numbers = append(h.numbers, i)
		keys = keys[size:]
	}
	at := 0
	for i, bounds := range h.groups.Values {
		h.groups.Values[i] = [2]int{at, at}
		at += bounds[1]
	}
	h.members = slices.Grow(h.members[:0], at)[:at]
	for n, i := range h.numbers {
		h.members[h.groups.Values[i][1]] = b.records[n]
		h.groups.Values[i][1]++
	}
}

// group returns the records of key i, as indexes into h.records.
func (h *held) group(i int) []int {
	start, end := h.groups.Values[i][0], h.groups.Values[i][1]
	if start >= h.prefetched {
		h.prefetched = min(start+mostPrefetched, len(h.members))
		h.prefetch(h.members[start:h.prefetched])
	}
	return h.members[start:end]
}

func (h *held) reset() {
	clear(h.chunks)
	clear(h.records)
	h.chunks = h.chunks[:0]
	h.records = h.records[:0]
}
