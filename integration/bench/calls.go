package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tine/tine/connect/generate"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

const (
	callTime     = 20 * time.Millisecond
	failingCalls = 100 // One record in so many.
	liveCalls    = 10_000
)

// callsJob is one way to run the calls.
type callsJob struct {
	sink    bool // Through ToFunc, and not the step.
	forGood bool // A record that fails does so at every attempt, and not only at its first.
	live    bool
}

func (j callsJob) String() string {
	name, fails := "Call", "once"
	if j.sink {
		name = "ToFunc"
	}
	if j.forGood {
		fails = "for good"
	}
	return fmt.Sprintf("%s, failing %s", name, fails)
}

// measureCalls runs slow calls with the default limits, on a backlog and on live input. The service is a function that
// sleeps, so the figures have no cost of a client or a server in them.
func measureCalls(s *session) error {
	records := max(failingCalls, int(200_000*s.scale))
	fmt.Printf("\ncalls: %d of %s each, of which 1 in %d fails, median of %d\n", records, callTime, failingCalls, s.runs)
	for _, job := range []callsJob{{}, {forGood: true}, {sink: true}, {sink: true, forGood: true}} {
		var backlog, live []time.Duration
		for range s.runs {
			job.live = false
			drained, err := job.run(s.dir, records)
			if err != nil {
				return fmt.Errorf("%s: %w", job, err)
			}
			job.live = true
			followed, err := job.run(s.dir, records)
			if err != nil {
				return fmt.Errorf("%s, on live input: %w", job, err)
			}
			backlog = append(backlog, drained)
			live = append(live, followed)
		}
		fmt.Printf("%s: %.0f records a second from a backlog; at %d a second, done %.2f s after the input\n",
			job, float64(records)/median(backlog), liveCalls, median(live)-float64(records)/liveCalls)
	}
	return nil
}

// run returns the time from the start until every record has its result or its dead letter.
func (j callsJob) run(dir string, records int) (took time.Duration, err error) {
	path := filepath.Join(dir, "calls.db")
	store, err := bolt.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, store.Close(), os.Remove(path)) }()

	service := &slowService{forGood: j.forGood, records: make([]calledRecord, records+1), done: make(chan struct{})}
	service.left.Store(int64(records))
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute+time.Duration(records)*time.Millisecond)
	defer cancel()
	began := time.Now()
	h, err := trident.Start(ctx, j.topology(service, records), store, trident.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- h.Wait() }()
	select {
	case <-service.done:
		took = time.Since(began)
	case err := <-ended:
		return 0, fmt.Errorf("it ended with %d records left: %w", service.left.Load(), err)
	}
	return took, errors.Join(h.Close(), service.check())
}

func (j callsJob) topology(service *slowService, records int) *trident.Topology {
	source := generate.Records(func(n int64) int64 { return n }).UpTo(int64(records))
	if j.live {
		source = source.PerSecond(liveCalls)
	}
	t := trident.New("calls")
	numbers := trident.From(t, "numbers", source)
	t.DeadLetters().ToFunc("letters", func(_ context.Context, _ string, letter trident.DeadLetter) error {
		n, err := strconv.ParseInt(letter.Record, 10, 64)
		if err == nil {
			service.settle(&service.records[n].letters)
		}
		return err
	})
	if j.sink {
		numbers.ToFunc("hook", func(ctx context.Context, _ string, n int64) error {
			_, err := service.negate(ctx, n)
			if err == nil {
				service.settle(&service.records[n].results)
			}
			return err
		}, trident.Calls{})
		return t
	}
	var last int64
	trident.Call(numbers, trident.Calls{}, service.negate).ToFunc("results", func(_ context.Context, _ string, result int64) error {
		n := -result
		if n <= last {
			return trident.BadRecord(fmt.Errorf("the result for record %d came after that for %d", n, last))
		}
		last = n
		service.settle(&service.records[n].results)
		return nil
	})
	return t
}

// slowService answers the calls, and counts what becomes of each record.
type slowService struct {
	forGood bool
	records []calledRecord // From 1.
	left    atomic.Int64
	done    chan struct{}
}

type calledRecord struct{ calls, results, letters atomic.Int32 }

func (s *slowService) negate(_ context.Context, n int64) (int64, error) {
	calls := s.records[n].calls.Add(1)
	time.Sleep(callTime)
	if n%failingCalls == 0 && (s.forGood || calls == 1) {
		return 0, errors.New("the service answered 500")
	}
	return -n, nil
}

func (s *slowService) settle(count *atomic.Int32) {
	count.Add(1)
	if s.left.Add(-1) == 0 {
		close(s.done)
	}
}

// check demands one result or one dead letter for each record, and no more calls than its failures account for.
func (s *slowService) check() error {
	for n := 1; n < len(s.records); n++ {
		want := [3]int32{1, 1, 0}
		switch {
		case n%failingCalls != 0:
		case s.forGood:
			want = [3]int32{4, 0, 1}
		default:
			want = [3]int32{2, 1, 0}
		}
		r := &s.records[n]
		if got := [3]int32{r.calls.Load(), r.results.Load(), r.letters.Load()}; got != want {
			return fmt.Errorf("record %d has %v calls, results and dead letters, and should have %v", n, got, want)
		}
	}
	return nil
}
