package diagnosis_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// calling returns a topology whose step "enrich" makes a call for its one record.
func calling(call func(context.Context) error) *trident.Topology {
	topology := trident.New("test")
	trident.Each(trident.From(topology, "in", tridenttest.NewFeed("a")), func(ctx context.Context, s string, emit func(string)) error {
		emit(s)
		return call(ctx)
	}).Named("enrich").ToFunc("out", discard)
	return topology
}

func TestAStuckTopologyIsPausedPromptly(t *testing.T) {
	faults := map[string]func(context.Context) error{
		"fails": func(context.Context) error { return trident.Transient(errors.New("down")) },
		"hangs": func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		},
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				var mended atomic.Bool
				r := start(t, calling(func(ctx context.Context) error {
					if mended.Load() {
						return nil
					}
					return fault(ctx)
				}), newStore(t))
				r.diagnosed(query.Stuck, "")

				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second) // Of the simulated clock.
				defer cancel()
				if s, err := r.Pause(ctx); err != nil || s.State != query.Paused {
					t.Fatalf("the topology is %q, with the error %v", s.State, err)
				}
				r.diagnosed(query.Halted, "^paused")
				mended.Store(true)
				time.Sleep(time.Minute)
				if s := r.status(); s.State != query.Paused || s.TxID != 0 {
					t.Fatalf("the topology is %s, at txid %d", s.State, s.TxID)
				}
				must(r.Resume(t.Context()))
				r.until("a commit", func(s query.Status) bool { return s.TxID == 1 })
			})
		})
	}
}
