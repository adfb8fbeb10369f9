package operator

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/tasks"
)

// sequencer puts a task's records in the order of their turns, which [eventtime.Order] defines.
// A record whose turn has not come, because another partition is behind, is stored as a timer in
// the queue waitingQueue, and joins the batch in which that comes due.
type sequencer struct {
	timers *timers
	keys   *codec.Key
	// pairs stands for the chunk of the records that have waited, which are pairs with [Stamped] values.
	pairs heldChunk
	// timeAt and valueAt are the offsets in a pair of the fields of that.
	timeAt, valueAt uintptr
	// records is nil if they cannot be stored, and unstorable then says why.
	records    *codec.Value
	unstorable error

	// ordered is the current batch. It is empty if the step has no order.
	ordered []sequenced
	// moved says that it is not in source order.
	moved bool
}

type sequenced struct {
	heldRecord
	turn int64
	// rank orders the partitions that have records with the same turn.
	rank uint64
	// waited says that it came in an earlier batch, and stray that it has no turn, and so comes at once.
	waited, stray bool
}

// waitingTimes is the size of the three times that begin the note of a record that waits.
const waitingTimes = 24

// waitedSequence puts the records that have waited before the blocks of their batch.
const waitedSequence = -1

func newSequencer(t *timers, keys *codec.Key, pairs *Type) *sequencer {
	s := &sequencer{timers: t, keys: keys, timeAt: pairs.pairValue().Offset}
	s.pairs.typ = pairs
	value := pairs.pairValue().Type.Field(1)
	s.valueAt = s.timeAt + value.Offset
	s.records, s.unstorable = codec.NewValue(value.Type)
	return s
}

func (s *sequencer) timeOf(pair Record) *int64 { return (*int64)(unsafe.Add(pair, s.timeAt)) }

// sequence takes a batch's records in source order, and returns those whose turns have come.
func (s *sequencer) sequence(records []heldRecord) ([]heldRecord, error) {
	tick := s.timers.tick()
	s.ordered = release(s.ordered)[:0]
	s.moved = false
	if tick.Order == nil {
		return records, nil
	}
	backlog, err := s.timers.fireWaiting(s, tick.Order.Release)
	if err != nil {
		return nil, err
	}
	waited := len(s.ordered)
	s.giveTurns(records, tick)
	if tick.Order.Single && waited == 0 && !backlog {
		return records, nil
	}
	if err := s.storeEarly(waited, tick, backlog); err != nil {
		return nil, err
	}
	byTurn := func(a, b sequenced) int {
		return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.rank, b.rank))
	}
	if !slices.IsSortedFunc(s.ordered, byTurn) {
		s.moved = true
		slices.SortStableFunc(s.ordered, byTurn)
	}
	s.moved = s.moved || waited > 0
	clear(records)
	records = records[:0]
	for _, r := range s.ordered {
		records = append(records, r.heldRecord)
	}
	return records, nil
}

func (s *sequencer) giveTurns(records []heldRecord, tick eventtime.Tick) {
	var origin batch.Origin
	rises := eventtime.Rises{Before: eventtime.Dawn}
	rank := uint64(0)
	s.ordered = slices.Grow(s.ordered, len(records))
	for _, r := range records {
		if *r.origin != origin && !tick.Order.Derived {
			origin = *r.origin
			rises = tick.Order.Of(origin.Source, origin.Partition)
			rank = xxh3.HashString(origin.Source + "\x00" + origin.Partition)
		}
		turn, ok := tick.Order.Turn(eventtime.Stamp{Sequence: origin.Sequence, Offset: r.offset, Time: *s.timeOf(r.pair)}, rises, tick.Now)
		if !ok {
			turn = tick.After[eventtime.Closing]
		}
		s.ordered = append(s.ordered, sequenced{heldRecord: r, turn: turn, rank: rank, stray: !ok})
	}
}

