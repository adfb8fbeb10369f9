package operator

import (
	"slices"

	"github.com/tine/tine/batch"
)

// bundler sorts a batch's accumulators into a bundle for each shard.
type bundler struct {
	acc     *Type
	bundles [batch.Shards]*bundle
	spare   *spareBundles
	// staged has small bundles that stay in the processor's cache, and move to the large ones in one go.
	staged *[batch.Shards]bundle
	usual  struct{ keys, accs int } // The sizes of an average bundle of the last batch.
}

const stagedAccs = 32

func (b *bundler) of(shard batch.Shard) *bundle {
	if b.bundles[shard] == nil {
		fresh := b.spare.get(b.acc)
		keys := b.usual.keys * 9 / 8
		accs := b.usual.accs * 9 / 8
		fresh.shard = shard
		fresh.keys = slices.Grow(fresh.keys, keys)
		fresh.sizes = slices.Grow(fresh.sizes, accs)
		fresh.accs.reserve(accs)
		b.bundles[shard] = fresh
	}
	return b.bundles[shard]
}

// put adds a key, and returns its accumulator, which the caller must set at once.
func (b *bundler) put(key []byte) Record {
	to := b.of(batch.ShardOf(key))
	to.add(key)
	return to.accs.add()
}

// stage is put for when there are very many.
func (b *bundler) stage(key []byte) Record {
	if b.staged == nil {
		b.staged = new([batch.Shards]bundle)
		for shard := range b.staged {
			b.staged[shard].accs = newBuffer(b.acc)
		}
	}
	shard := batch.ShardOf(key)
	small := &b.staged[shard]
	if small.accs.n == stagedAccs {
		b.unstage(shard)
	}
	small.add(key)
	return small.accs.add()
}

func (b *bundler) unstage(shard batch.Shard) {
	small := &b.staged[shard]
	large := b.of(shard)
	large.keys = append(large.keys, small.keys...)
	large.sizes = append(large.sizes, small.sizes...)
	large.accs.append(small.accs.Records)
	small.reset()
}

// take ends the batch.
func (b *bundler) take() (all bundleSet) {
	keys, accs := 0, 0
	for shard := range batch.Shards {
		if b.staged != nil && b.staged[shard].accs.n > 0 {
			b.unstage(batch.Shard(shard))
		}
		if one := b.bundles[shard]; one != nil {
			all = append(all, one)
			keys += len(one.keys)
			accs += one.accs.n
		}
	}
	clear(b.bundles[:])
	if len(all) > 0 {
		b.usual.keys = keys / len(all)
		b.usual.accs = accs / len(all)
	}
	return all
}
