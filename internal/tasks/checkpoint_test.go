package tasks

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
)

// openCheckpoint returns a checkpoint that is open as a reader, and a channel that gets its wakes.
func openCheckpoint(t *testing.T) (*Checkpoint, <-chan struct{}) {
	site := &Site{}
	wakes := make(chan struct{}, 10)
	from := batch.Resume{Source: "in", Wake: func() { wakes <- struct{}{} }}
	if _, err := (Checkpoints{}).Open(context.WithValue(t.Context(), siteKey{}, site), from); err != nil {
		t.Fatal(err)
	}
	return site.Checkpoint("in"), wakes
}

func TestOffersShareOneWakeAndOneCut(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		c, wakes := openCheckpoint(t)
		began := time.Now()
		var committed []string
		for _, offer := range []string{"a1", "b1", "a2"} {
			c.Offer(batch.Cut{
				Positions: map[string][]byte{offer[:1]: []byte(offer[1:])},
				Committed: func() { committed = append(committed, offer) },
			})
		}
		<-wakes
		synctest.Wait()
		if waited := time.Since(began); waited != checkpointEvery || len(wakes) > 0 {
			t.Errorf("the first wake came after %s, with %d more", waited, len(wakes))
		}
		cut, _ := c.Read(t.Context(), batch.Limit{}, nil)
		cut.Committed()
		if got := fmt.Sprintf("%s", cut.Positions); got != "map[a:2 b:1]" || !slices.Equal(committed, []string{"a1", "b1", "a2"}) {
			t.Errorf("the cut has %s, and its commit is passed on to %v", got, committed)
		}
		if cut, _ := c.Read(t.Context(), batch.Limit{}, nil); len(cut.Positions) > 0 {
			t.Errorf("the next cut has %s", cut.Positions)
		}
	})
}

func TestFlushWakesTheReaderAndWaitsForItsRead(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		c, wakes := openCheckpoint(t)
		c.Offer(batch.Cut{Positions: map[string][]byte{"a": {1}}})
		flushed := make(chan struct{}, 1)
		go func() {
			c.Flush(t.Context())
			flushed <- struct{}{}
		}()
		synctest.Wait()
		if len(wakes) != 1 || len(flushed) != 0 {
			t.Errorf("before the read there are %d wakes, and %d flushes have returned", len(wakes), len(flushed))
		}
		if _, err := c.Read(t.Context(), batch.Limit{}, nil); err != nil {
			t.Error(err)
		}
		<-flushed
	})
}
