package tasks

import (
	"context"
	"fmt"
	"sync"
)

// Running is a graph whose tasks have been started.
type Running struct {
	ctx  context.Context
	done chan struct{}
}

// Run starts the tasks that belong in this process. They run until ctx ends or
// one of them fails.
func (g *Graph) Run(ctx context.Context) *Running {
	ctx, cancel := context.WithCancelCause(ctx)
	g.fail = cancel
	r := &Running{ctx: ctx, done: make(chan struct{})}
	var tasks sync.WaitGroup
	for _, c := range g.runners {
		for task, home := range c.Homes {
			if home == g.Worker {
				tasks.Go(func() {
					err := fmt.Errorf("%s ended its goroutine", Address{c.Name, task}) // As runtime.Goexit does.
					defer func() { cancel(err) }()
					err = c.run(ctx, task)
				})
			}
		}
	}
	go func() {
		defer cancel(nil)
		<-ctx.Done() // A process may have no task.
		tasks.Wait()
		close(r.done)
	}()
	return r
}

// Fail stops the graph at once. It is for a task that has things to close before it can return its error.
func (g *Graph) Fail(err error) { g.fail(err) }

// Stopping is closed at the first failure, or when the context ends. A task
// that hangs cannot hold it up.
func (r *Running) Stopping() <-chan struct{} { return r.ctx.Done() }

// Err returns why the graph is stopping, or nil while it runs.
func (r *Running) Err() error { return context.Cause(r.ctx) }

// Done is closed once every task has been closed.
func (r *Running) Done() <-chan struct{} { return r.done }
