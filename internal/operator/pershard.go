package operator

import (
	"iter"
	"slices"

	"github.com/tine/tine/batch"
)

// perShard holds a V for each shard that is in use. An array of all would cost a
// query, which touches few, more than its work does.
type perShard[V any] struct {
	numbers [batch.Shards]uint16 // One more than the shard's index in values, or zero.
	values  []V
}

// at returns a shard's V, until the next call. One that is new to the shard is
// zero, or as it was left before a reset.
func (p *perShard[V]) at(shard batch.Shard) *V {
	if p.numbers[shard] == 0 {
		p.use(shard)
	}
	return &p.values[p.numbers[shard]-1]
}

func (p *perShard[V]) use(shard batch.Shard) {
	p.values = slices.Grow(p.values, 1)[:len(p.values)+1]
	p.numbers[shard] = uint16(len(p.values))
}

// all yields the shards that are in use, in order.
func (p *perShard[V]) all() iter.Seq2[batch.Shard, *V] {
	return func(yield func(batch.Shard, *V) bool) {
		for shard, n := range &p.numbers {
			if n > 0 && !yield(batch.Shard(shard), &p.values[n-1]) {
				return
			}
		}
	}
}

func (p *perShard[V]) reset() { *p = perShard[V]{values: p.values[:0]} }
