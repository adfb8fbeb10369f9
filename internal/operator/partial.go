package operator

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/ops"
)

// Combining pays only where keys repeat. So once a sample of keys has come with
// hardly a repeat, a stretch of records goes straight to the shards, and then
// another sample is taken.
const (
	sampleKeys   = 32 << 10
	bypassLength = 32 * sampleKeys
	mostKeys     = 512 << 10
)

// partial reduces a task's records by key, and sends them as a bundleSet at
// the end of the batch.
type partial[K comparable, T, A any] struct {
	visitor[batch.Pair[K, T]]
	encoded encodedKeys[K, T]
	agg     ops.Aggregator[T, A] // Its Add may be nil.
	// Add and Merge work in place, and cannot be undone. So with dead letters,
	// every record has to pass Init before it touches an accumulator.
	initAll bool
	// But nothing changes a number or a string in place. If Init is only Add to zero, it is
	// then enough to ask it about a record that Add has failed on.
	recheck bool
	merging bool

	table   keymap.Map[A]
	glance  keymap.Glance
	records int // How many have gone into the table.
	bypass  int // How many more go past it.
	out     bundler[A]
}

func newPartial[K comparable, T, A any](s *Step, table Table[K, A], agg ops.Aggregator[T, A], spare *spareBundles[A]) *partial[K, T, A] {
	p := &partial[K, T, A]{encoded: encodedKeys[K, T]{codec: table.Keys}, agg: agg, out: bundler[A]{spare: spare}}
	p.recheck = s.hasDeadLetters() && agg.Init == nil && table.Values != nil && table.Values.Schema().Encoding == codec.Text
	p.initAll = s.hasDeadLetters() && !p.recheck || agg.Add == nil
	p.agg.Init = agg.Complete().Init
	p.visitor = visitor[batch.Pair[K, T]]{step: s, show: showPair[K, T], loop: p.add, undo: p.isBad}
	p.retract = func() bool { return !p.merging }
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
func (p *partial[K, T, A]) combine(records []batch.Pair[K, T], at *Cursor) error {
	found := p.glance.Found[:len(records)]
	for p.merging = true; at.Next(); {
		i, record := found[at.I], records[at.I].Value
		if i < 0 || p.initAll {
			if err := p.initAndCombine(at.I, record); err != nil {
				return err
			}
			continue
		}
		acc := &p.table.Values[i]
		next, err := p.agg.Add(*acc, record)
		if err != nil {
			return err
		}
		*acc = next
	}
	return nil
}

// initAndCombine is for a record that must pass Init, or whose key was new at the start of its chunk.
func (p *partial[K, T, A]) initAndCombine(n int, record T) (err error) {
	var one A
	p.merging = false
	i, added, inits := int(p.glance.Found[n]), false, p.initAll || p.recheck
	if inits {
		if one, err = p.agg.Init(record); err != nil {
			return err
		}
	}
	if i < 0 {
		key, err := p.encoded.key(n)
		if err != nil {
			return err
		}
		i, added = p.table.Add(key)
	}
	p.merging = true
	switch acc := p.table.Values[i]; {
	case !added && p.agg.Add != nil:
		one, err = p.agg.Add(acc, record)
	case !added:
		one, err = p.agg.Merge(acc, one)
	case !inits:
		one, err = p.agg.Init(record)
	}
	if err == nil {
		p.table.Values[i] = one
	}
	return err
}

// isBad reports whether a record whose call has failed has left no trace, and is to blame.
func (p *partial[K, T, A]) isBad(c batch.Chunk[batch.Pair[K, T]], i int) bool {
	return !p.merging || p.recheck && tasks.Protect(func() error {
		_, err := p.agg.Init(c.Records[i].Value)
		return err
	}) != nil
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
		p.out.stage(key, one)
	}
	return nil
}

func (p *partial[K, T, A]) spill() {
	for i, acc := range p.table.Values {
		p.out.put(p.table.Key(i), acc)
	}
	p.table.Reset()
	p.records = 0
}

func (p *partial[K, T, A]) Finish() error {
	p.spill()
	p.encoded.release()
	if all := p.out.take(); len(all) > 0 {
		p.step.send(Main, all)
	}
	return nil
}
