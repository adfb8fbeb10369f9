package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
)

// Local is a value that each task sets up for itself, on first use.
type Local[C any] struct {
	Site  string
	Open  func(context.Context) (C, error)
	Close func(C) error
}

// Locals is the values that a task has set up. They can pass to a later task.
type Locals struct {
	ctx    context.Context
	values sync.Map // The func() (C, error) of each Local that is in use.

	mu      sync.Mutex
	closers []func() error
}

// NewLocals returns an empty set of values, whose set-ups get ctx.
func NewLocals(ctx context.Context) *Locals { return &Locals{ctx: ctx} }

// Close tears down what has been set up, the newest first.
func (ls *Locals) Close() (err error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, shut := range slices.Backward(ls.closers) {
		err = errors.Join(err, panics.Catch(shut))
	}
	return err
}

// overlapsKey marks the context of calls that run at once within a task, and so cannot share what is the task's alone.
type overlapsKey struct{}

// Get returns the value of the task that ctx came from. A failed set-up is no
// fault of the current record, so it fails the task, whatever the caller does.
func (l *Local[C]) Get(ctx context.Context) (C, error) {
	var none C
	if ctx.Value(overlapsKey{}) != nil {
		return none, batch.Errorf(batch.ErrInvalid,
			"the per-task value of %s cannot be used by calls that overlap: share one that is safe for concurrent use", l.Site)
	}
	t, ok := ctx.Value(taskKey{}).(*Task)
	if !ok {
		return none, batch.Errorf(batch.ErrInvalid, "the per-task value of %s needs the context that a step's function was given", l.Site)
	}
	get, ok := t.locals.values.Load(l)
	if !ok {
		get, _ = t.locals.values.LoadOrStore(l, sync.OnceValues(func() (C, error) { return l.open(t) }))
	}
	return get.(func() (C, error))()
}

func (l *Local[C]) open(t *Task) (value C, err error) {
	ls := t.locals
	// The value may outlast the task, but a set-up that is under way must not.
	ctx, cancel := context.WithCancel(context.WithValue(ls.ctx, taskKey{}, t))
	defer context.AfterFunc(t.ctx, cancel)()
	err = panics.Catch(func() (err error) {
		value, err = l.Open(ctx)
		return err
	})
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.closers = append(ls.closers, func() error { cancel(); return nil })
	if err != nil {
		t.fail(fmt.Errorf("the per-task set-up at %s failed: %w", l.Site, err))
	} else if l.Close != nil {
		ls.closers = append(ls.closers, func() error { return l.Close(value) })
	}
	return value, err
}
