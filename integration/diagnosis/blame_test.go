package diagnosis_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// slowStore takes some time over each read of a table, and each piece of a fold.
type slowStore struct {
	state.Store
	read, fold time.Duration
	onFold     func() // If set, it is called when a piece of a fold begins.
}

func (s slowStore) Ledger(topology string) state.Ledger {
	return slowLedger{s.Store.Ledger(topology), s}
}

type slowLedger struct {
	state.Ledger
	takes slowStore
}

func take(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (l slowLedger) Get(ctx context.Context, table state.TableID, keys [][]byte) ([][]byte, state.Cursor, error) {
	take(ctx, l.takes.read)
	return l.Ledger.Get(ctx, table, keys)
}

func (l slowLedger) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	if l.takes.onFold != nil {
		l.takes.onFold()
	}
	take(ctx, l.takes.fold)
	return l.Ledger.Fold(ctx, epoch, piece)
}

// neverBlames watches the diagnosis and the errors for a minute.
func (r running) neverBlames() {
	r.t.Helper()
	for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		s := r.status()
		said := s.Diagnosis.Text
		for _, e := range s.Errors {
			said += "\n" + e.Text
		}
		if strings.Contains(said, "a call that blocks") || strings.Contains(said, "time limit") {
			r.t.Fatalf("the status says: %s", said)
		}
	}
}

func TestAStepThatWaitsForItsTableIsNotBlamed(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, feed, store := trident.New("test"), tridenttest.NewFeed("a"), newStore(t)
		trident.PersistentAggregate(trident.GroupBy(trident.From(topology, "in", feed), ops.Self), "counts", ops.Count[string]())
		check(start(t, topology, store, trident.WithDrain()).Wait())

		feed.Add("a")
		r := start(t, topology, slowStore{Store: store, read: time.Hour})
		r.diagnosed(query.Stuck, `^txid 2 has waited .*: the store .* has not answered`)
		r.neverBlames()
		if all := r.status().Errors; len(all) == 0 || !strings.Contains(all[0].Text, "timed out after 30 s: the store") {
			t.Errorf("the errors are %+v", all)
		}
	})
}

func TestCallsThatALongFoldSlowsAreNotBlamed(t *testing.T) {
	for _, slowed := range []string{"step", "sink"} {
		bubbletest.Run(t, func(t *testing.T) {
			delay := func(ctx context.Context, who, record string) {
				if record == who {
					take(ctx, 20*time.Second)
				}
			}
			topology, feed := trident.New("test"), tridenttest.NewFeed("first")
			trident.Each(trident.From(topology, "in", feed), func(ctx context.Context, record string, emit func(string)) error {
				delay(ctx, "step", record)
				emit(record)
				return nil
			}).ToFunc("out", func(ctx context.Context, _, record string) error {
				delay(ctx, "sink", record)
				return nil
			})
			var folding atomic.Bool
			r := start(t, topology, slowStore{Store: newStore(t), fold: time.Hour, onFold: func() { folding.Store(true) }})
			r.until("a fold", func(query.Status) bool { return folding.Load() })
			feed.Add(slowed)
			r.wake()
			r.diagnosed(query.Stuck, slowed+` .* has not returned .*, while a fold of the journal into the store has been running for`)
			r.neverBlames()
		})
	}
}

func TestASinkThatIsSlowerThanItsInputIsBehind(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology := trident.New("test")
		numbers := trident.From(topology, "in", tridenttest.NewFeed(make([]int, 60)...))
		numbers.ToFunc("out", func(ctx context.Context, _ string, _ int) error {
			take(ctx, 500*time.Millisecond)
			return nil
		})
		r := start(t, topology, newStore(t))
		r.diagnosed(query.Behind, `^delivery is \d+ commits? behind: sink out writes all the time`)
		r.neverBlames()
		r.diagnosed(query.Healthy, "caught up")
	})
}

func TestAStepWhoseCallsAreRetriedIsNotSaidToBlock(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, calls := trident.New("test"), 0
		numbers := trident.From(topology, "in", tridenttest.NewFeed(make([]int, 50)...))
		trident.Each(numbers, func(ctx context.Context, _ int, _ func(int)) error {
			take(ctx, 100*time.Millisecond)
			calls++
			if calls%3 != 0 {
				return trident.Transient(errors.New("busy"))
			}
			return nil
		}).ToFunc("out", discard)
		r := start(t, topology, newStore(t), trident.WithParallelism(1))
		r.diagnosed(query.Degraded, `^txid 1 has waited .* while calls are retried: .*busy`)
		r.neverBlames()
		r.diagnosed(query.Healthy, "caught up")
	})
}
