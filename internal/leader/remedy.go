package leader

import (
	"errors"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/operator"
)

// carefulFor is how long combiners stay careful after the last dead letter.
const carefulFor = 10 * time.Second

// fail tells the machine of a failure, and whether the next epoch is known not to have it.
func (l *Leader) fail(epoch batch.Epoch, err error) {
	failed := coordinator.Failed{Epoch: epoch, Err: err}
	switch {
	case !l.machine.Current(epoch):
	case errors.Is(err, operator.ErrUnattributed) && !l.epoch.careful:
		l.careful = true
		l.carefulUntil = time.Time{}
		failed.Remedy = coordinator.Restart
	case errors.Is(err, operator.ErrOverBudget):
		failed.Remedy = coordinator.Shrink
	case errors.Is(err, errWorkerLost):
		failed.Remedy = coordinator.Restart
	}
	l.step(failed)
}

// relax ends a careful epoch once its batches have had no dead letters for a while.
func (l *Leader) relax(letters int64) {
	now := time.Now()
	switch {
	case !l.careful:
	case letters > 0 || l.carefulUntil.IsZero():
		l.carefulUntil = now.Add(carefulFor)
	case now.After(l.carefulUntil):
		l.careful = false
		l.reassign()
	}
}
