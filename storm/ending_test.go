package storm_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident"
)

// closing is a bolt with a Close.
type closing struct {
	storm.BoltFunc[int]
	close func()
}

func (c *closing) Close() error {
	c.close()
	return nil
}

func TestAMessageIsNotAckedIfOneOfItsTuplesWentNowhere(t *testing.T) {
	topology, spout := storm.New("test"), &numbers{n: 1}
	lost := storm.AddBolt(topology, "lost", func(_ context.Context, _ storm.Task, out *storm.Output[int]) (storm.Bolt[int], error) {
		return &closing{func(_ context.Context, tuple storm.Tuple[int]) error {
			out.EmitDirect(999, tuple.Value, tuple.Anchor)
			out.Ack(tuple.Anchor)
			return nil
		}, func() { time.Sleep(100 * time.Millisecond) }}, nil // A slow Close gives a wrong ack time to arrive.
	}, spout.in(topology).Shuffle())
	collect(topology, "end", lost.Direct())
	failsWith(t, drain(t, topology), "task 999")
	equal(t, spout.acked.len(), 0)
}

func TestTheContextOfATaskThatFailsEndsBeforeItIsClosed(t *testing.T) {
	topology := storm.New("test")
	storm.AddBolt(topology, "strict", func(ctx context.Context, _ storm.Task, _ *storm.Output[int]) (storm.Bolt[int], error) {
		return &closing{func(context.Context, storm.Tuple[int]) error { return trident.BadRecord(errors.New("never")) }, func() { <-ctx.Done() }}, nil
	}, (&numbers{n: 1}).in(topology).Shuffle())
	h, _ := start(t, topology, newStore(t))
	eventually(t, "it stops", func() bool { return h.Health().Stopped })
	failsWith(t, h.Wait(), "never")
}

// finishing is a bolt that closes a channel in its Finish.
type finishing chan struct{}

func (finishing) Execute(context.Context, storm.Tuple[int]) error { return nil }

func (f finishing) Finish(context.Context) error {
	close(f)
	return nil
}

func TestACallThatIsAskedForBeforeTheEndIsMade(t *testing.T) {
	for range 20 { // The call would race with the end.
		topology, spout := storm.New("test"), &numbers{n: 1, emit: func(out *storm.SpoutOutput[int, int], n int) { out.Emit(n) }}
		stream := spout.in(topology)
		// A bolt in the spout's goroutine finishes once the spout has told the other bolts of its end.
		spoutEnded := make(finishing)
		storm.AddBolt(topology, "witness", func(context.Context, storm.Task, *storm.Output[int]) (storm.Bolt[int], error) {
			return spoutEnded, nil
		}, stream.None())
		seen, _ := collect(topology, "end", addBolt(topology, "later", func(_ storm.Task, out *storm.Output[int], tuple storm.Tuple[int]) error {
			<-spoutEnded
			out.Do(func() error {
				out.Emit(tuple.Value)
				return nil
			})
			return nil
		}, stream.Shuffle()).Shuffle())
		must(t, drain(t, topology))
		equal(t, seen.len(), 1)
	}
}

// opener is a source of one function.
type opener func(context.Context, batch.Resume) (batch.Reader[int], error)

func (open opener) Open(ctx context.Context, from batch.Resume) (batch.Reader[int], error) {
	return open(ctx, from)
}

func TestWakesDoNotPileUpForASpoutThatIsBusy(t *testing.T) {
	topology, wakes := storm.New("test"), make(chan func(), 1)
	storm.From(topology, "in", opener(func(ctx context.Context, from batch.Resume) (batch.Reader[int], error) {
		wakes <- from.Wake
		<-ctx.Done()
		return nil, ctx.Err()
	}))
	start(t, topology, newStore(t))
	equal(t, testing.AllocsPerRun(100_000, <-wakes), 0)
}
