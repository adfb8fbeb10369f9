package engine

import (
	"context"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
	"github.com/tine/tine/storm"
)

// word is what a follower says to its leader: one of these.
type word struct {
	Gauge   *gauge
	Pulse   *pulse
	Failure *sentError
	Culprit int
	Leaving bool
}

// beEnlisted is the follower's end of the link that lasts as long as an epoch. The leader
// sends the unfolded values of its shards, an empty change, and then notices.
func (e *Engine) beEnlisted(ctx context.Context, link storm.Link, _ batch.Epoch, b briefing) error {
	if e.leaving.Err() != nil {
		return fmt.Errorf("%s is leaving", e.self)
	}
	if b.You >= b.Layout.active() {
		if _, err := e.program.Catalog.Fit(b.Head); err != nil {
			_, _ = e.beDismissed(ctx, b.Head.Epoch, farewell{Err: sendable(err)}) // It is refused again when next enlisted.
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()
	defer context.AfterFunc(ctx, link.Close)()
	s, err := e.join(ctx, b, func(yield func(state.Change, error) bool) {
		for {
			if change, err := decode[state.Change](link.Recv()); change.Rows == nil && err == nil || !yield(change, err) {
				return
			}
		}
	}, nil)
	if err != nil {
		return err
	}
	e.enlisted(s)
	defer context.AfterFunc(s.ctx, cancel)()
	defer context.AfterFunc(e.leaving, func() { _ = answer(link, word{Leaving: true}, nil) })()
	if err := answer(link, word{Gauge: new(s.gauge())}, nil); err != nil {
		return err
	}
	go s.reportFailure(link)
	go s.reportPulses(link)
	for {
		n, err := decode[notice](link.Recv())
		if err != nil {
			return nil // The epoch is over, or the leader will find the link broken.
		}
		n.Health.Trouble = n.Trouble.received()
		e.health.Store(&n.Health)
		if err := answer(link, word{Gauge: new(s.take(n))}, nil); err != nil {
			return err
		}
	}
}

func (s *shift) reportFailure(link storm.Link) {
	select {
	case err := <-s.failure:
		if s.ctx.Err() == nil {
			_ = answer(link, word{Failure: sendable(err), Culprit: s.culprit(err)}, nil) // Else the leader finds the link broken.
		}
	case <-s.ctx.Done():
	}
}

// reportPulses is not for a standby, whose plan is another.
func (s *shift) reportPulses(link storm.Link) {
	for s.You < s.Layout.active() {
		select {
		case <-s.pulsed:
			_ = answer(link, word{Pulse: s.pulse.Load()}, nil) // Else the leader finds the link broken.
		case <-s.ctx.Done():
			return
		}
	}
}

// farewell ends a worker, because the whole topology has ended.
type farewell struct {
	Health Health
	Err    *sentError
}

func (e *Engine) beDismissed(ctx context.Context, epoch batch.Epoch, f farewell) (bool, error) {
	if err := e.confirm(ctx, epoch); err != nil {
		return false, err
	}
	select {
	case e.dismissal <- f:
	default:
	}
	return true, nil
}
