package coordinator

import (
	"errors"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/state"
)

// Machine numbers batches and decides when each is cut and committed. It is not
// safe for concurrent use. After any event, call Next until it returns nil.
//
// Invariants:
//
//  1. The batches in flight have the txids committed+1, committed+2, and so on.
//  2. Only the newest is being cut, so each starts where the one before ended.
//  3. Only the oldest is being committed, so commits are in order.
//  4. All belong to one epoch. A failure drops them all, since each was prepared
//     on top of those before it. A report from another epoch is ignored.
//  5. Only the store says what is committed: a recovery takes its word, also
//     when that is more than was reported, or less.
type Machine struct {
	cfg       Config
	mode      mode
	epoch     batch.Epoch
	committed batch.TxID
	flight    []*inFlight
	pending   []Action

	ready                   []bool // The sources that may have input.
	slice                   slice
	cuts                    int
	pace                    pace
	held                    bool
	owing                   bool
	timers                  Timers
	stopping                bool
	regrouping, handingOver bool

	retries retry.Counter // Since the last commit.
	trouble error
	retryAt time.Time
}

type mode int

const (
	waiting mode = iota // For retryAt.
	recovering
	running
	flushing
	exited
)

type phase int

const (
	cutting phase = iota
	processing
	prepared
	committing
)

type inFlight struct {
	attempt batch.Attempt
	phase   phase
	began   time.Time
	cutAt   time.Time
	oldest  time.Time // When it became the oldest, which starts its time limit.
	reading []bool    // The sources that have not reported.
	working []int     // For each stage, the tasks that have not reported.
	records int
	moved   bool // Or a timer is due.

	size, stretch int // The pace at its cut.
	more          bool
	changes, made int // In bytes.
}

// New returns a machine whose first action is [Recover].
func New(cfg Config) *Machine {
	return &Machine{cfg: cfg, ready: make([]bool, len(cfg.Sources)), pace: newPace(cfg), retries: retry.Counter{Attempts: cfg.Attempts}}
}

// Next returns the next thing to do, or nil if there is none before another
// event or the [Machine.Deadline].
func (m *Machine) Next(now time.Time) Action {
	if limit, ok := m.timeLimit(); ok && !now.Before(limit) {
		m.timeOut(now, m.flight[0])
	}
	m.slice.tick(now, m.cfg, slices.Contains(m.ready, true))
	switch {
	case len(m.pending) > 0:
		next := m.pending[0]
		m.pending = m.pending[1:]
		return next
	case m.mode == waiting && m.stopping && (m.trouble != nil || m.handingOver):
		m.mode = exited
		return Exit{Err: m.trouble}
	case m.mode == waiting && !now.Before(m.retryAt):
		m.mode = recovering
		return Recover{}
	case m.mode != running:
		return nil
	case len(m.flight) > 0 && m.flight[0].phase == prepared:
		m.flight[0].phase = committing
		return Commit{Attempt: m.flight[0].attempt}
	case m.mayCut():
		return m.cut(now)
	case len(m.flight) == 0 && m.stopping && m.handingOver:
		m.mode = exited
		return Exit{}
	case len(m.flight) == 0 && !m.owing && (m.stopping || m.drained()):
		m.mode = flushing
		return Flush{}
	case len(m.flight) == 0 && m.regrouping && !m.stopping:
		m.mode, m.retryAt = waiting, now
		return Abort{}
	}
	return nil
}

// Deadline returns when Next must be called even if nothing happens.
func (m *Machine) Deadline() (time.Time, bool) {
	if m.mode == waiting {
		return m.retryAt, true
	}
	limit, limited := m.timeLimit()
	if end := m.slice.end; m.mode == running && !end.IsZero() && (!limited || end.Before(limit)) {
		return end, true
	}
	return limit, limited
}

func (m *Machine) timeLimit() (time.Time, bool) {
	if len(m.flight) > 0 && m.flight[0].phase < prepared {
		return m.flight[0].oldest.Add(m.cfg.Timeout), true
	}
	return time.Time{}, false
}

// mayCut is the one place where backpressure acts.
func (m *Machine) mayCut() bool {
	room, records := m.cfg.InFlight, m.pace.size
	for _, b := range m.flight {
		records += b.records
	}
	switch {
	case m.retries.Failures() > 0:
		room = 1
	case records > m.cfg.Crowd || m.pace.stretch > 1:
		room = min(room, 2)
	}
	n := len(m.flight)
	return n < room && (!m.regrouping || m.stopping) && (n == 0 || m.flight[n-1].phase != cutting) && (m.ticks() || slices.Contains(m.readable(), true))
}

// ticks reports whether timers get a batch for their own sake. Any other fires them too.
func (m *Machine) ticks() bool {
	return m.timers != NoneDue && len(m.flight) == 0 && !m.held && !m.stopping
}

func (m *Machine) readable() []bool {
	readable := slices.Clone(m.ready)
	for i, source := range m.cfg.Sources {
		readable[i] = readable[i] && (source.Urgent || !m.held && !m.stopping && m.slice.over && m.timers != Overdue)
	}
	return readable
}

