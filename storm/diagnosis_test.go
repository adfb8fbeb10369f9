package storm_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/query"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// With this time-out, a wait of a second counts as being stuck.
var impatient = trident.WithBatchTimeout(2 * time.Second)

func diagnosed(t *testing.T, h *trident.Handle, level query.Level, pattern string) (status query.Status) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the diagnosis was %+v", status.Diagnosis)
		}
	}()
	eventually(t, "the diagnosis is "+pattern, func() bool {
		status, _ = h.Status(t.Context())
		return status.Diagnosis.Level == level && regexp.MustCompile(pattern).MatchString(status.Diagnosis.Text)
	})
	return status
}

func TestASourceThatStaysDownIsStuck(t *testing.T) {
	t.Parallel()
	topology, up := storm.New("test"), atomic.Bool{}
	storm.From(topology, "in", opener(func(ctx context.Context, from batch.Resume) (batch.Reader[int], error) {
		if up.Load() {
			return tridenttest.NewFeed(1).Open(ctx, from)
		}
		time.Sleep(50 * time.Millisecond) // So each recovery seems to have worked.
		return nil, trident.Transient(errors.New("it is down"))
	}))
	h, _ := start(t, topology, newStore(t), impatient)
	const down = `held up for .*: spout in .* it is down$`
	diagnosed(t, h, query.Stuck, down)
	retries := h.Metrics().Retries
	eventually(t, "it has been retried twice more", func() bool {
		if status, _ := h.Status(t.Context()); status.Diagnosis.Level != query.Stuck {
			t.Fatalf("the diagnosis is %+v", status.Diagnosis)
		}
		return h.Metrics().Retries >= retries+2
	})
	up.Store(true)
	diagnosed(t, h, query.Healthy, "")
}

func TestABacklogShowsBeforeAnyOfItIsAcked(t *testing.T) {
	t.Parallel()
	topology, path := storm.New("test"), filepath.Join(t.TempDir(), "lines")
	must(t, os.WriteFile(path, []byte(strings.Repeat("123456789\n", 100_000)), 0o600))
	(&holder{}).in(topology, storm.As(storm.From(topology, "in", file.Lines(path)).MaxPending(10).Timeout(time.Hour).Shuffle(), func(string) int { return 0 }))
	h, _ := start(t, topology, newStore(t))
	diagnosed(t, h, query.Behind, `^1.0 MB behind`)
}

func TestABoltThatTurnsSlowStillHasItsAcksSent(t *testing.T) {
	t.Parallel()
	topology, spout := storm.New("test"), &numbers{n: 30}
	storm.AddBasicBolt(topology, "uneven", func(_ context.Context, n int, _ func(int)) error {
		if n == 30 && spout.acked.len() < 16 {
			t.Errorf("only %d are acked", spout.acked.len())
		}
		if n > 15 && spout.acked.len() < 16 {
			time.Sleep(500 * time.Millisecond)
		}
		return nil
	}, spout.in(topology).Global())
	must(t, drain(t, topology))
}

func TestASlowBoltInItsSpoutsGoroutineHoldsUpNoAcks(t *testing.T) {
	t.Parallel()
	topology, spout := storm.New("test"), &numbers{n: 10}
	storm.AddBasicBolt(topology, "slow", func(_ context.Context, n int, _ func(int)) error {
		equal(t, spout.acked.len(), n-1)
		time.Sleep(20 * time.Millisecond)
		return nil
	}, spout.in(topology).None())
	must(t, drain(t, topology))
}

func TestABoltThatHangsInItsSendersGoroutineIsNamed(t *testing.T) {
	t.Parallel()
	topology := storm.New("test")
	storm.AddBasicBolt(topology, "hung", func(ctx context.Context, _ int, _ func(int)) error {
		<-ctx.Done()
		return nil
	}, (&numbers{n: 1}).in(topology).None())
	h, _ := start(t, topology, newStore(t), impatient)
	equal(t, diagnosed(t, h, query.Stuck, `^spout numbers or bolt hung has not returned`).Components[1].Tasks, 1)
}

func TestASlowBoltWithABacklogIsBehindAndNothingTimesOut(t *testing.T) {
	t.Parallel()
	topology, spout := storm.New("test"), &numbers{n: 100_000}
	storm.AddBasicBolt(topology, "slow", func(context.Context, int, func(int)) error {
		time.Sleep(10 * time.Millisecond)
		return nil
	}, spout.in(topology).Timeout(20*time.Second).Shuffle()).Parallelism(1)
	h, _ := start(t, topology, newStore(t))
	status := diagnosed(t, h, query.Behind, `^working at .*; bolt slow is the busiest`)
	if pending := status.Components[0].Pending; pending > 2000 || spout.failed.len() > 0 {
		t.Errorf("%d messages are pending, which is more than the bolt can do in time, and %d have failed", pending, spout.failed.len())
	}
}

func TestAMessageThatIsNeverAckedHoldsUpNoOthers(t *testing.T) {
	t.Parallel()
	topology, spout := storm.New("test"), &numbers{n: 1}
	(&holder{}).in(topology, spout.in(topology).Timeout(20*time.Millisecond).Shuffle())
	start(t, topology, newStore(t))
	eventually(t, "it times out", func() bool { return spout.failed.len() == 1 })
	room := make(chan int, 1)
	spout.out.Do(func() error {
		room <- spout.out.Room()
		return nil
	})
	equal(t, <-room, 32)
}

func TestASpoutThatGetsOnlyFailuresIsStuck(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		acks  int
		err   error
		cause string
	}{
		"never acks": {0, nil, `a message was not acked within 300ms; bolt faulty has yet to ack \d+ tuples?`},
		"acks twice": {2, nil, `a message was not acked within 300ms; bolt faulty acks some tuples twice`},
		"fails":      {0, errors.New("it is down"), `bolt faulty: it is down$`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topology, mended := storm.New("test"), atomic.Bool{}
			addBolt(topology, "faulty", func(_ storm.Task, out *storm.Output[int], tuple storm.Tuple[int]) error {
				if mended.Load() {
					out.Ack(tuple.Anchor)
					return nil
				}
				for range c.acks {
					out.Ack(tuple.Anchor)
				}
				return c.err
			}, storm.From(topology, "in", tridenttest.NewFeed(1, 2)).Timeout(300*time.Millisecond).Shuffle())
			h, _ := start(t, topology, newStore(t), impatient)
			diagnosed(t, h, query.Stuck, `^spout in has had no message acked for [\d.]+ s: .*`+c.cause)
			mended.Store(true)
			diagnosed(t, h, query.Healthy, "")
		})
	}
}