// storeEarly takes out the records from an index on that must wait, and stores them: those whose turns
// have not come, and with a backlog of stored records that are due, those that would overtake it.
func (s *sequencer) storeEarly(from int, tick eventtime.Tick, backlog bool) error {
	var early perShard[[]int]
	var scratch []byte
	all := s.ordered
	for i := from; i < len(all); i++ {
		missed := all[i].stray || all[i].turn < tick.Before[eventtime.Closing]
		if missed || !backlog && all[i].turn <= tick.Order.Release {
			continue
		}
		// A record whose key does not encode, or is too large, goes on to the step, which sets it aside.
		_ = panics.Catch(func() error {
			if key := s.keys.Bytes(all[i].pair, &scratch); len(key) <= batch.MaxKeySize {
				numbers := early.at(batch.ShardOf(key))
				*numbers = append(*numbers, i)
			}
			return nil
		})
	}
	for shard, numbers := range early.all() {
		s.timers.turnTo(shard)
		stored := s.timers.queues[shard][waitingQueue].first()
		for _, i := range *numbers {
			timer := s.timerOf(all[i], i)
			if all[i].turn <= tick.Order.Release && (stored == "" || string(timer) < stored) {
				continue
			}
			if err := s.store(all[i], timer); err != nil {
				return s.timers.step.failed(all[i].String(), err)
			}
			all[i].pair = nil
		}
		if err := s.timers.flush(); err != nil {
			return err
		}
	}
	s.ordered = slices.DeleteFunc(all, func(r sequenced) bool { return r.pair == nil })
	return nil
}

// timerOf returns a timer for a record's turn, whose subject is its rank, the txid and its number in the batch.
func (s *sequencer) timerOf(r sequenced, number int) []byte {
	subject := binary.BigEndian.AppendUint64(make([]byte, 0, 20), r.rank)
	subject = binary.BigEndian.AppendUint64(subject, uint64(s.timers.step.TxID))
	subject = binary.BigEndian.AppendUint32(subject, uint32(number))
	return s.timers.key(waitingQueue, r.turn, subject)
}

func (s *sequencer) store(r sequenced, timer []byte) error {
	if s.records == nil {
		return batch.Errorf(batch.ErrInvalid, "it must wait for a partition that is behind, "+
			"so give the step records of a type that a table could hold: %w", s.unstorable)
	}
	record, err := s.records.Append(nil, unsafe.Add(r.pair, s.valueAt))
	if err != nil {
		return err
	}
	note := codec.AppendTime(nil, r.turn)
	note = codec.AppendTime(note, *s.timeOf(r.pair))
	note = codec.AppendTime(note, r.offset)
	for _, field := range [][]byte{[]byte(r.origin.Source), []byte(r.origin.Partition), s.keys.Append(nil, r.pair), record} {
		note = tasks.AppendBytes(note, field)
	}
	s.timers.set(timer, note)
	return nil
}

func (*sequencer) expect(int, []byte) {}

// ring takes a stored record into the batch.
func (s *sequencer) ring(_ int, subject, note []byte) error {
	r := sequenced{turn: codec.ReadTime(note), rank: binary.BigEndian.Uint64(subject), waited: true}
	r.chunk = &s.pairs
	r.pair = s.pairs.typ.alloc(1)
	*s.timeOf(r.pair) = codec.ReadTime(note[8:])
	r.offset = codec.ReadTime(note[16:])
	in := &tasks.Frame{Rest: note[waitingTimes:]}
	r.origin = &batch.Origin{Source: string(in.Bytes()), Partition: string(in.Bytes()), Sequence: waitedSequence}
	key := in.Bytes()
	record := in.Bytes()
	err := cmp.Or(in.Err, s.unstorable)
	if err == nil {
		err = cmp.Or(s.keys.Decode(key, r.pair), s.records.Decode(record, unsafe.Add(r.pair, s.valueAt)))
	}
	if err != nil {
		err = fmt.Errorf("it was stored to wait for its turn, and does not decode: drain with the program that stored it: %w", err)
		return s.timers.step.failed(r.String(), batch.Mark(batch.ErrMismatch, err))
	}
	s.ordered = append(s.ordered, r)
	return nil
}
