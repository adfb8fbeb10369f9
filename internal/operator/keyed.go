package operator

import (
	"cmp"
	"context"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/ops"
)

// Cell is a key's value, while a function works on it.
type Cell[K comparable, V any] struct {
	CellState
	Key   K
	Value V
}

// CellState is the part of a [Cell] that has no type of the user's.
type CellState struct {
	Exists bool
	// Set says that the batch has set the value, which is news even if it is the same.
	Set bool

	step *Step

	// The rest is for a step that is [Timed].
	Schedule
	Tick eventtime.Tick
	// At is the time of the current record or alarm, and Due how far that alarm's queue has come.
	At, Due int64
	// Late marks the current record as late. If that makes it a bad record, it returns the error to fail with.
	Late func() error
}

// Keyed is a step that takes each key's value through the key's records, in
// source order. Input 0 has the records. The others, as many as deletes, have
// keys to delete, as Pair[K, struct{}].
//
//go:noinline
func Keyed[K comparable, T, V, U any](t Table[K, V], deletes int, call func(context.Context, *Cell[K, V], T, func(U)) error) Spec {
	stored := t.erased()
	spec := keyedSpec[K](stored, deletes, TypeOf[batch.Pair[K, T]]())
	spec.Open = func(s *Step) Operator {
		o := newKeyed(s, stored)
		cell, emit := bindCell[K, V, U](o)
		o.takeInput(func(pair Record) error { return call(s.ctx, cell, (*batch.Pair[K, T])(pair).Value, emit) })
		return o
	}
	return spec
}

// keyedSpec has the routers for some inputs of pairs, and then for those of keys to delete.
func keyedSpec[K comparable](t table, deletes int, pairs ...*Type) (spec Spec) {
	for _, input := range append(pairs, slices.Repeat([]*Type{TypeOf[batch.Pair[K, struct{}]]()}, deletes)...) {
		spec.Routers = append(spec.Routers, byKey(input, t.keys))
	}
	return spec
}

// Reduce is [Keyed] with an aggregator for its function.
//
//go:noinline
func Reduce[K comparable, T, A any](t Table[K, A], deletes int, agg ops.Aggregator[T, A]) Spec {
	agg = agg.Complete()
	return Keyed(t, deletes, func(_ context.Context, cell *Cell[K, A], record T, _ func(struct{})) (err error) {
		if cell.Exists {
			cell.Value, err = agg.Add(cell.Value, record)
		} else {
			cell.Value, err = agg.Init(record)
		}
		cell.Exists, cell.Set = true, true
		return err
	})
}

// keyed is the one operator that calls a function with a key's value. It takes a shard
// at a time, and within that a key at a time. With timers (alarms.go) it also rings the keys' alarms.
type keyed struct {
	held
	table     table
	values    *workingSet
	typed     typedCell
	replay    Replay
	sequencer *sequencer // Nil unless the records have times.
	alarms    *alarmed   // Nil unless the step is Timed.

	cell    *CellState
	row     int // That of the current key.
	current int // The index of the current record, or anAlarm.
	saved   checkpoint
	fatal   error

	results        []result
	output         buffer // A record for each result.
	out, newValues *emitter
}

// typedCell is the part of a keyed operator that knows the types.
type typedCell struct {
	key, value Record
	// setKey takes the key from a pair, and clearValue makes the value zero.
	setKey     func(pair Record)
	clearValue func()
	// calls has, for each input of records, what makes the call for a pair. Any further input has keys to delete.
	calls []func(pair Record) error
	// copyTo sets a pair to the key and its value.
	copyTo func(pair Record)
}

// checkpoint is a key's progress: its encoded value or nil, and the output so far.
type checkpoint struct {
	value    []byte
	set      bool
	schedule Schedule
	results  int
}

// result says where a record of the output is from.
type result struct {
	record int // The one whose place it takes, or anAlarm.
	at     int64
	key    int // As in alarmed.touched.
}

const anAlarm = -1

