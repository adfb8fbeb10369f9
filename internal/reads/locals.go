package reads

import (
	"context"
	"sync"

	"github.com/tine/tine/internal/operator"
)

// localsPool hands the per-task values of one query's tasks on to those of later ones.
type localsPool struct {
	ctx     context.Context
	cancel  context.CancelFunc
	onError func(error)

	mu     sync.Mutex
	idle   []*operator.Locals
	closed bool
}

func (p *localsPool) take() *operator.Locals {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return operator.NewLocals(context.WithoutCancel(p.ctx)) // Tables can be read after the end.
	}
	last := len(p.idle) - 1
	if last < 0 {
		return operator.NewLocals(p.ctx)
	}
	locals := p.idle[last]
	p.idle = p.idle[:last]
	return locals
}

// give returns values to the pool. Those of a task that failed may be the cause, so they are closed instead.
func (p *localsPool) give(locals *operator.Locals, succeeded bool) {
	p.mu.Lock()
	keep := succeeded && !p.closed && len(p.idle) < mostQueries
	if keep {
		p.idle = append(p.idle, locals)
	}
	p.mu.Unlock()
	if !keep {
		p.onError(locals.Close())
	}
}

func (p *localsPool) close() {
	p.cancel()
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.closed = true
	p.mu.Unlock()
	for _, locals := range idle {
		p.onError(locals.Close())
	}
}
