package leader

import (
	"context"
	"errors"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/delivery"
	"github.com/tine/tine/state"
)

// Outcome says how a leader's term has ended.
type Outcome struct {
	// Err is nil after a drain or a stop.
	Err error
	// Replaced says that Err ends only this term. The worker goes on as a follower.
	Replaced bool
	// HandedOver says that this worker was asked to leave, and that another will lead.
	HandedOver bool
	// EndsAll says that the workers of this build are to end too, and StopsAll that standbys are as well.
	EndsAll, StopsAll bool
	// Epoch is the last epoch that the leader took.
	Epoch batch.Epoch
}

// ErrDeposed ends a term when the registry names another worker as the leader.
var ErrDeposed = errors.New("another worker leads")

// checkExit returns the error to end with. A leader that has been replaced must not end the topology over what it
// finds: its successor has moved the sinks' marks, and let the sources trim input that it had not read.
func (l *Leader) checkExit(ctx context.Context, err error) error {
	if err == nil || l.epoch == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lastCallTime)
	defer cancel()
	if now := l.cfg.Worker.Confirm(ctx, l.epoch.id); errors.Is(now, state.ErrTakenOver) {
		return now
	}
	return err
}

// lastCallTime bounds a call to the store by a leader that is ending.
const lastCallTime = 5 * time.Second

func (l *Leader) replacedBy(err error) bool {
	return l.cfg.Clustered() && (errors.Is(err, ErrDeposed) || errors.Is(err, cluster.ErrCutOff) || errors.Is(err, state.ErrTakenOver))
}

func (l *Leader) finish(err error) Outcome {
	o := Outcome{Err: err, Replaced: l.replacedBy(err), HandedOver: l.handsOver(), StopsAll: l.stopsAll, Epoch: l.held}
	o.EndsAll = l.stopsAll || !l.stopping
	if h := l.show(); h.Undelivered && !o.Replaced && !o.HandedOver {
		l.cfg.Logger.Warn("some committed output has not reached its sink, and will be delivered at the next start")
	}
	if l.epoch != nil && !errors.Is(err, delivery.ErrRefused) {
		l.cfg.Started()
	}
	close(l.deposed)
	if o.Replaced {
		l.cfg.Feed.DropAll()
	}
	l.result = err
	close(l.ended)
	return o
}