func newKeyed(s *Step, t table) *keyed {
	o := &keyed{held: held{step: s, keys: t.keys}, table: t, values: newWorkingSet(s, t.id)}
	for _, c := range t.collections {
		s.collections = append(s.collections, newEntries(s, c))
	}
	s.collections.follow(o.values)
	o.replay = Replay{Play: o.play, Save: o.save, Restore: o.restore, Store: o.storeAfterRecords, Retry: s.retry, Failed: o.setAside}
	return o
}

// bindCell gives an operator its cell, and returns that with the function by which calls emit.
//
//go:noinline
func bindCell[K comparable, V, U any](o *keyed) (*Cell[K, V], func(U)) {
	cell := new(Cell[K, V])
	o.bind(&cell.CellState, TypeOf[batch.Pair[K, U]](), TypeOf[batch.Pair[K, V]](), typedCell{
		key:        Record(&cell.Key),
		value:      Record(&cell.Value),
		setKey:     func(pair Record) { cell.Key = *(*K)(pair) },
		clearValue: func() { cell.Value = *new(V) },
		copyTo:     func(pair Record) { *(*batch.Pair[K, V])(pair) = batch.Pair[K, V]{Key: cell.Key, Value: cell.Value} },
	})
	return cell, func(u U) { *(*batch.Pair[K, U])(o.addResult()) = batch.Pair[K, U]{Key: cell.Key, Value: u} }
}

func (o *keyed) bind(cell *CellState, output, newValue *Type, typed typedCell) {
	o.cell = cell
	o.cell.step = o.step
	o.typed = typed
	o.output = newBuffer(output)
	o.out = newEmitter(o.step, Main, output)
	o.newValues = newEmitter(o.step, NewValues, newValue)
}

// takeInput gives the next input its call.
func (o *keyed) takeInput(call func(pair Record) error) { o.typed.calls = append(o.typed.calls, call) }

func (o *keyed) addResult() Record {
	r := result{record: o.current, at: o.cell.At}
	if o.alarms != nil {
		r.key = o.alarms.key
	}
	o.results = append(o.results, r)
	return o.output.add()
}

func (o *keyed) Finish() error {
	finish := o.finish
	if o.alarms != nil {
		finish = o.alarms.finish
	}
	if err := o.step.collections.expire(); err != nil {
		return err
	}
	if err := finish(); err != nil {
		return err
	}
	return o.step.collections.report()
}

func (o *keyed) finish() error {
	if err := o.eachShard(o.finishShard); err != nil {
		return err
	}
	o.emitResults()
	o.reset()
	return cmp.Or(o.out.finish(), o.newValues.finish())
}

func (o *keyed) finishShard(shard batch.Shard) error {
	o.values.begin(shard)
	for row := range o.groups.Len() {
		o.values.Want(o.groups.Key(row))
		o.step.collections.want(o.groups.Key(row))
	}
	if err := o.values.load(); err != nil {
		return err
	}
	for row := range o.groups.Len() {
		o.turnTo(row)
		if err := o.run(o.group(row)); err != nil {
			return o.failed(err)
		}
	}
	return o.values.flush()
}

// turnTo makes a row of the working set the current one, with its value for the checkpoint.
func (o *keyed) turnTo(row int) {
	o.row = row
	o.saved = checkpoint{value: o.values.At(row), results: len(o.results)}
	o.step.collections.turnTo(o.values.Key(row))
}

// run takes the current key through its records.
func (o *keyed) run(records []int) error {
	o.typed.setKey(o.records[records[0]].pair)
	return o.replay.Run(records)
}

// failed returns the error of the attempt, given that of the current key.
func (o *keyed) failed(err error) error {
	return cmp.Or(o.fatal, o.table.failedAt(o.step, o.values.Key(o.row), err))
}

func (o *keyed) play(record int) error {
	r := &o.records[record]
	switch {
	case o.step.halted.Load():
		return o.step.Err()
	case r.chunk.input >= len(o.typed.calls):
		o.cell.Exists, o.cell.Set = false, false
		o.typed.clearValue()
		o.step.collections.clear()
		return nil
	case o.alarms != nil:
		if err := o.alarms.before(record); err != nil {
			return err
		}
	}
	o.current = record
	return o.typed.calls[r.chunk.input](r.pair)
}

