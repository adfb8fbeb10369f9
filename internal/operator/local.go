package operator

import (
	"context"
	"fmt"
	"sync"

	"github.com/tine/tine/batch"
)

// Local is a value that each task sets up for itself, on first use.
type Local[C any] struct {
	Site  string
	Open  func(context.Context) (C, error)
	Close func(C) error
}

// Get returns the value of the task that ctx came from. A failed set-up is no
// fault of the record in hand, so it fails the task, whatever the caller does.
func (l *Local[C]) Get(ctx context.Context) (C, error) {
	t, ok := ctx.Value(taskKey{}).(*Task)
	if !ok {
		var none C
		return none, batch.Errorf(batch.ErrInvalid, "the per-task value of %s needs the context that a step's function was given", l.Site)
	}
	get, ok := t.locals.Load(l)
	if !ok {
		get, _ = t.locals.LoadOrStore(l, sync.OnceValues(func() (C, error) { return l.open(t) }))
	}
	return get.(func() (C, error))()
}

func (l *Local[C]) open(t *Task) (value C, err error) {
	err = Protect(func() (err error) {
		value, err = l.Open(t.ctx)
		return err
	})
	if err != nil {
		t.fail(fmt.Errorf("the per-task set-up at %s failed: %w", l.Site, err))
	} else if l.Close != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.closers = append(t.closers, func() error { return l.Close(value) })
	}
	return value, err
}
