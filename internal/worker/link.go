package worker

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

// Peers reaches other workers.
type Peers interface {
	reads.Peers
	// Link opens the way to a component's tasks on another worker, whose [Worker.Receive] gets the frames.
	Link(_ context.Context, to cluster.Member, _ batch.Epoch, component string) (tasks.Link, error)
}

func (s *Session) openLink(ctx context.Context, home int, component string) (tasks.Link, error) {
	return s.cfg.Peers.Link(ctx, s.Layout.Workers[home], s.Epoch, component)
}

// Receive is the other end of a link. It passes each frame to this worker's tasks, until the epoch or ctx ends.
func (w *Worker) Receive(ctx context.Context, epoch batch.Epoch, component string, next func() ([]byte, error)) error {
	s, err := w.In(epoch)
	if err != nil || s.Standby() {
		return state.ErrOvertaken
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	return until(ctx, func() error {
		for {
			frame, err := next()
			if err != nil {
				return nil // The sender reports it.
			}
			if err := panics.Catch(func() error { return s.graph.Receive(s.ctx, component, frame) }); err != nil {
				s.fail(err)
				<-s.ctx.Done() // A link that closed would be taken for the cause.
				return nil
			}
		}
	})
}