func (o *keyed) setAside(record int, err error) error {
	if o.fatal != nil {
		return o.fatal
	}
	if o.alarms != nil {
		o.alarms.isLate[record] = false
	}
	o.fatal = o.step.setAside(o.records[record].place, o.records[record].failed(), err)
	return o.fatal
}

// save leaves the checkpoint as it was if the value cannot be stored.
func (o *keyed) save() (err error) {
	next := checkpoint{set: o.cell.Set, schedule: o.cell.Schedule, results: len(o.results)}
	if o.cell.Exists {
		next.value, err = o.table.values.Append([]byte{}, o.typed.value)
	}
	if err == nil {
		o.saved = next
		o.step.collections.save()
	}
	return err
}

func (o *keyed) restore() error {
	o.results = o.results[:o.saved.results]
	o.output.n = o.saved.results
	o.cell.Exists = o.saved.value != nil
	o.cell.Set = o.saved.set
	o.cell.Schedule = o.saved.schedule
	o.step.collections.restore()
	if !o.cell.Exists {
		o.typed.clearValue()
		return nil
	}
	return o.table.values.Decode(o.saved.value, o.typed.value)
}

func (o *keyed) storeAfterRecords() error {
	if o.alarms != nil && o.alarms.typed.settle != nil {
		o.alarms.typed.settle()
	}
	return o.store()
}

// store keeps what the batch has made of the current key. Its collections come last, since only the value can fail.
func (o *keyed) store() error {
	updated, err := o.storeValue()
	if err != nil {
		return err
	}
	if o.step.collections.store() || updated {
		o.values.noteUpdate(o.row)
	}
	return nil
}

// storeValue counts a value that was changed in place as set, since later records of the batch have seen the change.
func (o *keyed) storeValue() (updated bool, _ error) {
	announces := len(o.step.Outputs[NewValues]) > 0
	if !o.cell.Exists {
		o.values.SetAt(o.row, nil)
		if announces && o.alarms != nil {
			o.alarms.dropNewValue()
		}
		return false, nil
	}
	changed, err := o.values.encode(o.row, o.table.values, o.typed.value)
	if err != nil || !changed && !o.cell.Set {
		return false, err
	}
	if !announces {
		return true, nil
	}
	var pair Record
	if o.alarms != nil {
		pair = o.alarms.addNewValue()
	} else {
		pair = o.newValues.add()
	}
	o.typed.copyTo(pair)
	if err := o.joinOverflow(pair); err != nil {
		o.fatal = o.failed(err)
	}
	return true, o.fatal
}

// emitResults emits those of alarms in the order of time, and then those of records, in the order of the input.
func (o *keyed) emitResults() {
	var none batch.Origin
	for _, i := range o.resultOrder() {
		from := place{&none, o.results[i].at}
		if record := o.results[i].record; record != anAlarm {
			from = o.records[record].place
		}
		o.out.copyFrom(from, o.output.At(int(i)))
	}
	o.results = o.results[:0]
	o.output.reset()
}

// resultOrder returns the indexes of the results. It is a counting sort by record.
func (o *keyed) resultOrder() []int32 {
	if len(o.results) == 0 {
		return nil
	}
	places := make([]int32, len(o.records)+2) // By the record plus one, so that the alarms come first.
	for _, r := range o.results {
		places[r.record+2]++
	}
	alarms := places[1]
	for i := 1; i < len(places); i++ {
		places[i] += places[i-1]
	}
	order := make([]int32, len(o.results))
	for i, r := range o.results {
		order[places[r.record+1]] = int32(i)
		places[r.record+1]++
	}
	slices.SortFunc(order[:alarms], func(i, j int32) int { return cmp.Or(cmp.Compare(o.results[i].at, o.results[j].at), cmp.Compare(i, j)) })
	return order
}
