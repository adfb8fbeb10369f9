package storm_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestAnErrorFailsItsMessage(t *testing.T) {
	topology, spout := storm.New("test"), &numbers{n: 4}
	doubled := storm.AddBasicBolt(topology, "double", func(_ context.Context, n int, emit func(int)) error {
		emit(n)
		emit(-n)
		return nil
	}, spout.in(topology).Shuffle())
	storm.AddBasicBolt(topology, "picky", func(_ context.Context, n int, _ func(int)) error {
		if n == -3 {
			return errors.New("not this one")
		}
		return nil
	}, doubled.Shuffle())
	h, _ := start(t, topology, newStore(t))
	eventually(t, "all have ended", func() bool { return spout.acked.len()+spout.failed.len() == 4 })
	equal(t, [2][]int{sorted(&spout.acked), sorted(&spout.failed)}, [2][]int{{1, 2, 4}, {3}})
	eventually(t, "the status shows it", func() bool {
		s, _ := h.Status(t.Context())
		return len(s.Errors) == 1 && s.Errors[0].Text == "bolt picky: not this one" && s.Components[0].Acked.Total == 3 && s.Components[2].Failed.Total == 1
	})
}

func TestATupleWithNoAnchorIsNotWaitedFor(t *testing.T) {
	topology, spout, end := storm.New("test"), &numbers{n: 2}, &holder{}
	end.in(topology, addBolt(topology, "loose", func(_ storm.Task, out *storm.Output[int], tuple storm.Tuple[int]) error {
		out.Emit(tuple.Value)
		out.Ack(tuple.Anchor)
		return nil
	}, spout.in(topology).Shuffle()).Shuffle())
	must(t, drain(t, topology))
	equal(t, [2]int{spout.acked.len(), end.tuples.len()}, [2]int{2, 2})
}

func TestAMessageTimesOutOnce(t *testing.T) {
	topology, spout, end := storm.New("test"), &numbers{n: 3}, &holder{}
	end.in(topology, spout.in(topology).Timeout(20*time.Millisecond).Shuffle())
	h, _ := start(t, topology, newStore(t))
	eventually(t, "they fail", func() bool { return spout.failed.len() == 3 })
	end.ack(end.await(t, 3)...)
	must(t, h.Close())
	equal(t, [2][]int{sorted(&spout.acked), sorted(&spout.failed)}, [2][]int{nil, {1, 2, 3}})
}

func TestPendingMessagesAreCapped(t *testing.T) {
	topology, end := storm.New("test"), &holder{}
	spout := &numbers{n: 20}
	spout.emit = func(out *storm.SpoutOutput[int, int], n int) {
		if pending := n - spout.acked.len(); pending > 5 {
			t.Errorf("%d messages are pending", pending)
		}
		out.Emit(n, out.Track(n))
	}
	end.in(topology, spout.in(topology).MaxPending(5).Shuffle())
	h, _ := start(t, topology, newStore(t), trident.WithDrain())
	for i := range 20 {
		end.ack(end.await(t, min(i+5, 20))[i])
	}
	must(t, h.Wait())
	equal(t, spout.acked.all(), upTo(20))
}

func TestASlowBoltHoldsBackTuplesThatAreNotTracked(t *testing.T) {
	const total, queued = 100_000, 40 * 256
	topology, executed, release := storm.New("test"), atomic.Int64{}, make(chan struct{})
	spout := &numbers{n: total, emit: func(out *storm.SpoutOutput[int, int], n int) {
		if ahead := int64(n) - executed.Load(); ahead > queued {
			t.Errorf("the spout is %d tuples ahead", ahead)
		}
		out.Emit(n)
	}}
	storm.AddBasicBolt(topology, "slow", func(context.Context, int, func(int)) error {
		<-release
		executed.Add(1)
		return nil
	}, spout.in(topology).Global())
	h, _ := start(t, topology, newStore(t), trident.WithDrain(), trident.WithBatchTimeout(time.Second))
	eventually(t, "the bolt is blamed, and not the spout that waits for it", func() bool {
		s, _ := h.Status(t.Context())
		return s.Diagnosis.Level == query.Stuck && strings.HasPrefix(s.Diagnosis.Text, "bolt slow has not returned")
	})
	close(release)
	must(t, h.Wait())
	equal(t, executed.Load(), total)
}

type switched struct {
	*numbers
	states list[bool]
}

func (s *switched) Activate(_ context.Context, active bool) error {
	s.states.add(active)
	return nil
}

