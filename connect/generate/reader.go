package generate

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/tine/tine/batch"
)

const (
	blockRecords = 4096
	// recordBytes stands in for a record's size, which is not known when a batch is cut.
	recordBytes = 64
	// The bounds on how long a rate-limited source waits before it wakes the topology.
	minPause, maxPause = 5 * time.Millisecond, time.Hour
)

type reader[T any] struct {
	Source[T]
	from  batch.Resume
	count int64

	// credit is how many records the rate allowed at the time of the last read.
	credit float64
	last   time.Time
	timer  *time.Timer
}

func newReader[T any](s Source[T], from batch.Resume, count int64) *reader[T] {
	return &reader[T]{Source: s, from: from, count: count, credit: 1, last: time.Now()}
}

// due returns how many records may be read now.
func (r *reader[T]) due() int64 {
	left := max(0, r.end-r.count)
	if math.IsInf(r.rate, 1) {
		return left
	}
	now := time.Now()
	r.credit = min(r.credit+r.rate*now.Sub(r.last).Seconds(), r.rate+1)
	r.last = now
	if r.credit >= float64(left) {
		return left
	}
	return int64(r.credit)
}

// pause is how long it is until the next record.
func (r *reader[T]) pause() time.Duration {
	seconds := min((1-r.credit)/r.rate, maxPause.Seconds())
	return max(minPause, time.Duration(seconds*float64(time.Second)))
}

func (r *reader[T]) Read(ctx context.Context, left batch.Limit, emit func(batch.Block[T]) error) (cut batch.Cut, err error) {
	due := r.due()
	before := r.count
	// A drain ignores Wake, so wait here for the next record. Keep the wait short, so that the batch does not seem
	// to hang.
	if due == 0 && r.from.Drain && r.count < r.end {
		select {
		case <-time.After(min(r.pause(), 20*minPause)):
			due = r.due()
		case <-ctx.Done():
			return cut, ctx.Err()
		}
	}
	for due > 0 && left.Records > 0 && left.Bytes > 0 {
		n := int(min(due, int64(min(left.Records, blockRecords))))
		if err := emit(r.block(span{r.count + 1, int64(n)})); err != nil {
			return cut, err
		}
		r.count += int64(n)
		r.credit -= float64(n)
		due -= int64(n)
		left.Records -= n
		left.Bytes -= n * recordBytes
	}
	if r.count > before {
		stored, _ := json.Marshal(position{&r.count}) // A number cannot fail.
		cut.Positions = map[string][]byte{partition: stored}
	}
	if r.end < math.MaxInt64 {
		cut.Lag = max(0, r.end-r.count)
	}
	cut.More = due > 0 || r.from.Drain && r.count < r.end
	if !cut.More && r.count < r.end {
		r.stopTimer()
		r.timer = time.AfterFunc(r.pause(), r.from.Wake)
	}
	return cut, nil
}

func (r *reader[T]) block(b span) batch.Block[T] {
	block := batch.Block[T]{Partition: partition, First: b.First, Len: int(b.Len)}
	block.Decode = func(into []T) ([]T, error) { return r.compute(b, into), nil }
	if r.from.Shared {
		block.Ref = b.ref()
	}
	return block
}

func (r *reader[T]) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
	}
}

func (r *reader[T]) Close() error {
	r.stopTimer()
	return nil
}
