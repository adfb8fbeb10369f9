package monitor

import (
	"cmp"
	"errors"
	"time"

	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/query"
)

// Observer is what the leader remembers from one look at the topology to the next. It is not safe for concurrent use.
type Observer struct {
	monitor *Monitor
	now     query.Sample
	totals  []totals // Those of the last few samples.
	faults  map[[2]string]time.Time

	// waitingSince is when work for the next commit first failed or was cut, and zero while there is none.
	waitingSince time.Time
	// timedOut is what was found to be behind the last time-out.
	timedOut string
	outage   outage
	loggedAt time.Time // Zero unless the log last said that it is stuck.
}

// NewObserver returns the observer for a worker that has just become the leader.
func (m *Monitor) NewObserver() *Observer {
	select {
	case <-m.sampled: // Drop a signal from before this term.
	default:
	}
	return &Observer{monitor: m, totals: []totals{{time.Now(), m.metrics()}}}
}

// outage is a run of failures of spouts and bolts. A recovery does not end it, since they
// are opened afterwards, and need no commit to fail again.
type outage struct {
	cause  error // The latest, or nil.
	first  time.Time
	downAt time.Time // When they were last seen not to run.
}

type totals struct {
	at time.Time
	query.Metrics
}

const logStuckEvery = 30 * time.Second

// Sample adds to the history, and logs a topology that is stuck. Call it at each [Monitor.Sampled].
func (o *Observer) Sample(v View) {
	s := o.Status(v)
	workers := o.activities(v)
	logger := o.monitor.settings.Logger
	o.noteFaults(workers)
	o.now = o.sample(s, workers)
	o.monitor.sample(o.now)
	switch stuck := s.Diagnosis.Level == query.Stuck; {
	case stuck && time.Since(o.loggedAt) >= logStuckEvery:
		o.loggedAt = time.Now()
		logger.Error("stuck", "diagnosis", s.Diagnosis.Text)
	case !stuck && !o.loggedAt.IsZero():
		o.loggedAt = time.Time{}
		logger.Info("no longer stuck", "diagnosis", s.Diagnosis.Text)
	}
}

func (o *Observer) sample(s query.Status, workers []workerActivity) query.Sample {
	sample := query.Sample{At: time.Now()}
	if s.Storm {
		sample.Rate, sample.Latency = acks(s, workers)
	} else {
		sample.Rate, sample.Latency = o.commits(totals{sample.At, o.monitor.metrics()})
	}
	sample.BytesBehind, sample.RecordsBehind = behind(s)
	for _, c := range s.Clocks {
		if !c.Watermark.IsZero() && (sample.Watermark.IsZero() || c.Watermark.Before(sample.Watermark)) {
			sample.Watermark = c.Watermark
		}
	}
	return sample
}

func (o *Observer) commits(now totals) (rate, latency float64) {
	first, last := o.totals[0], o.totals[len(o.totals)-1]
	o.totals = append(o.totals[max(0, len(o.totals)+1-rateSpan):], now)
	if now.Commits > last.Commits {
		latency = (now.CommitSeconds - last.CommitSeconds) / float64(now.Commits-last.Commits)
	}
	return float64(now.Records-first.Records) / now.at.Sub(first.at).Seconds(), latency
}

func acks(s query.Status, workers []workerActivity) (rate, latency float64) {
	for i, c := range s.Components {
		if len(c.Inputs) > 0 {
			continue
		}
		rate += c.Acked.Rate
		for _, p := range workers {
			if p.Activity != nil {
				latency += (p.Now[i].Waited - p.Before[i].Waited) / p.Seconds
			}
		}
	}
	if rate == 0 {
		return 0, 0
	}
	return rate, latency / rate
}

// noteFaults adds each new fault of a spout or a bolt to the record.
func (o *Observer) noteFaults(workers []workerActivity) {
	seen := map[[2]string]time.Time{}
	for _, p := range workers {
		for i, a := range p.latest {
			key := [2]string{p.worker.ID, o.monitor.shown[i].Title()}
			seen[key] = a.Fault.At
			if a.Fault.At.After(o.faults[key]) && a.Fault.Age < rateSpan*sampleInterval {
				o.monitor.incident(a.Fault.At, key[1]+": "+a.Fault.Text)
			}
		}
	}
	o.faults = seen
}

// Track keeps track of how long the next commit has waited. Call it after each event.
func (o *Observer) Track(p Progress, committed bool) {
	waits := p.InFlight > 0 || p.retrying() != nil || !p.Running
	if committed || !waits {
		o.waitingSince = time.Time{}
		o.timedOut = ""
	}
	if waits && o.waitingSince.IsZero() {
		o.waitingSince = time.Now()
	}
	switch {
	case o.outage.cause == nil:
	case !p.Running || p.Trouble != nil:
		o.outage.downAt = time.Now()
	case committed || time.Since(o.outage.downAt) > o.patience():
		o.outage = outage{}
	}
}

func (o *Observer) patience() time.Duration { return min(stuckAfter, o.monitor.settings.Timeout/2) }

// Retrying notes the failure that ends an epoch. Call it before the tasks are let go.
func (o *Observer) Retrying(cause error, v View) {
	o.timedOut = ""
	if errors.As(cause, new(*coordinator.TimeoutError)) {
		o.timedOut = o.examine(v).timeoutCause(o.monitor.settings.Timeout)
	}
	o.monitor.Retrying(cmp.Or(o.timedOut, cause.Error()))
	if o.monitor.spouts {
		o.outage.cause = cause
		o.outage.first = cmp.Or(o.outage.first, time.Now())
	}
}

// longestWaits returns the task that has gone longest with no sign of progress, but for sinks, and the longest call to the store.
func (o *Observer) longestWaits(workers []workerActivity) (call, store blocked) {
	for _, p := range workers {
		if p.load.Store > store.took {
			store = blocked{"the store " + o.monitor.settings.Store, p.load.Store, p.load}
		}
		for i, a := range p.latest {
			if c := o.monitor.shown[i]; a.Longest > call.took && c.Kind != "sink" {
				call = blocked{cmp.Or(a.Doing, c.Title()), a.Longest, p.load}
				if o.monitor.settings.Clustered() {
					call.what += " on " + p.worker.String()
				}
			}
		}
	}
	return call, store
}

// throttled says which source, stage or sink an outside system holds back, if any.
func (o *Observer) throttled(workers []workerActivity) string {
	for _, p := range workers {
		for i, a := range p.latest {
			if a.Throttled != "" {
				return o.monitor.shown[i].Title() + " is throttled by " + a.Throttled
			}
		}
	}
	return ""
}
