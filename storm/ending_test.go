package storm_test

import (
	"context"
	"testing"
	"time"

	"github.com/tine/tine/storm"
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
		}, func() { time.Sleep(100 * time.Millisecond) }}, nil
	}, spout.in(topology).Shuffle())
	collect(topology, "end", lost.Direct())
	failsWith(t, drain(t, topology), "task 999")
	equal(t, spout.acked.len(), 0)
}
