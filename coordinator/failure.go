package coordinator

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/state"
)

// failures counts the failures since the last commit.
type failures struct {
	retry.Counter
	trouble error // The one that is being retried, or that ended the topology.
	retryAt time.Time
}

func newFailures(cfg Config) failures {
	return failures{Counter: retry.Counter{Attempts: cfg.Attempts}}
}

func (f *failures) forget() {
	f.Counter = retry.Counter{Attempts: f.Attempts}
	f.trouble = nil
}

// forgiveAfter is how long an idle topology, which has no commit to prove it well,
// must run for its failures to be forgotten.
const forgiveAfter = time.Minute

func (m *Machine) retry(now time.Time, err error) {
	f := &m.failures
	if f.trouble == nil && now.Sub(f.retryAt) > forgiveAfter {
		f.forget()
	}
	// It may be this batch that does not fit, or that has too many calls for all to get through.
	if len(m.flight) > 0 {
		again := f.Failures() > 0 && m.flight[0].phase == processing && errors.Is(err, batch.ErrTransient)
		if again || errors.Is(err, state.ErrFull) {
			m.pace.halve(m.flight[0].records)
		}
	}
	wait, final := f.Failed(err)
	switch {
	case final != nil:
		m.exit(final)
	case m.ending.stopping:
		m.exit(err)
	default:
		m.abort(err, now.Add(wait))
		f.trouble = err
	}
}

// timeLimit is when the oldest batch must be prepared. The store has time limits of its own.
func (m *Machine) timeLimit() (time.Time, bool) {
	if len(m.flight) > 0 && m.flight[0].phase < prepared {
		return m.flight[0].oldestAt.Add(m.cfg.Timeout), true
	}
	return time.Time{}, false
}

// checkTimeLimit retries a batch that is too slow at half the size. Only one that cannot shrink uses up its attempts.
func (m *Machine) checkTimeLimit(now time.Time) {
	if limit, ok := m.timeLimit(); !ok || now.Before(limit) {
		return
	}
	b := m.flight[0]
	stuck, records := "the search for rows to erase or re-drive", m.pace.size
	switch {
	case b.phase != cutting:
		stuck = m.cfg.Stages[slices.IndexFunc(b.working, func(n int) bool { return n > 0 })].Name
		records = b.records
	case !b.forJob:
		stuck = m.cfg.Stages[m.cfg.Sources[slices.Index(b.reading, true)].Stage].Name
	}
	var err error = &TimeoutError{TxID: b.attempt.TxID, Limit: m.cfg.Timeout, Stuck: stuck}
	if records > 1 {
		err = batch.Mark(batch.ErrTransient, err)
	}
	m.pace.halve(records)
	m.retry(now, err)
}

// TimeoutError says that a batch ran out of time, and where.
type TimeoutError struct {
	TxID  batch.TxID
	Limit time.Duration
	// Stuck names the first stage that had not finished.
	Stuck string
}

// Error names the batch and the stage, and says what to try.
func (e *TimeoutError) Error() string {
	return fmt.Sprintf("txid %d is stuck in %s after %s: look for a call that blocks, or raise the batch timeout", e.TxID, e.Stuck, e.Limit)
}
