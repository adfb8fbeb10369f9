package operator

import (
	"slices"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
)

// keyList is encoded keys, which may repeat.
type keyList struct {
	keys  []byte
	sizes []uint16 // Those of the keys, which follow each other in keys.
}

func (l *keyList) add(key []byte) {
	l.keys = append(l.keys, key...)
	l.sizes = append(l.sizes, uint16(len(key)))
}

func (l *keyList) reset() {
	l.keys = l.keys[:0]
	l.sizes = l.sizes[:0]
}

func (l *keyList) all(yield func([]byte) bool) {
	for i, keys := 0, l.keys; i < len(l.sizes) && yield(keys[:l.sizes[i]]); i++ {
		keys = keys[l.sizes[i]:]
	}
}

// bundle is accumulators of one shard with their keys.
type bundle struct {
	shard batch.Shard
	keyList
	accs buffer
}

func (b *bundle) reset() {
	b.keyList.reset()
	b.accs.reset()
}

// bundleSet is a parcel.
type bundleSet []*bundle

func (s bundleSet) Size() (n int) {
	for i := range s {
		n += s[i].accs.n
	}
	return n
}

// spareBundles holds those that have been merged, so that their memory serves the next batch.
type spareBundles struct{ pool sync.Pool }

func (s *spareBundles) get(t *Type) *bundle {
	if b, ok := s.pool.Get().(*bundle); ok {
		return b
	}
	return &bundle{accs: newBuffer(t)}
}

// put drops a bundle that was mostly empty. Or each in turn would serve the busiest shard, and keep that size.
func (s *spareBundles) put(b *bundle) {
	if b.accs.room > 4*b.accs.n+64 || cap(b.keys) > 4*len(b.keys)+1024 {
		return
	}
	b.reset()
	s.pool.Put(b)
}

// byShard routes bundles, which are given away and so need no copy.
func byShard(acc *Type) Router {
	return Router{Open: toOwners, Wire: func() (Wire, error) {
		accs, err := acc.Codec()
		return bundleWire{acc, accs}, err
	}}
}

func toOwners(e Edge) func(Parcel) error {
	return func(p Parcel) error {
		if e.Route != graph.ByKey {
			return e.Send(e.only(), p)
		}
		rest := p.(bundleSet)
		slices.SortFunc(rest, func(a, b *bundle) int { return e.Owners[a.shard] - e.Owners[b.shard] })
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
