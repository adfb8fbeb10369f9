package worker

import (
	"context"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

// Call is a follower's end of the call that the leader keeps open for an epoch.
type Call interface {
	// Setup comes first, then the unfolded values, and then the updates.
	Setup() (Setup, error)
	Unfolded(yield func(state.Change, error) bool)
	Update() (Update, error)
	// Respond is safe for concurrent use. It returns no error, since the leader finds out when the call is broken.
	Respond(Response)
}

// Response is a message from a follower. One of Ack, Activity, Failure and Leaving is set.
type Response struct {
	Ack      *Ack
	Activity *monitor.Activity
	Failure  error
	// Culprit is the follower's [Session.Culprit] for the failure.
	Culprit int
	Leaving bool
}

// Follow joins the epoch of a leader on another worker, and applies its updates until that epoch or ctx ends.
func (w *Worker) Follow(ctx context.Context, epoch batch.Epoch, call Call) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	defer context.AfterFunc(w.cfg.Life, hangUp)()
	return until(ctx, func() error {
		s, err := w.joinLeader(ctx, epoch, call)
		if err != nil {
			return err
		}
		w.cfg.Following()
		defer context.AfterFunc(s.ctx, hangUp)()
		defer context.AfterFunc(w.cfg.Leaving, func() { call.Respond(Response{Leaving: true}) })()
		call.Respond(Response{Ack: new(s.Ack())})
		go s.reportTo(call)
		for {
			update, err := call.Update()
			if err != nil {
				return nil // The epoch is over, or the leader will find the call broken.
			}
			w.cfg.Monitor.SetHealth(update.Health)
			call.Respond(Response{Ack: new(s.Apply(update))})
		}
	})
}

func (w *Worker) joinLeader(ctx context.Context, epoch batch.Epoch, call Call) (*Session, error) {
	if err := w.Confirm(ctx, epoch); err != nil { // First, since a setup may be of any size.
		return nil, err
	}
	setup, err := call.Setup()
	if err != nil {
		return nil, err
	}
	if w.cfg.Leaving.Err() != nil {
		return nil, fmt.Errorf("%s is leaving", w.cfg.Self)
	}
	if setup.standby() {
		if _, err := maintenance.Fit(w.cfg.Program, setup.Head); err != nil {
			wait.Offer(w.dismissal, Dismissal{Cause: err}) // Or else it is refused again at the next epoch.
			return nil, err
		}
	}
	return w.Join(ctx, setup, call.Unfolded, nil)
}

// reportTo tells the leader of the session's failure, and of its activity unless it is a standby, whose plan is another.
func (s *Session) reportTo(call Call) {
	sampled := s.cfg.Monitor.Sampled()
	if s.Standby() {
		sampled = nil
	}
	for s.ctx.Err() == nil {
		select {
		case err := <-s.failure:
			if s.ctx.Err() == nil {
				call.Respond(Response{Failure: err, Culprit: s.Culprit(err)})
			}
		case <-sampled:
			call.Respond(Response{Activity: s.cfg.Monitor.Activity()})
		case <-s.ctx.Done():
		}
	}
}

// Dismiss ends this worker, if the store confirms the epoch of the leader that says so.
func (w *Worker) Dismiss(ctx context.Context, epoch batch.Epoch, d Dismissal) error {
	if err := w.Confirm(ctx, epoch); err != nil {
		return err
	}
	wait.Offer(w.dismissal, d)
	return nil
}

// until runs serve, and returns when it does or when ctx ends. A receive that is blocked ends only when the call's
// handler returns, so serve needs a goroutine of its own.
func until(ctx context.Context, serve func() error) error {
	done := make(chan error, 1)
	go func() { done <- serve() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return nil
	}
}
