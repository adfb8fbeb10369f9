package operator

import (
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/internal/panics"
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

// partial reduces a task's records by key, and sends them as a bundleSet at the end of the batch.
type partial struct {
	visitor
	loops   combinerLoops
	encoded encodedKeys

	// Add and Merge work in place, and cannot be undone. So with dead letters,
	// every record has to pass Init before it touches an accumulator.
	initAll bool
	// But nothing changes a number or a string in place. If Init is only Add to zero, it is
	// then enough to ask it about a record that Add has failed on.
	recheck bool
	merging bool // The current call may have changed an accumulator.

	table   keymap.Set
	accs    buffer // One for each key of the table.
	glance  keymap.Glance
	records int // How many have gone into the table.
	bypass  int // How many more go past it.
	out     bundler
}

// combinerLoops is the part of a partial that knows the types.
type combinerLoops struct {
	// combine takes records into the table, and scatter sends them past it.
	combine, scatter loop
	// init is the aggregator's Init, for its error alone.
	init func(Record) error
}

func newPartial(s *Step, t table, acc *Type, spare *spareBundles, hasInit, hasAdd bool) *partial {
	p := &partial{encoded: encodedKeys{codec: t.keys}, accs: newBuffer(acc), out: bundler{acc: acc, spare: spare}}
	p.recheck = s.hasDeadLetters() && !hasInit && t.values.Schema().Encoding == codec.Text
	p.initAll = s.hasDeadLetters() && !p.recheck || !hasAdd
	p.visitor = visitor{step: s, keyed: true, loop: p.add, undo: p.isBad, retract: func() bool { return !p.merging }}
	return p
}

// loopsOf returns those of an aggregator whose Init is set, and whose Add may be nil.
//
//go:noinline
func loopsOf[K comparable, T, A any](p *partial, agg ops.Aggregator[T, A]) combinerLoops {
	// slow is for a record that must pass Init, or whose key was new at the start of its chunk.
	slow := func(n int, record T) (err error) {
		var one A
		inits := p.initAll || p.recheck
		p.merging = false
		if inits {
			if one, err = agg.Init(record); err != nil {
				return err
			}
		}
		found, added, err := p.find(n)
		if err != nil {
			return err
		}
		p.merging = true
		acc := (*A)(found)
		switch {
		case !added && agg.Add != nil:
			one, err = agg.Add(*acc, record)
		case !added:
			one, err = agg.Merge(*acc, one)
		case !inits:
			one, err = agg.Init(record)
		}
		if err == nil {
			*acc = one
		}
		return err
	}
	combine := func(c chunk, at *cursor) error {
		records := unsafe.Slice((*batch.Pair[K, T])(c.data), c.n)
		found := p.glance.Found[:c.n]
		for p.merging = true; at.next(); {
			i, record := found[at.i], records[at.i].Value
			if i < 0 || p.initAll {
				if err := slow(at.i, record); err != nil {
					return err
				}
				continue
			}
			acc := (*A)(unsafe.Add(p.accs.data, uintptr(i)*unsafe.Sizeof(*new(A))))
			next, err := agg.Add(*acc, record)
			if err != nil {
				return err
			}
			*acc = next
		}
		return nil
	}
	scatter := func(c chunk, at *cursor) error {
		records := unsafe.Slice((*batch.Pair[K, T])(c.data), c.n)
		for p.merging = false; at.next(); {
			key, err := p.encoded.key(at.i)
			if err != nil {
				return err
			}
			one, err := agg.Init(records[at.i].Value)
			if err != nil {
				return err
			}
			*(*A)(p.out.stage(key)) = one
		}
		return nil
	}
	return combinerLoops{combine, scatter, func(record Record) error {
		_, err := agg.Init((*batch.Pair[K, T])(record).Value)
		return err
	}}
}

// find returns the accumulator of the key of record n of the chunk. One that is added is zero.
func (p *partial) find(n int) (acc Record, added bool, _ error) {
	if i := p.glance.Found[n]; i >= 0 {
		return p.accs.At(int(i)), false, nil
	}
	key, err := p.encoded.key(n)
	if err != nil {
		return nil, false, err
	}
	i, added := p.table.Add(key)
	if added {
		return p.accs.add(), true, nil
	}
	return p.accs.At(i), false, nil
}

func (p *partial) Push(_ int, parcel Parcel) error {
	before := p.table.Len()
	c := parcel.(chunk)
	p.encoded.load(c.Records)
	if p.bypass == 0 {
		p.table.Look(p.encoded.keys, &p.glance)
		p.records += c.n
	}
	if err := p.visit(c); err != nil {
		return err
	}
	switch keys := p.table.Len(); {
	case p.bypass > 0:
		p.bypass = max(0, p.bypass-c.n)
	case before < sampleKeys && keys >= sampleKeys && p.records < keys+keys/10:
		p.bypass = bypassLength
		p.spill()
	case keys >= mostKeys:
		p.spill()
	}
	return nil
}

func (p *partial) add(c chunk, at *cursor) error {
	if p.bypass > 0 {
		return p.loops.scatter(c, at)
	}
	return p.loops.combine(c, at)
}

// isBad reports whether a record whose call has failed has left no trace, and is to blame.
func (p *partial) isBad(c chunk, i int) bool {
	return !p.merging || p.recheck && panics.Catch(func() error { return p.loops.init(c.At(i)) }) != nil
}

func (p *partial) spill() {
	for i := range p.accs.n {
		p.accs.typ.copy(p.out.put(p.table.Key(i)), p.accs.At(i), 1)
	}
	p.table.Reset()
	p.accs.reset()
	p.records = 0
}

func (p *partial) Finish() error {
	p.spill()
	p.encoded.release()
	if all := p.out.take(); len(all) > 0 {
		p.step.send(Main, all)
	}
	return nil
}
