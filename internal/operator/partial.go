package operator

import (
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/planner"
)

// Combining pays only where keys repeat. So once a sample of keys has come with
// hardly a repeat, a stretch of records goes straight to the shards, and then
// another sample is taken.
const (
	sampleKeys   = 32 << 10
	bypassLength = 32 * sampleKeys
	mostKeys     = 512 << 10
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

func (b *bundle[A]) eachKey(yield func([]byte) bool) {
	for i, keys := 0, b.keys; i < len(b.sizes) && yield(keys[:b.sizes[i]]); i++ {
		keys = keys[b.sizes[i]:]
	}
}

// bundleSet is a parcel.
type bundleSet[A any] []bundle[A]

func (s bundleSet[A]) Size() (n int) {
	for i := range s {
		n += len(s[i].accs)
	}
	return n
}

// partial reduces a task's records by key, and sends them as a bundleSet at
// the end of the batch.
type partial[K comparable, T, A any] struct {
	visitor[batch.Pair[K, T]]
	encoded encodedKeys[K, T]
	agg     ops.Aggregator[T, A] // Its Add may be nil.
	// Add and Merge work in place, and cannot be undone. So with dead letters,
	// every record has to pass Init before it touches an accumulator.
	initAll bool
	merging bool

	table   keymap.Map[A]
	glance  keymap.Glance
	records int // How many have gone into the table.
	bypass  int // How many more go past it.
	bundles perShard[bundle[A]]
	sizes   struct{ keys, accs int } // Those of an average bundle of the last batch.
}

func newPartial[K comparable, T, A any](s *Step, keys *batch.KeyCodec[K], agg ops.Aggregator[T, A]) *partial[K, T, A] {
	p := &partial[K, T, A]{encoded: encodedKeys[K, T]{codec: keys}, agg: agg, initAll: s.hasDeadLetters() || agg.Add == nil}
	p.agg.Init = agg.Complete().Init
	p.visitor = visitor[batch.Pair[K, T]]{step: s, show: showPair[K, T], loop: p.add}
	p.undo = func(batch.Chunk[batch.Pair[K, T]], int) bool { return !p.merging }
	return p
}

func (p *partial[K, T, A]) Push(_ int, parcel Parcel) error {
	before, c := p.table.Len(), parcel.(batch.Chunk[batch.Pair[K, T]])
	p.encoded.load(c.Records)
	if p.bypass == 0 {
		p.table.Look(p.encoded.keys, &p.glance)
		p.records += len(c.Records)
	}
	if err := p.visit(c); err != nil {
		return err
	}
	switch keys := p.table.Len(); {
	case p.bypass > 0:
		p.bypass = max(0, p.bypass-len(c.Records))
	case before < sampleKeys && keys >= sampleKeys && p.records < keys+keys/10:
		p.bypass = bypassLength
		p.spill()
	case keys >= mostKeys:
		p.spill()
	}
	return nil
}

func (p *partial[K, T, A]) add(c batch.Chunk[batch.Pair[K, T]], at *Cursor) error {
	if p.bypass > 0 {
		return p.scatter(c.Records, at)
	}
	return p.combine(c.Records, at)
}

// combine takes records into the table.
func (p *partial[K, T, A]) combine(records []batch.Pair[K, T], at *Cursor) (err error) {
	for at.Next() {
		var one A
		if p.merging = false; p.initAll {
			if one, err = p.agg.Init(records[at.I].Value); err != nil {
				return err
			}
		}
		i, added := int(p.glance.Found[at.I]), false
		if i < 0 {
			key, err := p.encoded.key(at.I)
			if err != nil {
				return err
			}
			i, added = p.table.Add(key)
		}
		p.merging = true
		switch acc := &p.table.Values[i]; {
		case !added && p.agg.Add != nil:
			*acc, err = p.agg.Add(*acc, records[at.I].Value)
		case !added:
			*acc, err = p.agg.Merge(*acc, one)
		case p.initAll:
			*acc = one
		default:
			*acc, err = p.agg.Init(records[at.I].Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// scatter sends records past the table.
func (p *partial[K, T, A]) scatter(records []batch.Pair[K, T], at *Cursor) error {
	for p.merging = false; at.Next(); {
		key, err := p.encoded.key(at.I)
		if err != nil {
			return err
		}
		one, err := p.agg.Init(records[at.I].Value)
		if err != nil {
			return err
		}
		p.put(key, one)
	}
	return nil
}

func (p *partial[K, T, A]) put(key []byte, acc A) {
	shard := batch.ShardOf(key)
	b := p.bundles.at(shard)
	if b.accs == nil {
		keys, accs := p.sizes.keys*5/4, p.sizes.accs*5/4
		*b = bundle[A]{shard: shard, keys: make([]byte, 0, keys), sizes: make([]uint16, 0, accs), accs: make([]A, 0, accs)}
	}
	b.add(key, acc)
}

func (p *partial[K, T, A]) spill() {
	for i, acc := range p.table.Values {
		p.put(p.table.Key(i), acc)
	}
	p.table.Reset()
	p.records = 0
}

func (p *partial[K, T, A]) Finish() error {
	p.spill()
	p.encoded.release()
	all := make(bundleSet[A], 0, len(p.bundles.values))
	keys, accs := 0, 0
	for _, b := range p.bundles.all() {
		all, keys, accs, *b = append(all, *b), keys+len(b.keys), accs+len(b.accs), bundle[A]{}
	}
	if p.bundles.reset(); len(all) > 0 {
		p.sizes.keys, p.sizes.accs = keys/len(all), accs/len(all)
		p.step.send(Main, all)
	}
	return nil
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
		if e.Route != planner.ByKey {
			return e.Send(e.only(), p)
		}
		rest := p.(bundleSet[A])
		slices.SortFunc(rest, func(a, b bundle[A]) int { return e.Owners[a.shard] - e.Owners[b.shard] })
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
