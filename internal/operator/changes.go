package operator

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/backfill"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
)

// Followed is a [Table] as the steps that follow its changes see it. They work on encoded rows, so their types are erased.
type Followed struct {
	table
	pair *Type
}

// Follow erases the types of a table.
//
//go:noinline
func Follow[K comparable, V any](t Table[K, V]) Followed {
	return Followed{t.erased(), TypeOf[batch.Pair[K, V]]()}
}

// Name returns that of the table.
func (f Followed) Name() string { return f.id.Name }

func (f Followed) decodePair(into Record, key, value []byte) error {
	return cmp.Or(f.keys.Decode(key, into), f.values.Decode(value, unsafe.Add(into, f.pair.pairValue().Offset)))
}

// readAt returns the values of some keys, with nil for none.
func (f Followed) readAt(s *Step, txid batch.TxID, keys [][]byte) ([][]byte, error) {
	values, err := s.read(s.ctx, f.id, txid, keys)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", f.id, err)
	}
	return values, nil
}

// setAside is [Step.setAside] for a row, which has no place in a source.
func (f Followed) setAside(s *Step, key, value []byte, err error) error {
	if s.Err() == nil && (!s.hasDeadLetters() || !BlamesRecord(err)) {
		return f.failedAt(s, key, err)
	}
	pair := f.pair.Make(1)
	_ = f.decodePair(pair.At(0), key, value) // The letter shows what it can.
	return s.setAside(place{origin: new(batch.Origin)}, failedInput{record: pair, keyed: true, onlyShown: true}, err)
}

// Observe makes the step that keeps a table send, on the port [Touched], the keys whose rows a batch may have changed.
func Observe(t Followed, inner Spec) Spec {
	open := inner.Open
	inner.Open = func(s *Step) Operator {
		o := &observer{Operator: open(s), step: s, id: t.id}
		if t.overflow == nil {
			return o
		}
		// A value can change in its overflow alone.
		updated := s.updated
		s.updated = func(shard batch.Shard, key []byte) {
			o.updated.add(key, nil)
			if updated != nil {
				updated(shard, key)
			}
		}
		return o
	}
	return inner
}

type observer struct {
	Operator
	step    *Step
	id      state.TableID
	updated rowSender
}

func (o *observer) Finish() error {
	if err := o.Operator.Finish(); err != nil {
		return err
	}
	touched := o.updated.take()
	for _, c := range o.step.Changes {
		if c.Table == o.id {
			touched = append(touched, shardRows{c.Shard, c.Rows})
		}
	}
	if len(touched) > 0 {
		o.step.send(Touched, touched)
	}
	return o.step.Err()
}

// Changes is a step that emits each row of a table that a batch leaves different, with its old and its new value.
// Input 0 has the table's touched keys. A derived table has a second, from the backfill.
//
//go:noinline
func Changes[K comparable, V any](t Followed, inputs int) Spec {
	return emitChanges(t, inputs, TypeOf[batch.Pair[K, ops.Change[V]]](), func(out *emitter, key, before, after []byte) error {
		pair := (*batch.Pair[K, ops.Change[V]])(out.add())
		change := &pair.Value
		*change = ops.Change[V]{HasOld: before != nil, HasNew: after != nil}
		return cmp.Or(t.keys.Decode(key, Record(pair)), t.decodeAny(before, Record(&change.Old)), t.decodeAny(after, Record(&change.New)))
	})
}

// decodeAny leaves into as it is if there is no value.
func (f Followed) decodeAny(value []byte, into Record) error {
	if value == nil {
		return nil
	}
	return f.values.Decode(value, into)
}

// Upserts is [Changes] with only the new values, as pairs.
func Upserts(t Followed, inputs int) Spec {
	return emitChanges(t, inputs, t.pair, func(out *emitter, key, _, after []byte) error {
		if after == nil {
			return nil
		}
		return t.decodePair(out.add(), key, after)
	})
}

func emitChanges(t Followed, inputs int, record *Type, emit func(out *emitter, key, before, after []byte) error) Spec {
	target := backfill.Target{Table: t.Name(), Announce: true}
	return Spec{Routers: toKeyOwners(target, inputs), Open: func(s *Step) Operator {
		return &changes{mailbox: mailbox{target: target}, step: s, table: t, out: newEmitter(s, Main, record), emit: emit}
	}}
}

const announcements = 1 // The input from the backfill.

type changes struct {
	mailbox
	step  *Step
	table Followed
	out   *emitter
	emit  func(out *emitter, key, before, after []byte) error
}

func (c *changes) Finish() error {
	if err := c.eachRun(c.finishRun); err != nil {
		return err
	}
	return c.out.finish()
}

func (c *changes) finishRun(run []touchedKey) error {
	s := c.step
	run = slices.DeleteFunc(run, func(k touchedKey) bool { return k.input != announcements && !s.Filled.Announced(c.table.id, k.key) })
	keys := keysOf(run)
	before, err := c.table.readAt(s, s.TxID-1, keys)
	if err != nil {
		return err
	}
	after, err := c.table.readAt(s, s.TxID, keys)
	if err != nil {
		return err
	}
	c.fitRuns(before, after)
	for i, key := range keys {
		if run[i].input == announcements {
			before[i] = nil
		}
		if sameValue(before[i], after[i]) {
			continue
		}
		if err := panics.Catch(func() error { return c.emit(c.out, key, before[i], after[i]) }); err != nil {
			return c.table.failedAt(s, key, err)
		}
	}
	return s.Err()
}

func sameValue(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }
