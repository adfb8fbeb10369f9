package coordinator

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Machine numbers batches, and decides when each is cut, committed, published, delivered and folded.
// It is not safe for concurrent use. After any event, call Next until it returns nil.
//
// Invariants:
//
//  1. The batches in flight have the txids lastPublished+1, lastPublished+2, and so on.
//  2. Only the newest is being cut, so each starts where the one before ended.
//  3. Only the oldest is being committed or published, so commits are in order.
//  4. A batch is published before it is delivered or folded, so no sink or table is ahead of a query.
//  5. All belong to one epoch. A failure drops them all, since each was prepared
//     on top of those before it. An event of another epoch is ignored.
//  6. Only the store says what is committed: a recovery believes it, even
//     when that is more than was reported, or less.
//  7. Backpressure acts only at the cut, so the oldest batch never waits behind a newer one.
type Machine struct {
	cfg           Config
	mode          mode
	epoch         batch.Epoch
	lastPublished batch.TxID
	flight        []*inFlight
	pending       []Action // Those that are decided, and not yet returned by Next.

	measured Measured
	members  Members
	input    input
	pace     pace
	spacing  spacing
	sinks    []Sink
	folds    folds
	ending   ending
	failures failures
}

type mode int

const (
	waiting    mode = iota // For the time of the next recovery.
	recovering             // For Recovered.
	running
	closing // All is committed and delivered, and the last fold is under way.
	exited
)

// phase is how far a batch in flight has come.
type phase int

const (
	cutting phase = iota
	processing
	prepared
	committing
	publishing
)

type inFlight struct {
	attempt batch.Attempt
	phase   phase
	reading []bool // The sources that have not reported.
	working []int  // For each stage, the tasks that have not reported.
	records int
	moved   bool // A position has changed, or a timer is due.
	forJob  bool

	began    time.Time
	oldestAt time.Time // When it became the oldest, which starts its time limit.
	cost               // What the size of later batches is worked out from.
}

// New returns a machine whose first action is [Recover].
func New(cfg Config) *Machine {
	return &Machine{cfg: cfg, pace: newPace(cfg), failures: newFailures(cfg)}
}

// Next returns the next thing to do, or nil if there is none before another event or the [Machine.Deadline].
func (m *Machine) Next(now time.Time) Action {
	m.checkTimeLimit(now)
	m.checkEnding(now)
	m.checkSpacing(now)
	m.input.interval.tick(now, m.cfg, m.input.any())

	idle := len(m.flight) == 0
	switch {
	case len(m.pending) > 0:
		next := m.pending[0]
		m.pending = m.pending[1:]
		return next

	case m.mode == waiting && m.ending.stopping && (m.failures.trouble != nil || m.members.Successor):
		// A stop does not wait for a recovery that may fail again, or that the next leader will make anyway.
		m.mode = exited
		return Exit{Err: m.failures.trouble}
	case m.mode == waiting && !now.Before(m.failures.retryAt):
		m.mode = recovering
		return Recover{FoldFirst: errors.Is(m.failures.trouble, state.ErrFull), Budget: m.pace.budget()}
	case m.mode == closing && !m.folds.running:
		return m.fold(now)
	case m.mode != running:
		return nil

	case !idle && m.flight[0].phase == prepared:
		// The commit is decided here: every task has prepared this batch, and the one before is published.
		m.flight[0].phase = committing
		return Commit{Attempt: m.flight[0].attempt}
	case m.mayCut():
		return m.cut(now)

	case idle && m.ending.stopping && m.members.Successor:
		// The next leader delivers and folds what is left.
		m.mode = exited
		return Exit{}
	case idle && !m.owes() && (m.ending.stopping || m.drained()):
		// The sinks have all their output, so one last fold ends the topology.
		m.mode = closing
		return m.Next(now)
	case idle && m.regroups() && !m.ending.stopping:
		// The workers have changed, and a new epoch deals the shards out again.
		m.abort(nil, now)
		return m.Next(now)

	case m.foldDue(now):
		return m.fold(now)
	}
	return m.nextDelivery()
}

// Step applies an event. Call [Machine.Next] afterwards.
func (m *Machine) Step(now time.Time, event Event) {
	switch e := event.(type) {
	case Recovered:
		m.recovered(now, e)
	case Read:
		m.read(e)
	case Edited:
		m.edited(e)
	case Prepared:
		m.prepared(now, e)
	case Committed:
		m.stored(e)
	case Published:
		m.published(now, e)
	case Delivered:
		m.delivered(e)
	case DeliveryFailed:
		m.deliveryFailed(now, e)
	case Folded:
		m.folded(now, e)
	case Failed:
		m.failed(now, e)
	case Woke:
		m.woke(e.Source)
	case Poll:
		m.poll()
	case Hurry:
		m.spacing.hurried = true
	case TaskEnded:
		if m.Current(e.Epoch) {
			m.ending.tasks--
		}
	case Stop:
		m.ending.stopBy = cmp.Or(m.ending.stopBy, now.Add(m.cfg.Timeout))
	case Members:
		m.members = e
	case Measured:
		m.measured = e
	}
}

// recovered begins an epoch at the last commit of the store.
func (m *Machine) recovered(now time.Time, e Recovered) {
	if m.mode != recovering {
		return
	}
	if m.epoch != (batch.Epoch{}) && e.Committed > m.lastPublished {
		m.failures.forget() // The commit that seemed to fail went through.
	}
	m.mode = running
	m.cfg = e.Config
	m.epoch = e.Epoch
	m.lastPublished = e.Committed

	m.input.begin(m.cfg.Sources)
	m.pace.begin(m.cfg)
	m.spacing = spacing{}
	m.ending.begin(m.cfg.Continuous)
	m.folds = folds{began: now, at: now.Add(foldInterval), stale: true}
	m.sinks = make([]Sink, len(e.Output))
	for i, txid := range e.Output {
		m.sinks[i].output = txid
	}
}

// cut gives the next txid to a new batch. A retry gets the same txid, since it follows the same commit.
func (m *Machine) cut(now time.Time) Cut {
	b := &inFlight{
		attempt:  batch.Attempt{TxID: m.lastPublished + batch.TxID(len(m.flight)) + 1, Epoch: m.epoch},
		moved:    m.timersNeedBatch(),
		began:    now,
		oldestAt: now,
		cost:     m.pace.start(now),
	}
	cut := Cut{Attempt: b.attempt, Size: b.size, ForJob: m.maintains()}
	cut.Still = m.input.filling || cut.ForJob || m.measured.Job == JobBegun
	b.forJob = cut.ForJob
	m.input.maintained = cut.ForJob
	if !cut.ForJob {
		cut.Final = b.moved && m.exhausted()
		cut.Limits = m.takeInput()
	}
	for _, limit := range cut.Limits {
		b.reading = append(b.reading, limit.Records > 0)
	}
	for _, stage := range m.cfg.Stages {
		b.working = append(b.working, stage.Tasks)
	}
	m.flight = append(m.flight, b)
	if !cut.ForJob && !slices.Contains(b.reading, true) {
		m.process(b)
	}
	return cut
}

// read completes the cut once every source has reported.
func (m *Machine) read(e Read) {
	b := m.find(e.Attempt, cutting)
	if b == nil || b.forJob || !b.reading[e.Source] {
		return
	}
	b.reading[e.Source] = false
	b.records += e.Records
	b.moved = b.moved || e.Moved
	b.more = b.more || e.More
	m.input.read(e, m.cfg.Sources[e.Source])

	switch {
	case slices.Contains(b.reading, true):
	case b.records > 0 || b.moved:
		m.process(b)
	default: // An idle topology writes nothing, and uses up no txid.
		m.flight = m.flight[:len(m.flight)-1]
		if !m.input.any() {
			m.failures.trouble = nil
		}
	}
}

func (m *Machine) process(b *inFlight) {
	b.phase = processing
	m.spacing.from = b.began
	m.spacing.hurried = false
	m.pending = append(m.pending, Process{Attempt: b.attempt})
}

