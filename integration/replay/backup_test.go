//go:build unix

package replay

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/state"
)

// slowStore has pages of two rows, and calls a function before it reads each.
type slowStore struct {
	state.Store
	beforeRead func()
}

func (s slowStore) Ledger(topology string) state.Ledger {
	return slowLedger{s.Store.Ledger(topology), s.beforeRead}
}

type slowLedger struct {
	state.Ledger
	beforeRead func()
}

func (l slowLedger) Scan(ctx context.Context, table state.TableID, from []byte, _ int) (state.Page, error) {
	l.beforeRead()
	return l.Ledger.Scan(ctx, table, from, 2)
}

func TestBackupWhileEventsAreAppendedAndSwept(t *testing.T) {
	for _, keep := range []time.Duration{0, time.Hour} {
		t.Run(fmt.Sprint("keep ", keep), func(t *testing.T) {
			for read, reached := 0, true; reached; read++ {
				bubbletest.Run(t, func(t *testing.T) { reached = backUpAmidAppends(t, build{keep: &keep}.with(noCache), read) })
			}
		})
	}
}

// backUpAmidAppends appends, commits and sweeps before one of the backup's reads, and again two reads later.
// It reports whether there were so many.
func backUpAmidAppends(t *testing.T, b build, read int) (reached bool) {
	s := onFile(t)
	s.run(b, counting(1, 3)) // So the next event is the first of its era.
	var backup []byte
	last, reads := 3, 0
	s.run(b, func(r running) {
		backup = backUp(t, slowStore{r.store, func() {
			if reads == read || reads == read+2 {
				r.count(last+1, last+2)
				must(r.Pause(t.Context()))(t)
				r.send(last+3, last+3)
				time.Sleep(2 * time.Second) // A sweep passes, on the fake clock.
				must(r.Resume(t.Context()))(t)
				last += 3
			}
			reads++
		}})
		r.has(1, last)
	})

	// Elsewhere, it must remember an id exactly if it has that event.
	onFile(t).with(func(store state.Store) {
		check(t, restore(t, store, backup))
		isSound(t, store)
		b.run(t, store, func(r running) {
			r.has(1, len(r.rows(r.charged)))
			r.send(1, last)
			r.has(1, last)
		})
		isSound(t, store)
	})

	// Its own store must know it for the same history.
	s.with(func(store state.Store) {
		outcomes := must(state.PreviewRestore(t.Context(), store, name, bytes.NewReader(backup)))(t).Inboxes
		if slices.ContainsFunc(outcomes, func(o state.InboxOutcome) bool { return o.Discarded > 0 || o.Damaged || o.Gone > 0 && *b.keep > 0 }) {
			t.Fatalf("with appends before read %d, the preview is %+v", read, outcomes)
		}
		if len(outcomes) == 0 || outcomes[0].Gone == 0 {
			check(t, restore(t, store, backup))
			b.run(t, store, having(1, last))
			isSound(t, store)
		}
	})
	return last > 3
}