func (m *Machine) exhausted() bool { return m.cfg.Drain && !slices.Contains(m.ready, true) }

func (m *Machine) drained() bool { return m.exhausted() && m.timers == NoneDue }

func (m *Machine) cut(now time.Time) Cut {
	b := &inFlight{
		attempt: batch.Attempt{TxID: m.committed + batch.TxID(len(m.flight)) + 1, Epoch: m.epoch},
		began:   now,
		cutAt:   now,
		oldest:  now,
		reading: make([]bool, len(m.ready)),
		moved:   m.ticks(),
		size:    m.pace.size,
		stretch: m.pace.stretch,
	}
	final := b.moved && m.exhausted()
	for _, s := range m.cfg.Stages {
		b.working = append(b.working, s.Tasks)
	}
	limits := share(batch.Limit{Records: m.pace.size, Bytes: m.cfg.Limit.Bytes * b.stretch}, m.readable(), m.cuts)
	for i, limit := range limits {
		if limit.Records > 0 {
			b.reading[i], m.ready[i] = true, false
		}
	}
	m.cuts++
	m.slice.over = m.slice.over && slices.Contains(m.ready, true)
	m.flight = append(m.flight, b)
	if !slices.Contains(b.reading, true) {
		b.phase, m.pending = processing, append(m.pending, Process{Attempt: b.attempt})
	}
	return Cut{Attempt: b.attempt, Limits: limits, Size: m.pace.size, Final: final}
}

// Reconfigure changes the readers, the stages and the limit, for the epoch that is being recovered.
func (m *Machine) Reconfigure(cfg Config) {
	if m.mode == recovering {
		m.cfg, m.ready = cfg, make([]bool, len(cfg.Sources))
		if cfg.Changes == 0 {
			m.pace.stretch = 1
		}
	}
}

// Recovered reports the new epoch, and the last txid that the store holds.
func (m *Machine) Recovered(epoch batch.Epoch, committed batch.TxID) {
	if m.mode != recovering {
		return
	}
	if m.epoch != (batch.Epoch{}) && committed > m.committed {
		m.progress() // The commit that seemed to fail went through.
	}
	m.mode, m.epoch, m.committed = running, epoch, committed
	for i := range m.ready {
		m.ready[i] = true
	}
}

// Woke reports that a source may have new input.
func (m *Machine) Woke(source int) {
	if !m.cfg.Drain || m.cfg.Sources[source].Urgent {
		m.ready[source] = true
	}
}

// Waiting reports whether a source may have input that no cut has asked for.
func (m *Machine) Waiting(source int) bool { return m.ready[source] }

// Hurry ends the present interval now.
func (m *Machine) Hurry() { m.slice = slice{over: true} }

// Reading is a source's part of a cut.
type Reading struct {
	Source  int
	Records int
	// Moved says that a position changed, which is worth a commit even with no records.
	Moved bool
	// More says that the source has input left.
	More bool
}

// Read reports a source's part of a cut.
func (m *Machine) Read(a batch.Attempt, r Reading) {
	b := m.find(a, cutting)
	if b == nil || !b.reading[r.Source] {
		return
	}
	b.reading[r.Source] = false
	b.records += r.Records
	m.slice.over = m.slice.over || r.More && !m.cfg.Sources[r.Source].Urgent
	b.moved, b.more = b.moved || r.Moved, b.more || r.More
	m.ready[r.Source] = m.ready[r.Source] || r.More
	switch {
	case slices.Contains(b.reading, true):
	case b.records > 0 || b.moved:
		b.phase = processing
		m.pending = append(m.pending, Process{Attempt: a})
	default: // An idle topology writes nothing, and uses up no txid.
		m.flight = m.flight[:len(m.flight)-1]
		if !slices.Contains(m.ready, true) {
			m.trouble = nil
		}
	}
}

// Fired reports timers that a task has fired, which cost time as records do.
func (m *Machine) Fired(a batch.Attempt, timers int) {
	if b := m.find(a, processing); b != nil {
		b.records += timers
	}
}

// Made reports how many bytes a task holds for a batch, before it has finished.
func (m *Machine) Made(a batch.Attempt, bytes int) {
	if b := m.find(a, processing); b != nil {
		b.made += bytes
	}
}

// Shrink makes the next batches much smaller than those in flight, and reports whether it could.
func (m *Machine) Shrink() bool {
	records := 0
	for _, b := range m.flight {
		if b.records == 0 || b.phase == cutting {
			records = max(records, b.size)
		}
		records = max(records, b.records)
	}
	m.pace.halve(records / 8)
	return records > 1
}