// prepared makes the batch ready to commit once every task has reported.
func (m *Machine) prepared(now time.Time, e Prepared) {
	b := m.find(e.Attempt, processing)
	if b == nil {
		return
	}
	b.working[e.Stage]--
	b.records += e.Timers
	b.changes += e.Changes
	b.made += e.Made
	if slices.Max(b.working) > 0 {
		return
	}
	b.phase = prepared
	if !b.forJob {
		m.pace.learn(b, m.cfg, now)
	}
	for _, later := range m.flight { // The wait behind this batch is no cost of theirs.
		later.since = now
	}
}

// stored asks for a committed batch to be published. It is durable from here on, whatever fails.
func (m *Machine) stored(e Committed) {
	if b := m.find(e.Attempt, committing); b != nil {
		b.phase = publishing
		m.pending = append(m.pending, Publish(e))
	}
}

// published ends a batch's flight. The next may commit, the sinks get this one, and a fold may take it.
func (m *Machine) published(now time.Time, e Published) {
	if m.find(e.Attempt, publishing) == nil {
		return
	}
	m.lastPublished = e.Attempt.TxID
	m.flight = m.flight[1:]
	if len(m.flight) > 0 {
		m.flight[0].oldestAt = now
	}
	m.failures.forget()
	m.spacing.learn(e.Written, len(e.Output) > 0)

	for _, sink := range e.Output {
		m.sinks[sink].output = m.lastPublished
	}
	// Every sink is told, since one may wait for the commit of the records that it has refused.
	for sink := range m.sinks {
		m.pending = append(m.pending, m.deliver(sink))
	}
	m.folds.stale = true
}

// delivered notes that a sink's mark has moved, which lets the next fold trim that output.
func (m *Machine) delivered(e Delivered) {
	if !m.Current(e.Epoch) {
		return
	}
	s := &m.sinks[e.Sink]
	s.Opened = true
	s.mark = e.Mark
	if e.Healed {
		s.Trouble = nil
	}
	m.folds.stale = true
}

// fold begins one. They run one at a time, beside the commits.
func (m *Machine) fold(now time.Time) Action {
	m.folds = folds{running: true, began: now, last: m.mode == closing}
	return Fold{}
}

// folded ends the topology if the fold was the last of a clean end.
func (m *Machine) folded(now time.Time, e Folded) {
	if !m.Current(e.Epoch) {
		return
	}
	m.folds.rest(now)
	if m.folds.last {
		m.exit(nil)
	}
}

// failed ends the epoch. The remedy says when the next begins, if at all: see retry.
func (m *Machine) failed(now time.Time, e Failed) {
	if !m.Current(e.Epoch) {
		return
	}
	switch e.Remedy {
	case Retry:
		m.retry(now, e.Err)
	case Shrink:
		m.pace.shrink(m.flight)
		m.abort(e.Err, now)
	case Restart:
		m.abort(e.Err, now)
	}
}

// abort drops every batch in flight. The only way on is a recovery, at the given time.
func (m *Machine) abort(cause error, retryAt time.Time) {
	if len(m.flight) > 0 {
		m.input.interval.over = true // That input has waited its interval.
	}
	m.mode = waiting
	m.flight = nil
	m.pending = []Action{Abort{Cause: cause}}
	m.failures.retryAt = retryAt
}

func (m *Machine) exit(err error) {
	m.mode = exited
	m.flight = nil
	m.pending = []Action{Exit{Err: err}}
	m.failures.trouble = err
}

// Current reports whether an epoch is the one that runs. The zero epoch stands for a recovery that is under way.
func (m *Machine) Current(epoch batch.Epoch) bool {
	if m.mode == recovering {
		return epoch == batch.Epoch{}
	}
	return m.inEpoch() && epoch == m.epoch
}

func (m *Machine) inEpoch() bool { return m.mode == running || m.mode == closing }

func (m *Machine) find(a batch.Attempt, in phase) *inFlight {
	for _, b := range m.flight {
		if b.attempt == a && b.phase == in {
			return b
		}
	}
	return nil
}
