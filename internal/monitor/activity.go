package monitor

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/query"
)

const (
	sampleInterval = time.Second
	// rateSpan is the number of intervals that a rate is over. Batches come in lumps, which one would show.
	rateSpan = 3
)

// Activity is a worker's meters now, and a few seconds ago. Each worker sends its own to the leader.
type Activity struct {
	Now, Before []tasks.Reading // By component.
	Seconds     float64         // Between the two.
	Load        load

	taken time.Time // Known only to its own worker.
}

// Run samples the meters until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	type moment struct {
		at  time.Time
		all []tasks.Reading
	}
	recent := []moment{{time.Now(), m.read()}}
	var starved atomic.Pointer[float64] // The latest measurement.
	_, simulated := program.ChanceOf(ctx)
	ticks := time.Tick(sampleInterval)
	for {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		now := moment{time.Now(), m.read()}
		span := now.at.Sub(recent[0].at)
		a := &Activity{Now: now.all, Before: recent[0].all, Seconds: span.Seconds(), taken: now.at}
		a.Load = load{Store: m.Store.Read().Longest, Frozen: span - time.Duration(len(recent))*sampleInterval}
		if !a.busy() || simulated { // An idle process is spared the measurement.
			starved.Store(nil)
		} else {
			go func() { starved.Store(new(measureStarvation(ctx))) }()
		}
		if share := starved.Load(); share != nil {
			a.Load.Starved = *share
		}
		recent = append(recent[max(0, len(recent)+1-rateSpan):], now)
		m.activity.Store(a)
		wait.Nudge(m.sampled)
	}
}

// Sampled signals each new [Monitor.Activity] to one receiver: the leader's loop, or a follower's call of Join.
func (m *Monitor) Sampled() <-chan struct{} { return m.sampled }

// Activity returns the last sample, or nil in the worker's first second.
func (m *Monitor) Activity() *Activity { return m.activity.Load() }

func (a *Activity) busy() bool {
	for i := range a.Now {
		if a.Now[i].Busy-a.Before[i].Busy >= sampleInterval/2 {
			return true
		}
	}
	return false
}

// ownActivity returns this worker's current counts, with the rates of the last sample.
func (m *Monitor) ownActivity() workerActivity {
	w := workerActivity{worker: m.self, Activity: m.activity.Load(), latest: m.read()}
	if w.Activity != nil {
		w.load = w.Load
		w.load.Frozen = max(w.load.Frozen, time.Since(w.taken)-sampleInterval) // A sample that is overdue counts too.
	}
	w.load.Store = m.Store.Read().Longest
	return w
}

type workerActivity struct {
	worker    cluster.Member
	*Activity // Nil in a worker's first second.
	latest    []tasks.Reading
	load      load
}

// sum adds up the work of some workers.
func (m *Monitor) sum(workers ...workerActivity) []query.Component {
	all := make([]query.Component, len(m.shown))
	busiest := 0
	for i, shown := range m.shown {
		c := &all[i]
		*c = shown.Component
		c.Inputs = slices.Clone(c.Inputs)
		c.Steps = slices.Clone(c.Steps)
		for _, w := range workers {
			w.addTo(c, i)
		}
		c.Busy = min(1, c.Busy/float64(max(c.Tasks, 1)))
		if c.Busy > all[busiest].Busy {
			busiest = i
		}
	}
	if len(all) > 0 && all[busiest].Busy >= 0.02 {
		all[busiest].Busiest = true
	}
	return all
}

func (w workerActivity) addTo(c *query.Component, i int) {
	add := func(f *query.Flow, count func(tasks.Reading) int64) {
		f.Total += count(w.latest[i])
		if w.Activity != nil {
			f.Rate += float64(count(w.Now[i])-count(w.Before[i])) / w.Seconds
		}
	}
	add(&c.Records, func(a tasks.Reading) int64 {
		if len(c.Inputs) == 0 && len(c.Steps) == 0 {
			return a.Out
		}
		return a.In
	})
	add(&c.Acked, func(a tasks.Reading) int64 { return a.Acked })
	add(&c.Failed, func(a tasks.Reading) int64 { return a.Failed })
	for step := range c.Steps {
		add(&c.Steps[step].Records, func(a tasks.Reading) int64 { return a.Steps[step] })
	}
	var busy query.Flow
	add(&busy, func(a tasks.Reading) int64 { return int64(a.Busy) })
	c.Busy += max(0, busy.Rate) / float64(time.Second)
	c.BusySeconds += time.Duration(busy.Total).Seconds()
	c.Tasks += w.latest[i].Tasks
	c.Pending += w.latest[i].Pending
}
