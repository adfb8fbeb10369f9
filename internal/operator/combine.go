package operator

import (
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/ops"
)

// Combine is a step that aggregates pairs with a combiner, in two halves. Each
// key that a batch touches comes out on [NewValues].
//
//go:noinline
func Combine[K comparable, T, A any](t Table[K, A], agg ops.Aggregator[T, A]) Spec {
	stored := t.erased()
	acc := TypeOf[A]()
	spare := new(spareBundles)
	careful := Reduce(t, 0, agg)
	withInit := agg
	withInit.Init = agg.Complete().Init
	return Spec{
		Routers: []Router{either(byShard(acc), careful.Routers[0])},
		Partial: func(s *Step) Operator {
			if s.Careful {
				return pass{s}
			}
			p := newPartial(s, stored, acc, spare, agg.Init != nil, agg.Add != nil)
			p.loops = loopsOf[K](p, withInit)
			return p
		},
		Open: func(s *Step) Operator {
			if s.Careful {
				return careful.Open(s)
			}
			c := newCombiner(s, stored, acc, TypeOf[batch.Pair[K, A]](), spare)
			c.merge = mergeLoops(c, agg.Merge)
			return c
		},
	}
}

// combiner is the second half. It works a shard at a time, so that its hash table
// and the shard's values stay in the processor's cache.
type combiner struct {
	step    *Step
	table   table
	values  *workingSet
	accs    buffer // One for each row of the working set.
	out     *emitter
	valueAt uintptr // Within a record of the output.
	bundles perShard[[]*bundle]
	spare   *spareBundles
	merge   merges
	row     int // The current one, for an error.
}

// merges is the part of a combiner that knows the types.
type merges struct {
	// bundle takes one into the accumulators, and stored puts the stored values before them.
	bundle func(*bundle) error
	stored func() error
}

func newCombiner(s *Step, t table, acc, pair *Type, spare *spareBundles) *combiner {
	c := &combiner{step: s, table: t, values: newWorkingSet(s, t.id), accs: newBuffer(acc), spare: spare}
	c.out = newEmitter(s, NewValues, pair)
	c.valueAt = pair.pairValue().Offset
	return c
}

//go:noinline
func mergeLoops[A any](c *combiner, merge func(a, b A) (A, error)) merges {
	var old A
	return merges{
		bundle: func(b *bundle) (err error) {
			keys := b.keys
			accs := unsafe.Slice((*A)(b.accs.data), len(b.sizes))
			for n, size := range b.sizes {
				c.row = c.values.Want(keys[:size])
				keys = keys[size:]
				if c.row == c.accs.n {
					*(*A)(c.accs.add()) = accs[n]
					continue
				}
				acc := (*A)(c.accs.At(c.row))
				if *acc, err = merge(*acc, accs[n]); err != nil {
					return err
				}
			}
			return nil
		},
		stored: func() (err error) {
			accs := unsafe.Slice((*A)(c.accs.data), c.accs.n)
			for row := range accs {
				c.row = row
				if stored := c.values.At(row); stored != nil {
					if err := c.table.values.Decode(stored, Record(&old)); err != nil {
						return err
					}
					if accs[row], err = merge(old, accs[row]); err != nil {
						return err
					}
				}
				if err := c.store(row, Record(&accs[row])); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func (c *combiner) Push(_ int, p Parcel) error {
	for _, b := range p.(bundleSet) {
		bundles := c.bundles.at(b.shard)
		*bundles = append(*bundles, b)
	}
	return nil
}

func (c *combiner) Finish() error {
	for shard, bundles := range c.bundles.all() {
		if err := c.finishShard(shard, *bundles); err != nil {
			return c.step.unattributed(err)
		}
		for _, b := range *bundles {
			c.spare.put(b)
		}
		clear(*bundles)
		*bundles = (*bundles)[:0]
		c.accs.reset()
	}
	c.bundles.reset()
	return c.out.finish()
}

func (c *combiner) finishShard(shard batch.Shard, bundles []*bundle) error {
	c.values.begin(shard)
	for _, b := range bundles {
		if err := panics.Catch(func() error { return c.merge.bundle(b) }); err != nil {
			return c.table.failedAt(c.step, c.values.Key(c.row), err)
		}
	}
	if err := c.values.load(); err != nil {
		return err
	}
	c.step.prefetchStrings(c.accs.Records)
	if err := panics.Catch(c.merge.stored); err != nil {
		return c.table.failedAt(c.step, c.values.Key(c.row), err)
	}
	return c.values.flush()
}

// store sets the value of a row, and emits it with its key. The step must not touch the value again.
func (c *combiner) store(row int, value Record) error {
	if _, err := c.values.encode(row, c.table.values, value); err != nil {
		return err
	}
	c.values.noteUpdate(row)
	if len(c.step.Outputs[NewValues]) == 0 {
		return nil
	}
	pair := c.out.add()
	c.accs.typ.copy(unsafe.Add(pair, c.valueAt), value, 1)
	return c.table.keys.Decode(c.values.Key(row), pair)
}
