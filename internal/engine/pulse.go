package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/query"
)

const (
	pulseInterval = time.Second
	// rateSpan is the number of intervals that a rate is over. Batches come in lumps, which one would show.
	rateSpan = 3
)

// pulse is a worker's activity now, and a few seconds ago. Each worker sends its own to the leader.
type pulse struct {
	Now, Before []activity // By component.
	Seconds     float64    // Between the two.
	Load        load

	taken time.Time // Known only to its own worker.
}

// takePulses lasts as long as the engine.
func (e *Engine) takePulses() {
	type moment struct {
		at  time.Time
		all []activity
	}
	recent := []moment{{time.Now(), e.meters.read()}}
	var starved atomic.Pointer[float64] // The latest measurement.
	simulated := e.life.Value(chanceKey{}) != nil
	for ticks := time.Tick(pulseInterval); ; {
		select {
		case <-ticks:
		case <-e.life.Done():
			return
		}
		now := moment{time.Now(), e.meters.read()}
		span := now.at.Sub(recent[0].at)
		p := &pulse{Now: now.all, Before: recent[0].all, Seconds: span.Seconds(), taken: now.at}
		p.Load = load{Store: e.meters.store.Read().Longest, Frozen: span - time.Duration(len(recent))*pulseInterval}
		if !p.busy() || simulated { // An idle process is spared the samples.
			starved.Store(nil)
		} else {
			go func() { starved.Store(new(measureStarvation(e.life))) }()
		}
		if share := starved.Load(); share != nil {
			p.Load.Starved = *share
		}
		recent = append(recent[max(0, len(recent)+1-rateSpan):], now)
		e.pulse.Store(p)
		if l := e.leading.Load(); l != nil {
			l.post(e.life, l.observe)
		}
		nudge(e.pulsed)
	}
}

func (p *pulse) busy() bool {
	for i := range p.Now {
		if p.Now[i].Busy-p.Before[i].Busy >= pulseInterval/2 {
			return true
		}
	}
	return false
}

// ownPulse has counts that are up to date, with the rates of the last pulse.
func (e *Engine) ownPulse() workerPulse {
	w := workerPulse{worker: e.self, pulse: e.pulse.Load(), latest: e.meters.read()}
	if w.pulse != nil {
		w.load = w.Load
		w.load.Frozen = max(w.load.Frozen, time.Since(w.taken)-pulseInterval) // The next pulse has yet to notice.
	}
	w.load.Store = e.meters.store.Read().Longest
	return w
}

type workerPulse struct {
	worker cluster.Worker
	*pulse // Nil in a worker's first second.
	latest []activity
	load   load
}

// sum adds up the work of some workers.
func (m *meters) sum(workers ...workerPulse) []query.Component {
	all, busiest := make([]query.Component, len(m.components)), 0
	for i, shown := range m.components {
		c := &all[i]
		*c = shown.Component
		c.Inputs, c.Steps = slices.Clone(c.Inputs), slices.Clone(c.Steps)
		for _, w := range workers {
			w.addTo(c, i)
		}
		if c.Busy = min(1, c.Busy/float64(max(c.Tasks, 1))); c.Busy > all[busiest].Busy {
			busiest = i
		}
	}
	if len(all) > 0 && all[busiest].Busy >= 0.02 {
		all[busiest].Busiest = true
	}
	return all
}

func (w workerPulse) addTo(c *query.Component, i int) {
	add := func(f *query.Flow, count func(activity) int64) {
		if f.Total += count(w.latest[i]); w.pulse != nil {
			f.Rate += float64(count(w.Now[i])-count(w.Before[i])) / w.Seconds
		}
	}
	add(&c.Records, func(a activity) int64 {
		if len(c.Inputs) == 0 && len(c.Steps) == 0 {
			return a.Out
		}
		return a.In
	})
	add(&c.Acked, func(a activity) int64 { return a.Acked })
	add(&c.Failed, func(a activity) int64 { return a.Failed })
	for step := range c.Steps {
		add(&c.Steps[step].Records, func(a activity) int64 { return a.Steps[step] })
	}
	var busy query.Flow
	add(&busy, func(a activity) int64 { return int64(a.Busy) })
	c.Busy, c.BusySeconds = c.Busy+max(0, busy.Rate)/float64(time.Second), c.BusySeconds+time.Duration(busy.Total).Seconds()
	c.Tasks, c.Pending = c.Tasks+w.latest[i].Tasks, c.Pending+w.latest[i].Pending
}
