package operator

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/internal/tasks"
)

// held is a task's share of a batch, kept until the batch ends and then grouped
// by key. Tasks send at their own pace, so only then can it be put in source order.
type held[K comparable, T any] struct {
	step   *Step
	keys   *codec.KeyCodec[K]
	chunks []heldChunk[K, T]
	// resequence, if set, replaces the records that are in source order with those to work on.
	resequence func([]heldRecord[K, T]) ([]heldRecord[K, T], error)

	records []heldRecord[K, T] // In order, once arranged.
	shards  perShard[bundle[int]]
	groups  keymap.Map[[2]int] // The bounds of each key's records in members.
	members []int
	numbers []int
	scratch []byte
}

type heldChunk[K comparable, T any] struct {
	batch.Chunk[batch.Pair[K, T]]
	input int
}

type heldRecord[K comparable, T any] struct {
	place
	input int
	*batch.Pair[K, T]
}

func (r heldRecord[K, T]) show() (key, record string) { return showPair(*r.Pair) }

// keep takes over a chunk. It counts for half, since unlike a change it is not copied for the commit.
func (h *held[K, T]) keep(input int, c batch.Chunk[batch.Pair[K, T]]) {
	h.chunks = append(h.chunks, heldChunk[K, T]{c, input})
	h.step.spend(len(c.Records) * int(unsafe.Sizeof(batch.Pair[K, T]{})+unsafe.Sizeof(heldRecord[K, T]{})) / 2)
}

// compareOrigins orders blocks as their sources gave them.
func compareOrigins(a, b batch.Origin) int {
	return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.Partition, b.Partition))
}

// arrange sorts the records. What one source record gave for several inputs
// comes in the order of the inputs.
func (h *held[K, T]) arrange() {
	slices.SortStableFunc(h.chunks, func(a, b heldChunk[K, T]) int {
		return cmp.Or(compareOrigins(a.Origin, b.Origin), cmp.Compare(a.Offsets[0], b.Offsets[0]))
	})
	inBlock := func(a, b heldRecord[K, T]) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.input, b.input))
	}
	start := 0
	for n := range h.chunks {
		c := &h.chunks[n]
		for i := range c.Records {
			h.records = append(h.records, heldRecord[K, T]{place{&c.Origin, c.Offsets[i]}, c.input, &c.Records[i]})
		}
		if n+1 < len(h.chunks) && h.chunks[n+1].Origin == c.Origin {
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
func (h *held[K, T]) eachShard(visit func(batch.Shard) error) (err error) {
	h.arrange()
	if h.resequence != nil {
		if h.records, err = h.resequence(h.records); err != nil {
			return err
		}
	}
	for i := 0; i < len(h.records); i++ {
		err := tasks.Protect(func() error {
			for ; i < len(h.records); i++ {
				key := h.keys.Bytes(&h.records[i].Key, &h.scratch)
				if len(key) > batch.MaxKeySize {
					return oversized(key)
				}
				h.shards.at(batch.ShardOf(key)).add(key, i)
			}
			return nil
		})
		if err != nil {
			if err := h.step.setAside(h.records[i].place, h.records[i].show, err); err != nil {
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
	}
	h.shards.reset()
	return nil
}

// groupShard is a counting sort by key, which keeps each key's records in order.
func (h *held[K, T]) groupShard(b *bundle[int]) {
	h.groups.Reset()
	h.numbers = h.numbers[:0]
	keys := b.keys
	for _, size := range b.sizes {
		i, _ := h.groups.Add(keys[:size])
		h.groups.Values[i][1]++
		h.numbers, keys = append(h.numbers, i), keys[size:]
	}
	at := 0
	for i, bounds := range h.groups.Values {
		h.groups.Values[i], at = [2]int{at, at}, at+bounds[1]
	}
	h.members = slices.Grow(h.members[:0], at)[:at]
	for n, i := range h.numbers {
		h.members[h.groups.Values[i][1]] = b.accs[n]
		h.groups.Values[i][1]++
	}
}

// group returns the records of key i, as indexes into h.records.
func (h *held[K, T]) group(i int) []int {
	return h.members[h.groups.Values[i][0]:h.groups.Values[i][1]]
}

func (h *held[K, T]) appendKeys(keys [][]byte) [][]byte {
	for i := range h.groups.Len() {
		keys = append(keys, h.groups.Key(i))
	}
	return keys
}

func (h *held[K, T]) reset() {
	clear(h.chunks)
	clear(h.records)
	h.chunks, h.records = h.chunks[:0], h.records[:0]
}

// convert copies a chunk of pairs with other values.
func convert[K comparable, T, U any](p Parcel, value func(T) U) batch.Chunk[batch.Pair[K, U]] {
	c := p.(batch.Chunk[batch.Pair[K, T]])
	pairs := make([]batch.Pair[K, U], len(c.Records))
	for i, r := range c.Records {
		pairs[i] = batch.Pair[K, U]{Key: r.Key, Value: value(r.Value)}
	}
	return batch.Chunk[batch.Pair[K, U]]{Origin: c.Origin, Records: pairs, Offsets: slices.Clone(c.Offsets)}
}
