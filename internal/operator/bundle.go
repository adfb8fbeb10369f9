package operator

import (
	"slices"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
)

// bundle is accumulators of one shard with their keys, which may repeat.
type bundle[A any] struct {
	shard batch.Shard
	keys  []byte
	sizes []uint16 // Those of the keys, which follow each other in keys.
	accs  []A
}

func (b *bundle[A]) add(key []byte, acc A) {
	b.keys = append(b.keys, key...)
	b.sizes = append(b.sizes, uint16(len(key)))
	b.accs = append(b.accs, acc)
}

func (b *bundle[A]) reset() {
	clear(b.accs)
	b.keys, b.sizes, b.accs = b.keys[:0], b.sizes[:0], b.accs[:0]
}

func (b *bundle[A]) eachKey(yield func([]byte) bool) {
	for i, keys := 0, b.keys; i < len(b.sizes) && yield(keys[:b.sizes[i]]); i++ {
		keys = keys[b.sizes[i]:]
	}
}

// bundleSet is a parcel.
type bundleSet[A any] []*bundle[A]

func (s bundleSet[A]) Size() (n int) {
	for i := range s {
		n += len(s[i].accs)
	}
	return n
}

// spareBundles holds those that have been merged, so that their memory serves the next batch.
type spareBundles[A any] struct{ pool sync.Pool }

func (s *spareBundles[A]) get() *bundle[A] {
	if b, ok := s.pool.Get().(*bundle[A]); ok {
		return b
	}
	return new(bundle[A])
}

// put drops a bundle that was mostly empty. Or each in turn would serve the busiest shard, and keep that size.
func (s *spareBundles[A]) put(b *bundle[A]) {
	if cap(b.accs) > 4*len(b.accs)+64 || cap(b.keys) > 4*len(b.keys)+1024 {
		return
	}
	b.reset()
	s.pool.Put(b)
}

// byShard routes bundles, which are given away and so need no copy.
func byShard[A any]() Router {
	return Router{Open: toOwners[A], Wire: func() (Wire, error) {
		acc, err := valueField[A]()
		return bundleWire[A]{acc}, err
	}}
}

func toOwners[A any](e Edge) func(Parcel) error {
	return func(p Parcel) error {
		if e.Route != graph.ByKey {
			return e.Send(e.only(), p)
		}
		rest := p.(bundleSet[A])
		slices.SortFunc(rest, func(a, b *bundle[A]) int { return e.Owners[a.shard] - e.Owners[b.shard] })
		for len(rest) > 0 {
			task, n := e.Owners[rest[0].shard], 1
			for n < len(rest) && e.Owners[rest[n].shard] == task {
				n++
			}
			if err := e.Send(task, rest[:n]); err != nil {
				return err
			}
			rest = rest[n:]
		}
		return nil
	}
}