func TestPauseResumeAndStop(t *testing.T) {
	topology, spout := storm.New("test"), &switched{numbers: &numbers{n: math.MaxInt}}
	collect(topology, "end", storm.AddSpout(topology, "numbers", func(_ context.Context, _ storm.Task, out *storm.SpoutOutput[int, int]) (storm.Spout[int], error) {
		spout.out = out
		return spout, nil
	}).MaxPending(10).Shuffle())
	h, _ := start(t, topology, newStore(t))
	eventually(t, "it runs", func() bool { return spout.acked.len() > 0 })
	status, err := h.Pause(t.Context())
	must(t, err)
	eventually(t, "it rests", func() bool { return spout.states.len() == 2 && spout.acked.len() == spout.sent.len() })
	paused := spout.sent.len()
	equal(t, status.State, query.Paused)
	_, err = h.Resume(t.Context())
	must(t, err)
	eventually(t, "it goes on", func() bool { return spout.acked.len() > paused })
	_, err = h.Stop(t.Context())
	must(t, err)
	equal(t, spout.states.all(), []bool{true, false, true, false})
	equal(t, sorted(&spout.acked), spout.sent.all())
}

func TestAStopFailsWhatIsNeverAcked(t *testing.T) {
	topology, spout, end := storm.New("test"), &numbers{n: 2}, &holder{}
	end.in(topology, spout.in(topology).Shuffle())
	h, _ := start(t, topology, newStore(t), trident.WithBatchTimeout(2*time.Second))
	end.await(t, 2)
	must(t, h.Close())
	equal(t, sorted(&spout.failed), []int{1, 2})
}

func TestASourceSendsAFailedRecordAgain(t *testing.T) {
	topology, tries := storm.New("test"), make([]atomic.Int32, 501)
	storm.AddBasicBolt(topology, "flaky", func(_ context.Context, n int, _ func(int)) error {
		if try := tries[n].Add(1); int(try) <= n%3 {
			return errors.New("not yet")
		}
		return nil
	}, storm.From(topology, "in", tridenttest.NewFeed(upTo(500)...)).Shuffle())
	must(t, drain(t, topology))
	for n := 1; n <= 500; n++ {
		equal(t, int(tries[n].Load()), n%3+1)
	}
}

func TestASourceGoesOnAfterTheLastRecordThatIsDoneWithAllBeforeIt(t *testing.T) {
	store, path := newStore(t), filepath.Join(t.TempDir(), "lines")
	f, err := os.Create(path)
	must(t, err)
	defer f.Close()
	lines := func(topology *storm.Topology) storm.Input[int] {
		return storm.As(storm.From(topology, "in", file.Lines(path)).Global(), func(line string) int { return len(line) })
	}
	topology, first := storm.New("test"), &holder{}
	first.in(topology, lines(topology))
	h, crash := start(t, topology, store)
	for n := range 3 {
		_, err := fmt.Fprintln(f, strings.Repeat("x", n+1))
		must(t, err)
		if tuple := first.await(t, n+1)[n]; tuple.Value != 2 {
			first.ack(tuple)
		}
	}
	eventually(t, "two are acked", func() bool { return h.Metrics().Components[0].Acked.Total == 2 })
	eventually(t, "the first is committed", func() bool {
		head, err := store.Ledger("test").Head(t.Context())
		must(t, err)
		positions, err := state.ReadPositions(t.Context(), store.Ledger("test"), head, "in")
		partitions, _ := file.Partitions(t.Context(), positions)
		return err == nil && len(partitions) == 1 && partitions[0].Lines > 0
	})
	crash()

	for _, want := range []map[int][]int{{0: {2, 3}}, {}} {
		topology = storm.New("test")
		seen, _ := collect(topology, "end", lines(topology))
		h, _ = start(t, topology, store, trident.WithDrain())
		must(t, h.Wait())
		equal(t, byTask(seen), want)
	}
}

func TestAPanicStartsTheTasksAgain(t *testing.T) {
	topology, panicked, seen := storm.New("test"), atomic.Bool{}, &list[int]{}
	storm.AddBasicBolt(topology, "fragile", func(_ context.Context, n int, _ func(int)) error {
		if n == 4000 && !panicked.Swap(true) {
			panic("once")
		}
		seen.add(n)
		return nil
	}, storm.From(topology, "in", tridenttest.NewFeed(upTo(9000)...)).Shuffle())
	must(t, drain(t, topology))
	equal(t, slices.Compact(sorted(seen)), upTo(9000))
}

func TestABadRecordStopsTheTopology(t *testing.T) {
	topology := storm.New("test")
	storm.AddBasicBolt(topology, "strict", func(context.Context, int, func(int)) error {
		return trident.BadRecord(errors.New("never"))
	}, storm.From(topology, "in", tridenttest.NewFeed(1)).Shuffle())
	failsWith(t, drain(t, topology), "bolt strict (", "spout_test.go:", "never")
}
