package filesink

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestCrashBeforeAFlushRepeatsNoDeadLetter(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t)
		r.feed.Add("a", "bad\n1", "b", "bad\n2", "c")
		topology := trident.New("test")
		dead := tridenttest.NewSink[trident.DeadLetter]()
		trident.From(topology, "in", r.feed).To("out", Lines(r.dir))
		topology.DeadLetters().To("dead", dead)
		h := r.run(topology, oneByOne)
		time.Sleep(5 * time.Second) // Let the engine's timers fire, but not the flush after DefaultMaxAge.
		h.crash()
		must(t, r.run(topology, trident.WithDrain()).Wait())
		for range 2 {
			r.feed.Add("bad\nagain", "d")
			must(t, r.run(topology, trident.WithDrain()).Wait())
		}
		r.wantLines("a", "b", "c", "d", "d")
		if got := dead.Records(); len(got) != 4 {
			t.Fatalf("got %d dead letters, want 4: %v", len(got), got)
		}
	})
}

func TestStepThatKeepsFailingHoldsBackNoCommittedOutput(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t)
		r.add(3)
		topology := trident.New("test")
		trident.Each(trident.From(topology, "in", r.feed), func(_ context.Context, s string, emit func(string)) error {
			emit(s)
			if s == "down" {
				return trident.Transient(errors.New("a service is down"))
			}
			return nil
		}).To("out", Lines(r.dir))
		h := r.run(topology, oneByOne)
		r.await("the first records to commit", func() bool { return h.Health().Records == 3 })
		r.feed.Add("down")
		time.Sleep(10 * time.Minute)
		r.wantLines(r.fed...)
	})
}

func TestCloseWithABacklogMakesOneFile(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t)
		r.add(1000)
		h := r.start(Lines(r.dir), oneByOne)
		must(t, h.Await(t.Context(), 20))
		must(t, h.Close())
		r.wantFiles(1)
		r.wantLines(r.fed[:h.Health().Records]...)
	})
}
