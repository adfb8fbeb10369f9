package storm_test

import (
	"context"
	"errors"
	"reflect"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/tine/tine/storm"
)

// counter emits the numbers below its limit, and then waits.
type counter struct {
	out   *storm.Stream[int]
	limit int
	sent  *atomic.Int64
}

func (c counter) Next(ctx context.Context) error {
	n := int(c.sent.Load())
	if n == c.limit {
		<-ctx.Done()
		return nil
	}
	defer c.sent.Add(1)
	return c.out.Emit(ctx, n)
}

func (counter) Close() error { return nil }

type bolt struct {
	execute func(ctx context.Context, n int) error
	closed  *atomic.Int64
}

func (b bolt) Execute(ctx context.Context, n int) error { return b.execute(ctx, n) }

func (b bolt) Close() error {
	b.closed.Add(1)
	return nil
}

type decimal struct{}

func (decimal) Append(dst []byte, n int) ([]byte, error) { return append(dst, strconv.Itoa(n)...), nil }
func (decimal) Decode(frame []byte) (int, error)         { return strconv.Atoi(string(frame)) }

// pipe is a counter that feeds a bolt of two tasks.
type pipe struct {
	storm.Topology
	sent, closed atomic.Int64
}

func newPipe(limit int, g storm.Grouping[int], execute func(ctx context.Context, task, n int) error) *pipe {
	return (&pipe{}).build(limit, g, execute)
}

func (p *pipe) build(limit int, g storm.Grouping[int], execute func(ctx context.Context, task, n int) error) *pipe {
	in := storm.AddBolt(&p.Topology, storm.BoltSpec[int]{
		Name: "bolt", Tasks: 2, Queue: 3, Wire: decimal{},
		Open: func(_ context.Context, task int) (storm.Bolt[int], error) {
			return bolt{func(ctx context.Context, n int) error { return execute(ctx, task, n) }, &p.closed}, nil
		},
	})
	p.AddSpout("spout", 1, func(context.Context, int) (storm.Spout, error) { return counter{in.Stream(0, g), limit, &p.sent}, nil })
	return p
}

func recordInto(got *[2][]int) func(context.Context, int, int) error {
	return func(_ context.Context, task, n int) error {
		got[task] = append(got[task], n)
		return nil
	}
}

func TestGroupings(t *testing.T) {
	for name, c := range map[string]struct {
		grouping storm.Grouping[int]
		want     [2][]int
	}{
		"shuffle": {storm.Shuffle[int](), [2][]int{{0, 2}, {1, 3}}},
		"all":     {storm.All[int](), [2][]int{{0, 1, 2, 3}, {0, 1, 2, 3}}},
		"global":  {storm.Global[int](), [2][]int{{0, 1, 2, 3}, nil}},
		"direct":  {storm.Direct(func(n int) int { return n / 3 }), [2][]int{{0, 1, 2}, {3}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var got [2][]int
			newPipe(4, c.grouping, recordInto(&got)).Run(t.Context())
			if synctest.Wait(); !reflect.DeepEqual(got, c.want) {
				t.Errorf("%s: got %v, want %v", name, got, c.want)
			}
		})
	}
}

func TestFullQueueHoldsTheSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPipe(100, storm.Global[int](), func(ctx context.Context, _, _ int) error {
			<-ctx.Done()
			return nil
		})
		p.Run(t.Context())
		if synctest.Wait(); p.sent.Load() != 4 {
			t.Errorf("%d tuples were sent, want one in hand and three queued", p.sent.Load())
		}
	})
}

func TestOneFailureClosesEveryTask(t *testing.T) {
	boom := errors.New("boom")
	p := newPipe(100, storm.Global[int](), func(context.Context, int, int) error { return boom })
	running := p.Run(t.Context())
	if <-running.Done(); !errors.Is(running.Err(), boom) || p.closed.Load() != 2 {
		t.Errorf("got %v with %d tasks closed", running.Err(), p.closed.Load())
	}
}

// link gives a process the tasks of one number.
type link struct {
	task   int
	peer   *storm.Topology
	frames *atomic.Int64
}

func (l link) Home(a storm.Address) string {
	if a.Task == l.task {
		return ""
	}
	return "peer"
}

func (l link) Send(ctx context.Context, _, to string, frame []byte) error {
	l.frames.Add(1)
	return l.peer.Receive(ctx, to, frame)
}

func TestOnlyTuplesForAnotherProcessAreEncoded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got [2][]int
		var frames atomic.Int64
		a, b := &pipe{}, &pipe{}
		a.Transport, b.Transport = link{0, &b.Topology, &frames}, link{1, &a.Topology, &frames}
		a.build(6, storm.Shuffle[int](), recordInto(&got))
		b.build(6, storm.Shuffle[int](), recordInto(&got))
		a.Run(t.Context())
		b.Run(t.Context())
		if synctest.Wait(); !reflect.DeepEqual(got, [2][]int{{0, 2, 4}, {1, 3, 5}}) || frames.Load() != 3 {
			t.Errorf("got %v in %d frames", got, frames.Load())
		}
		if b.Receive(t.Context(), "bolt", []byte("1\x00\x00\x00\x00\x00\x00\x00\x01")) == nil {
			t.Error("a process took a frame for a task of the other")
		}
	})
}
