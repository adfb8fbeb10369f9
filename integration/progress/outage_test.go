package progress

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

var errOutage = trident.Transient(errors.New("an outage"))

// service fails one call in so many.
type service struct {
	mu     sync.Mutex
	random *rand.Rand
	oneIn  int
}

func (s *service) call() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.random.IntN(s.oneIn) == 0 {
		return errOutage
	}
	return nil
}

func ones(n int) (all []payment) {
	for i := range n {
		all = append(all, payment{Key: fmt.Sprint("k", i%3), Value: 1})
	}
	return all
}

func total(s payments) trident.Table[string, int64] {
	all := trident.GroupBy(trident.Values(s), func(int64) string { return "all" })
	return trident.PersistentAggregate(all, "total", ops.Sum[int64]())
}

// Each of these passes on what it gets, and has its effects before it calls the service.
var callers = map[string]func(in payments, s *service) payments{
	"Each": func(in payments, s *service) payments {
		return trident.Each(in, func(_ context.Context, p payment, emit func(payment)) error {
			emit(p)
			return s.call()
		})
	},
	"MapChunk": func(in payments, s *service) payments {
		return trident.MapChunk(in, func(_ context.Context, all []payment) ([]payment, error) { return all, s.call() })
	},
	"EachWithState": func(in payments, s *service) payments {
		_, table := trident.EachWithState(in, "sums", func(_ context.Context, sum trident.State[string, int64], n int64, _ func(int64)) error {
			old, _ := sum.Get()
			sum.Set(old + n)
			return s.call()
		})
		return growth(table)
	},
	"a combiner": func(in payments, s *service) payments {
		sum := ops.Aggregator[int64, int64]{Init: func(n int64) (int64, error) { return n, s.call() }, Merge: ops.Sum[int64]().Merge}
		return growth(trident.PersistentAggregate(in, "sums", sum))
	},
	"a timer": func(in payments, s *service) payments {
		type state = trident.TimedState[string, int64]
		clock := trident.EventTime(func(int64) time.Time { return time.Unix(1, 0) })
		out, _ := trident.EachWithTimer(in, "timers", clock, func(_ context.Context, st state, n int64, _ func(int64)) error {
			old, _ := st.Get()
			st.Set(old + n)
			st.SetTimer(st.Time())
			return s.call()
		}, func(_ context.Context, st state, emit func(int64)) error {
			n, _ := st.Get()
			emit(n)
			st.Delete()
			return s.call()
		})
		return out
	},
}

// growth emits what each batch adds to a table's values.
func growth(table trident.Table[string, int64]) payments {
	out, _ := trident.EachWithState(table.NewValues(), "last", func(_ context.Context, last trident.State[string, int64], n int64, emit func(int64)) error {
		old, _ := last.Get()
		last.Set(n)
		emit(n - old)
		return nil
	})
	return out
}

func TestACallThatFailsNowAndThenIsRetriedWhereItStands(t *testing.T) {
	for name, caller := range callers {
		for _, oneIn := range []int{100, 5} {
			t.Run(fmt.Sprint(name, "/1 in ", oneIn), func(t *testing.T) {
				bubbletest.Run(t, func(t *testing.T) {
					topology, in := fed(ones(2000)...)
					sum, began := total(caller(in, &service{random: rand.New(rand.NewPCG(1, 2)), oneIn: oneIn})), time.Now()
					h, err := drain(t, topology)
					must(t, err)
					equal(t, value(t, h, sum, "all"), 2000)
					if took := time.Since(began); took > time.Minute {
						t.Errorf("the pauses came to %s", took)
					}
				})
			})
		}
	}
}

func TestBatchesShrinkUntilOneFitsBetweenLongOutages(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		// The service takes 100 calls, and is then down for 3 s.
		var calls int
		var downUntil time.Time
		topology, in := fed(ones(1000)...)
		sum := total(trident.Each(in, func(_ context.Context, p payment, emit func(payment)) error {
			if time.Now().Before(downUntil) {
				return errOutage
			}
			if calls++; calls%100 == 0 {
				downUntil = time.Now().Add(3 * time.Second)
			}
			emit(p)
			return nil
		}))
		h, err := drain(t, topology, trident.WithParallelism(1))
		must(t, err)
		equal(t, value(t, h, sum, "all"), 1000)
	})
}
