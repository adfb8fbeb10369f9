package operator

import (
	"cmp"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/backfill"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/ops"
)

// Regrouping is a table that has an accumulator for each group of another table's rows.
type Regrouping struct {
	// Table has the accumulators. With an aggregator that has a Remove, its step has one collection: see [subtraction].
	// Otherwise it has two: see [partials].
	Table Followed
	// Terms is no table. It has the codecs of a group's key and of what a row adds to the group.
	Terms Followed
	// Accumulator returns that of one task.
	Accumulator func() *Accumulator
}

// Regroup is the step of a regrouping. Its input has the moves of an index.
func Regroup(r Regrouping) Spec {
	return Spec{Routers: toKeyOwners(backfill.Target{}, 1), Open: func(s *Step) Operator {
		g := &regrouper{Regrouping: r, step: s, values: newWorkingSet(s, r.Table.id)}
		for _, c := range r.Table.collections {
			s.collections = append(s.collections, newEntries(s, c))
		}
		s.collections.follow(g.values)
		if acc := r.Accumulator(); acc.remove != nil {
			g.groups = &subtraction{acc, s.collections[0]}
		} else {
			g.groups = &partials{acc: acc, members: s.collections[0], nodes: s.collections[1]}
		}
		return g
	}}
}

// grouping is a way to keep the accumulator of the current group right.
type grouping interface {
	// apply returns the encoded accumulator after some moves, of which those that leave come first. It is nil for an empty group.
	apply(acc []byte, moves []move) ([]byte, error)
	// refuse notes that a row has not entered after all.
	refuse(row []byte)
}

type regrouper struct {
	Regrouping
	mailbox
	step   *Step
	values *workingSet
	groups grouping
	moves  []move
}

func (g *regrouper) Finish() error {
	err := g.eachShard(g.finishShard)
	g.moves = release(g.moves)
	return cmp.Or(err, g.step.Err())
}

func (g *regrouper) finishShard(shard batch.Shard) error {
	g.values.begin(shard)
	for row := range g.keys.Len() {
		g.values.Want(g.keys.Key(row))
		g.step.collections.want(g.keys.Key(row))
	}
	if err := g.values.load(); err != nil {
		return err
	}
	for row := range g.keys.Len() {
		g.moves = g.moves[:0]
		for _, entering := range [...]bool{false, true} {
			g.each(row, func(m message) {
				if (m.value[0] == enters) == entering {
					g.moves = append(g.moves, parseMove(m.value))
				}
			})
		}
		g.step.collections.turnTo(g.keys.Key(row))
		acc, err := g.apply(g.values.At(row), g.moves)
		if err != nil {
			if acc, err = g.applyOneByOne(g.keys.Key(row), g.values.At(row)); err != nil {
				return err
			}
		}
		g.values.SetAt(row, acc)
		g.step.collections.store()
	}
	return g.values.flush()
}

// apply leaves the collections at their checkpoint if it fails.
func (g *regrouper) apply(before []byte, moves []move) (after []byte, err error) {
	err = panics.Catch(func() (err error) {
		after, err = g.groups.apply(before, moves)
		return err
	})
	if err != nil {
		g.step.collections.restore()
	}
	return after, err
}

// applyOneByOne finds the rows that the aggregator fails on, and leaves them out. A row that cannot leave is no record's
// fault. It is tried again after the others, since a sum may overflow only on the way.
func (g *regrouper) applyOneByOne(group, acc []byte) ([]byte, error) {
	var refused [][]byte
	_, mayReorder := g.groups.(*subtraction)
	for moves := g.moves; len(moves) > 0; {
		var later []move
		for i, m := range moves {
			next, err := g.apply(acc, moves[i:i+1])
			switch {
			case err == nil:
				acc = next
				g.step.collections.save()
			case m.enters:
				if err := g.Terms.setAside(g.step, group, m.term, err); err != nil {
					return nil, err
				}
				refused = append(refused, m.row)
			case mayReorder && len(later)+1 < len(moves) && g.step.Err() == nil:
				later = append(later, m)
			default:
				return nil, cmp.Or(g.step.Err(), g.Terms.failedAt(g.step, group, err))
			}
		}
		moves = later
	}
	for _, row := range refused {
		g.groups.refuse(row)
	}
	return acc, nil
}

// Accumulator is one accumulator of an aggregator, whose types are erased. It takes encoded terms and accumulators.
type Accumulator struct {
	values *codec.Value
	value  Record
	empty  bool

	// add and merge also take an accumulator that is empty. remove is nil unless the aggregator has one.
	add, remove, merge func(encoded []byte) error
}

// NewAccumulator returns one that is empty.
//
//go:noinline
func NewAccumulator[T, A any](terms *codec.Codec[T], values *codec.Codec[A], agg ops.Aggregator[T, A]) *Accumulator {
	var acc, other A
	var term T
	agg = agg.Complete()
	a := &Accumulator{values: values.Untyped, value: Record(&acc), empty: true}
	a.add = func(encoded []byte) (err error) {
		switch err = terms.Decode(encoded, &term); {
		case err != nil:
		case a.empty:
			a.empty = false
			acc, err = agg.Init(term)
		default:
			acc, err = agg.Add(acc, term)
		}
		return err
	}
	a.merge = func(encoded []byte) (err error) {
		if a.empty {
			return a.load(encoded)
		}
		if err = values.Decode(encoded, &other); err == nil {
			acc, err = agg.Merge(acc, other)
		}
		return err
	}
	if agg.Remove != nil {
		a.remove = func(encoded []byte) (err error) {
			if err = terms.Decode(encoded, &term); err == nil {
				acc, err = agg.Remove(acc, term)
			}
			return err
		}
	}
	return a
}

// load and encode have nil for an accumulator that is empty.
func (a *Accumulator) load(encoded []byte) error {
	a.empty = encoded == nil
	if a.empty {
		return nil
	}
	return a.values.Decode(encoded, a.value)
}

func (a *Accumulator) encode() ([]byte, error) {
	if a.empty {
		return nil, nil
	}
	return a.values.Append([]byte{}, a.value)
}

// subtraction keeps a group by its aggregator's Add and Remove. The collection maps strings to numbers. It has the
// number of the group's rows under sizeEntry, and an entry for each row that was refused.
type subtraction struct {
	acc   *Accumulator
	notes *Entries
}

var sizeEntry, refusedMark = []byte("rows"), []byte("refused ")

func (s *subtraction) apply(before []byte, moves []move) (_ []byte, err error) {
	notes := s.notes.opened()
	size, refused := int64(0), notes.Len()
	if notes.Get(notes.textKey(nil, sizeEntry)) {
		size = *(*int64)(notes.Value)
		refused--
	}
	err = s.acc.load(before)
	for i := 0; i < len(moves) && err == nil; i++ {
		switch m := moves[i]; {
		case m.enters:
			size++
			err = s.acc.add(m.term)
		case refused > 0 && notes.Delete(notes.textKey(refusedMark, m.row)):
		case size == 1:
			size = 0
			s.acc.empty = true
		default:
			size--
			err = s.acc.remove(m.term)
		}
	}
	if err != nil {
		return nil, err
	}
	*(*int64)(notes.Value) = size
	if key := slices.Clone(notes.textKey(nil, sizeEntry)); size > 0 {
		notes.Set(key)
	} else {
		notes.Delete(key)
	}
	return s.acc.encode()
}

func (s *subtraction) refuse(row []byte) {
	s.notes.opened().set(s.notes.textKey(refusedMark, row), []byte("1"))
}