// Finished reports that a task of a stage has handed over so many bytes of changes.
func (m *Machine) Finished(now time.Time, a batch.Attempt, stage, changes int) {
	b := m.find(a, processing)
	if b == nil {
		return
	}
	b.working[stage]--
	b.changes += changes
	if slices.Max(b.working) == 0 {
		b.phase = prepared
		m.pace.finished(b.records, now.Sub(b.cutAt))
		m.pace.fit(b.records, b.made, m.cfg.Budget)
		m.pace.restretch(b, m.cfg.Changes, now.Sub(b.cutAt))
		for _, later := range m.flight { // The wait behind this batch is no cost of theirs.
			later.cutAt = now
		}
	}
}

// Committed reports that the store has taken a batch.
func (m *Machine) Committed(now time.Time, a batch.Attempt) {
	if m.find(a, committing) == nil {
		return
	}
	m.committed, m.flight = a.TxID, m.flight[1:]
	if len(m.flight) > 0 {
		m.flight[0].oldest = now
	}
	m.progress()
}

func (m *Machine) progress() { m.retries, m.trouble = retry.Counter{Attempts: m.cfg.Attempts}, nil }

// Flushed reports that the journal is empty.
func (m *Machine) Flushed(epoch batch.Epoch) {
	if m.mode == flushing && epoch == m.epoch {
		m.exit(nil)
	}
}

// Failed reports an error in the work of an epoch, or, with the zero epoch, in a recovery.
func (m *Machine) Failed(now time.Time, epoch batch.Epoch, err error) {
	if m.Current(epoch) {
		m.fail(now, err)
	}
}

// Lost is Failed for a fault that the next epoch will not have, such as that of a
// worker which it leaves out. So it costs no attempt and no wait.
func (m *Machine) Lost(now time.Time, epoch batch.Epoch, err error) {
	if m.Current(epoch) {
		m.slice.over = m.slice.over || len(m.flight) > 0
		m.mode, m.flight, m.pending, m.retryAt = waiting, nil, []Action{Abort{Cause: err}}, now
	}
}

// Current reports whether a failure in an epoch would count.
func (m *Machine) Current(epoch batch.Epoch) bool {
	return (m.mode == running || m.mode == flushing) && epoch == m.epoch || m.mode == recovering && epoch == batch.Epoch{}
}

// timeOut retries at half the size. Only a batch that cannot shrink uses up its
// attempts.
func (m *Machine) timeOut(now time.Time, b *inFlight) {
	stage, records := slices.IndexFunc(b.working, func(n int) bool { return n > 0 }), b.records
	if b.phase == cutting {
		stage, records = m.cfg.Sources[slices.Index(b.reading, true)].Stage, m.pace.size
	}
	var err error = &TimeoutError{TxID: b.attempt.TxID, Limit: m.cfg.Timeout, Stuck: m.cfg.Stages[stage].Name}
	if m.pace.halve(records); records > 1 {
		err = batch.Mark(batch.ErrTransient, err)
	}
	m.fail(now, err)
}

// forgiveAfter is how long an idle topology, which has no commit to prove it well,
// must run for its failures to be forgotten.
const forgiveAfter = time.Minute

func (m *Machine) fail(now time.Time, err error) {
	if m.trouble == nil && now.Sub(m.retryAt) > forgiveAfter {
		m.progress()
	}
	// It may be this batch that does not fit, or that has too many calls for all to get through.
	if len(m.flight) > 0 {
		again := m.retries.Failures() > 0 && m.flight[0].phase == processing && errors.Is(err, batch.ErrTransient)
		if again || errors.Is(err, state.ErrFull) {
			m.pace.halve(m.flight[0].records)
		}
	}
	wait, final := m.retries.Failed(err)
	switch {
	case final != nil:
		m.exit(final)
	case m.stopping:
		m.exit(err)
	default:
		m.slice.over = m.slice.over || len(m.flight) > 0 // That input has waited its interval.
		m.mode, m.flight, m.pending = waiting, nil, []Action{Abort{Cause: err}}
		m.trouble, m.retryAt = err, now.Add(wait)
	}
}

func (m *Machine) exit(err error) {
	m.mode, m.flight, m.pending, m.trouble = exited, nil, []Action{Exit{Err: err}}, err
}

// Hold keeps new batches from being cut, or lets them be again.
func (m *Machine) Hold(held bool) { m.held = held }

// Time says whether timers need a batch.
func (m *Machine) Time(timers Timers) { m.timers = timers }

// Owe says whether the sinks have yet to get committed output. A clean end waits for them.
func (m *Machine) Owe(owing bool) { m.owing = owing }

// Stop asks for a clean end: the batches in flight commit, and no more are cut.
func (m *Machine) Stop() { m.stopping = true }

// Regroup says whether other workers are wanted than the epoch has. If so, the batches
// in flight commit, and a recovery follows.
func (m *Machine) Regroup(wanted bool) { m.regrouping = wanted }

// HandOver says whether another worker would lead after a Stop. The journal and the
// sinks are then left to that one.
func (m *Machine) HandOver(heir bool) { m.handingOver = heir }

func (m *Machine) find(a batch.Attempt, in phase) *inFlight {
	for _, b := range m.flight {
		if b.attempt == a && b.phase == in {
			return b
		}
	}
	return nil
}
