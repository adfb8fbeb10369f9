package monitor

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

// load is what has held up a whole worker lately, and so makes its calls look slow.
type load struct {
	// Store is the longest wait for the store that is under way.
	Store time.Duration
	// Frozen is how long the process has not run at all.
	Frozen time.Duration
	// Starved is the share of the time that it had work and no CPU, if that was most of it.
	Starved float64
}

// excuse returns a clause on why a wait of some length may be nobody's fault, or "".
func (l load) excuse(took time.Duration) string {
	switch {
	case l.Frozen >= max(took, sampleInterval)/2:
		return ", but the process did not run for " + spoken(l.Frozen) + ": it was suspended, or its machine is overloaded"
	case l.Starved > 0:
		return fmt.Sprintf(", but the machine is overloaded: the process waits for a CPU %.0f%% of the time", 100*l.Starved)
	}
	return ""
}

const demandSamples = 10

// measureStarvation returns [load.Starved] over the next sample. It compares the CPUs
// that goroutines are using or are ready for with the time that the system has given the process.
func measureStarvation(ctx context.Context) float64 {
	counts := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	began := time.Now()
	before := cpuTime()
	wanted := 0.0
	const pause = sampleInterval / (demandSamples + 1)
	for range demandSamples {
		if wait.Sleep(ctx, pause) != nil {
			return 0
		}
		metrics.Read(counts)
		others := max(0, int(counts[0].Value.Uint64()+counts[1].Value.Uint64())-1)
		wanted += float64(min(others, runtime.GOMAXPROCS(0))) / demandSamples
	}
	took := time.Since(began)
	// A process that waits for a CPU wakes late. On the fake clock of testing/synctest none does, and CPU time is on another scale.
	if took <= demandSamples*pause {
		return 0
	}
	return starvation(wanted, float64(cpuTime()-before)/float64(took))
}

// starvation returns [load.Starved] from the numbers of CPUs that the process wanted and had. One that hardly
// wants a CPU is idle, as when a call blocks. One that had none was suspended, or its system does not report CPU
// time.
func starvation(wanted, had float64) float64 {
	if wanted < 0.7 || had < 0.005 || had > wanted/3 {
		return 0
	}
	return 1 - had/wanted
}

// timedReads charges the time of a cache's reads to the store, and not to the step that waits for them.
type timedReads struct {
	cache.Ledger
	store *tasks.Meter
}

// TimeReads returns a ledger for a cache to read through.
func (m *Monitor) TimeReads(ledger cache.Ledger) cache.Ledger { return timedReads{ledger, &m.Store} }

func (r timedReads) read(ctx context.Context, call func()) {
	step := tasks.WatchOf(ctx)
	step.Beat()
	defer step.Beat()
	lasting, over := context.WithCancel(context.Background())
	defer over()
	_, watch := r.store.Watch(lasting)
	watch.Start()
	defer watch.Stop()
	call()
}

func (r timedReads) Head(ctx context.Context) (head state.Head, err error) {
	r.read(ctx, func() { head, err = r.Ledger.Head(ctx) })
	return head, err
}

func (r timedReads) Get(ctx context.Context, table state.TableID, keys [][]byte) (values [][]byte, at state.Cursor, err error) {
	r.read(ctx, func() { values, at, err = r.Ledger.Get(ctx, table, keys) })
	return values, at, err
}

func (r timedReads) Scan(ctx context.Context, table state.TableID, from []byte, limit int) (page state.Page, err error) {
	r.read(ctx, func() { page, err = r.Ledger.Scan(ctx, table, from, limit) })
	return page, err
}
