package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident"
)

// numberSpout emits numbers, each when it is due or as fast as it may. A message's id is the time of its emit.
type numberSpout struct {
	out                *storm.SpoutOutput[int, time.Duration]
	total, sent, acked int
	perSecond          float64
	began              time.Time
	latencies          []time.Duration // Only at a set rate.
	ended              chan struct{}
}

func (s *numberSpout) Next(context.Context) error {
	due, now := s.total, time.Since(s.began)
	if s.perSecond > 0 {
		due = min(due, int(now.Seconds()*s.perSecond))
	}
	for ; s.sent < due && s.out.Room() > 0; s.sent++ {
		s.out.Emit(s.sent, s.out.Track(now))
	}
	return nil
}

func (s *numberSpout) Ack(_ context.Context, emitted time.Duration) error {
	s.acked++
	if s.perSecond > 0 {
		s.latencies = append(s.latencies, time.Since(s.began)-emitted)
	}
	if s.acked == s.total {
		close(s.ended)
	}
	return nil
}

func (*numberSpout) Fail(context.Context, time.Duration) error {
	return batch.Errorf(batch.ErrInvalid, "a message failed")
}

// runTuples sends numbers through a shuffle to one bolt, and by a field to another, with all defaults.
func runTuples(dir string, total int, perSecond float64) (*numberSpout, time.Duration, error) {
	s, t := &numberSpout{total: total, perSecond: perSecond}, storm.New("tuples")
	if perSecond > 0 {
		s.latencies = make([]time.Duration, 0, total)
	}
	var sum atomic.Int64
	ended := make(chan struct{})
	type output = storm.SpoutOutput[int, time.Duration]
	numbers := storm.AddSpout(t, "numbers", func(_ context.Context, _ storm.Task, out *output) (storm.Spout[time.Duration], error) {
		s.out, s.began, s.ended = out, time.Now(), ended
		return s, nil
	})
	doubled := storm.AddBasicBolt(t, "double", func(_ context.Context, n int, emit func(int)) error {
		emit(2 * n)
		return nil
	}, numbers.Shuffle())
	storm.AddBolt(t, "sum", func(_ context.Context, _ storm.Task, out *storm.Output[struct{}]) (storm.Bolt[int], error) {
		return &adder{out: out, all: &sum}, nil
	}, storm.Fields(doubled.Stream, func(n int) int { return n % 1000 }))

	path := filepath.Join(dir, "tuples.db")
	defer os.Remove(path)
	store, err := bolt.Open(path)
	if err != nil {
		return nil, 0, err
	}
	h, err := trident.Start(context.Background(), trident.Storm(t), store)
	if err != nil {
		return nil, 0, errors.Join(err, store.Close())
	}
	go func() {
		<-ended
		_ = h.Close() // Wait has the error.
	}()
	err = errors.Join(h.Wait(), store.Close())
	if want := int64(total) * int64(total-1); err == nil && sum.Load() != want {
		err = fmt.Errorf("the sum is %d, and should be %d", sum.Load(), want)
	}
	return s, time.Since(s.began), err
}

type adder struct {
	out *storm.Output[struct{}]
	sum int64
	all *atomic.Int64
}

func (a *adder) Execute(_ context.Context, n storm.Tuple[int]) error {
	a.sum += int64(n.Value)
	a.out.Ack(n.Anchor)
	return nil
}

func (a *adder) Finish(context.Context) error {
	a.all.Add(a.sum)
	return nil
}

func measureTuples(s *session) error {
	dir, runs, scale := s.dir, s.runs, s.scale
	const rate = 100_000
	total := int(math.Ceil(30e6 * scale))
	var times, p50s, p99s []time.Duration
	for range runs {
		_, took, err := runTuples(dir, total, 0)
		if err != nil {
			return err
		}
		paced, _, err := runTuples(dir, int(math.Ceil(10*rate*scale)), rate)
		if err != nil {
			return err
		}
		all := paced.latencies
		slices.Sort(all)
		times, p50s, p99s = append(times, took), append(p50s, all[len(all)/2]), append(p99s, all[len(all)*99/100])
	}
	fmt.Printf("\ntuples: a spout and two bolts with acking, median of %d\n"+
		"%.1f M messages a second; at %d a second, from emit to ack: p50 %.2f ms, p99 %.2f ms\n",
		runs, float64(total)/median(times)/1e6, rate, 1000*median(p50s), 1000*median(p99s))
	return nil
}
