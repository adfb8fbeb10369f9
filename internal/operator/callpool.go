package operator

import (
	"context"
	"sync"
)

// callGroup is the calls for one chunk of a step's input, or for one commit's output.
type callGroup struct {
	size int
	// call makes one attempt for record i.
	call func(ctx context.Context, i int) (Record, error)
	// retrying is told of each failure that another attempt follows.
	retrying func(i int, err error)
	// end takes the outcome for record i, under the pool's lock. An error from it halts the pool.
	end func(i int, result Record, err error) error

	// done is closed after the last call of end: when all records have had theirs, or the pool has halted and none is in flight.
	done          chan struct{}
	next, running int
}

// callPool keeps up to a number of calls in flight. It takes up records in the order in which they were added, and a
// record keeps its place in flight while it pauses between attempts, so a service that fails gets fewer calls.
//
// Its goroutines end when they find no work. So there is nothing to close: end its context, or halt it.
type callPool struct {
	caller *caller
	ctx    context.Context
	// halted is closed once no more calls are begun. cause then says why.
	halted chan struct{}
	cause  error

	mu      sync.Mutex
	waiting []*callGroup // Those with records that have yet to be taken up.
	workers int
}

func newCallPool(ctx context.Context, c *caller) *callPool {
	return &callPool{caller: c, ctx: ctx, halted: make(chan struct{})}
}

// add queues a group's calls. It never waits, so the bound on the queue is for its user to keep.
func (p *callPool) add(g *callGroup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	g.done = make(chan struct{})
	if g.size == 0 || p.cause != nil {
		close(g.done)
		return
	}
	p.waiting = append(p.waiting, g)
	for range min(g.size, p.caller.InFlight-p.workers) {
		p.workers++
		go p.work()
	}
}

func (p *callPool) work() {
	for {
		g, i := p.take()
		if g == nil {
			return
		}
		result, err := p.caller.call(p.ctx,
			func(ctx context.Context) (Record, error) { return g.call(ctx, i) },
			func(err error) { g.retrying(i, err) })
		p.end(g, i, result, err)
	}
}

// take returns the next record. If there is none, the worker must end.
func (p *callPool) take() (*callGroup, int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.haltLocked(context.Cause(p.ctx))
	if len(p.waiting) == 0 {
		p.workers--
		return nil, 0
	}
	g := p.waiting[0]
	g.next++
	g.running++
	if g.next == g.size {
		p.waiting[0] = nil
		p.waiting = p.waiting[1:]
	}
	return g, g.next - 1
}

func (p *callPool) end(g *callGroup, i int, result Record, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.haltLocked(g.end(i, result, err))
	g.running--
	if g.running == 0 && (g.next == g.size || p.cause != nil) {
		close(g.done)
	}
}

// halt drops the records that have not been taken up. Those in flight go on, with all their attempts.
func (p *callPool) halt(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.haltLocked(cause)
}

// haltLocked does nothing for a nil cause.
func (p *callPool) haltLocked(cause error) {
	if cause == nil || p.cause != nil {
		return
	}
	p.cause = cause
	close(p.halted)
	for _, g := range p.waiting {
		if g.running == 0 {
			close(g.done)
		}
	}
	p.waiting = nil
}

// err returns why the pool has halted, or nil.
func (p *callPool) err() error {
	select {
	case <-p.halted:
		return p.cause
	default:
		return nil
	}
}
