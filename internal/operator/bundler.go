package operator

import (
	"slices"

	"github.com/tine/tine/batch"
)

// bundler sorts a batch's accumulators into a bundle for each shard.
type bundler[A any] struct {
	bundles [batch.Shards]*bundle[A]
	spare   *spareBundles[A]
	// staged has small bundles that stay in the processor's cache, and move to the large ones in one go.
	staged *[batch.Shards]bundle[A]
	usual  struct{ keys, accs int } // The sizes of an average bundle of the last batch.
}

const stagedAccs = 32

func (b *bundler[A]) of(shard batch.Shard) *bundle[A] {
	if b.bundles[shard] == nil {
		fresh, keys, accs := b.spare.get(), b.usual.keys*9/8, b.usual.accs*9/8
		*fresh = bundle[A]{shard, slices.Grow(fresh.keys, keys), slices.Grow(fresh.sizes, accs), slices.Grow(fresh.accs, accs)}
		b.bundles[shard] = fresh
	}
	return b.bundles[shard]
}

func (b *bundler[A]) put(key []byte, acc A) { b.of(batch.ShardOf(key)).add(key, acc) }

// stage is put for when there are very many.
func (b *bundler[A]) stage(key []byte, acc A) {
	if b.staged == nil {
		b.staged = new([batch.Shards]bundle[A])
	}
	shard := batch.ShardOf(key)
	small := &b.staged[shard]
	if small.add(key, acc); len(small.accs) == stagedAccs {
		b.unstage(shard)
	}
}

func (b *bundler[A]) unstage(shard batch.Shard) {
	small, large := &b.staged[shard], b.of(shard)
	large.keys, large.sizes, large.accs = append(large.keys, small.keys...), append(large.sizes, small.sizes...), append(large.accs, small.accs...)
	small.reset()
}

// take ends the batch.
func (b *bundler[A]) take() (all bundleSet[A]) {
	keys, accs := 0, 0
	for shard := range batch.Shards {
		if b.staged != nil && len(b.staged[shard].accs) > 0 {
			b.unstage(batch.Shard(shard))
		}
		if one := b.bundles[shard]; one != nil {
			all, keys, accs = append(all, one), keys+len(one.keys), accs+len(one.accs)
		}
	}
	if clear(b.bundles[:]); len(all) > 0 {
		b.usual.keys, b.usual.accs = keys/len(all), accs/len(all)
	}
	return all
}
