package generate

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"math"

	"github.com/tine/tine/batch"
)

const partition = "generated"

// Source is a sequence of records that is computed as it is read.
type Source[T any] struct {
	record func(n int64) T
	end    int64
	rate   float64
}

// Records returns the source of record(1), record(2) and so on, without end and as fast as
// they are taken. After a restart it goes on with the first n that was not committed.
//
// record is called on many goroutines, and again for a retry. Let it depend on n alone.
func Records[T any](record func(n int64) T) Source[T] {
	return Source[T]{record: record, end: math.MaxInt64, rate: math.Inf(1)}
}

// UpTo ends the source with record n. A drain needs an end.
func (s Source[T]) UpTo(n int64) Source[T] {
	s.end = n
	return s
}

// PerSecond sets the rate, for all workers together. If the source falls behind, it catches up by at most one
// second's worth of records.
func (s Source[T]) PerSecond(records float64) Source[T] {
	s.rate = records
	return s
}

// position is what is stored. Count is a pointer so that other JSON is not taken for 0.
type position struct {
	Count *int64 `json:"generated"`
}

// Open implements [batch.Source].
func (s Source[T]) Open(_ context.Context, from batch.Resume) (batch.Reader[T], error) {
	switch {
	case s.record == nil || s.end < 0 || !(s.rate > 0):
		return nil, batch.Errorf(batch.ErrInvalid, "a generator needs a function, an end of zero or more, and a rate above zero")
	case from.Drain && s.end == math.MaxInt64:
		return nil, batch.Errorf(batch.ErrInvalid, "a generator without end cannot be drained: give it one with UpTo")
	}
	var count int64
	for name, stored := range from.Positions {
		var p position
		if json.Unmarshal(stored, &p) != nil || name != partition || p.Count == nil {
			return nil, batch.Errorf(batch.ErrMismatch, "its stored positions are not those of a generator: give the source a new name")
		}
		count = *p.Count
	}
	return newReader(s, from, count), nil
}

// Sharing lets each worker of a cluster compute its own blocks.
func (s Source[T]) Sharing() batch.Sharing[T] {
	return batch.Sharing[T]{Fetch: func(_ context.Context, ref []byte, into []T) ([]T, error) {
		var b span
		if _, err := binary.Decode(ref, binary.BigEndian, &b); err != nil {
			return into, batch.Errorf(batch.ErrMismatch, "a block is not one of a generator: run the same program on every worker")
		}
		return s.compute(b, into), nil
	}}
}

// span is the range of record numbers in a block. Encoded, it is the block's Ref.
type span struct{ First, Len int64 }

func (b span) ref() []byte {
	ref, _ := binary.Append(nil, binary.BigEndian, b) // It has a fixed size.
	return ref
}

func (s Source[T]) compute(b span, into []T) []T {
	for i := range b.Len {
		into = append(into, s.record(b.First+i))
	}
	return into
}
