package trident

import (
	"context"

	"github.com/tine/tine/internal/callsite"
	"github.com/tine/tine/internal/operator"
)

// TaskValue is something that each task has its own of, such as a client that is
// not safe for concurrent use.
type TaskValue[C any] struct{ local *operator.Local[C] }

// PerTask returns a value that each task sets up with open when it first needs
// it, and tears down with shut when it ends. Tasks also end and start afresh at
// each retry. shut may be nil.
func PerTask[C any](open func(context.Context) (C, error), shut func(C) error) TaskValue[C] {
	return TaskValue[C]{&operator.Local[C]{Site: callsite.Outside(), Open: open, Close: shut}}
}

// Get returns the calling task's value. ctx is the one that [Each], [MapChunk],
// [EachWithState] or a [Lookup] gave the function. If the set-up fails, so does
// the attempt, and no record is set aside for it.
func (v TaskValue[C]) Get(ctx context.Context) (C, error) { return v.local.Get(ctx) }
