package simulation

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// A short inbox keeps events for a moment, and ids for the least time that is allowed. Its cache has room for one id, so
// the others go to the index.
const keep, remember = 2 * time.Second, time.Minute

// repeatEvent sends an event again that is known to be durable.
func (w *world) repeatEvent(ctx context.Context, p *process, h *trident.Handle) {
	durable := int(w.durableEvents.Load())
	if durable == 0 || w.healed.Load() {
		return
	}
	event := w.roll("repeated event", durable)
	indexed := w.isIndexed(event)
	posted, err := p.bank.inbox.AppendAll(ctx, h, []trident.Pair[string, int]{{Key: fmt.Sprint(event), Value: event}})
	if err != nil {
		w.checkRead("repeat of an event", 0, err, nil)
		return
	}
	w.demand(posted.Added == 0 && posted.Repeated == 1 || w.forgets(), "once: a repeat of event %d has got %+v", event, posted)
	w.count("repeats of an event")
	if indexed {
		w.count("repeats of an event whose id is in the index")
	}
}

// forgets reports whether the time of the ids is over, after which a repeat that was held up rightly counts again.
func (w *world) forgets() bool { return w.leap.Load() > 0 }

func (w *world) isIndexed(event int) bool {
	index := w.ledger.now().tables[state.TableID{Kind: state.IDs, Name: "events"}]
	return index[string(inboxrow.HashOf(fmt.Sprint(event)).AppendKey(nil))] != nil
}

// auditEvents demands that the first so many events have counted, once each.
func (w *world) auditEvents() {
	tally := stored[int, int64](w, "tally")
	for event, n := range tally {
		w.demand(n == 1 && event < len(tally), "once, in order: event %d has been counted %d times, in a tally of %d", event, n, len(tally))
	}
}

// awaitSweep sets the clocks of the processes forward, and demands that the inbox then drops all its events and ids.
func (w *world) awaitSweep(events int) {
	w.leap.Store(int64(2 * remember))
	left := func() (n int) {
		for key := range w.ledger.now().tables[state.TableID{Kind: state.Events, Name: "events"}] {
			if strings.HasPrefix(key, inboxrow.Events) || strings.HasPrefix(key, inboxrow.Hashes) {
				n++
			}
		}
		for event := range events {
			if w.isIndexed(event) {
				n++
			}
		}
		return n
	}
	for began := time.Now(); left() > 0; time.Sleep(250 * time.Millisecond) {
		if time.Since(began) > 3*time.Minute {
			w.demand(false, "bounded: the inbox still has %d rows of events and ids whose time is over", left())
			return
		}
	}
	w.count("inboxes swept empty")
}
