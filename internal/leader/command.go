package leader

import (
	"context"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/query"
)

// Command is a method of [query.Control], a wait to catch up, or word that a caller waits for a commit.
type Command struct {
	Verb  Verb
	Tasks int
}

// Verb says which command it is.
type Verb string

// The verbs.
const (
	Status    Verb = "status"
	Pause     Verb = "pause"
	Resume    Verb = "resume"
	Rebalance Verb = "rebalance"
	StopAll   Verb = "stop"
	CatchUp   Verb = "catch up"
	Hurry     Verb = "hurry"
)

func (l *Leader) Command(ctx context.Context, c Command) (status query.Status, err error) {
	switch c.Verb {
	case Pause, Resume:
		err = l.pause(ctx, c.Verb == Pause)
	case Rebalance:
		err = l.rebalance(ctx, c.Tasks)
	case StopAll:
		return l.stopAll(ctx)
	case Hurry:
		return status, l.hurry(ctx)
	case CatchUp:
		err = l.await(ctx, func() { l.step(coordinator.Poll{}) }, func() bool { return l.machine.Status().Idle })
	}
	if err != nil {
		return status, err
	}
	statuses := make(chan query.Status, 1)
	if err := l.inLoop(ctx, func() { statuses <- l.observer.Status(l.view()) }); err != nil {
		return status, err
	}
	return <-statuses, nil
}

func (l *Leader) hurry(ctx context.Context) error {
	return l.inLoop(ctx, func() { l.step(coordinator.Hurry{}) })
}

// inLoop hands a function to the leader's loop. It returns once the loop has taken it, or the loop or ctx has
// ended.
func (l *Leader) inLoop(ctx context.Context, call func()) error {
	select {
	case l.calls <- call:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-l.ended:
		return errAgain
	}
}

// waiter is a request that waits for a condition in the loop.
type waiter struct {
	ctx   context.Context
	until func() bool
	done  chan struct{}
}

func (w waiter) release() (released bool) {
	if w.ctx.Err() == nil && !w.until() {
		return false
	}
	close(w.done)
	return true
}

// await runs act in the loop, and then waits for until to hold there.
func (l *Leader) await(ctx context.Context, act func(), until func() bool) error {
	done := make(chan struct{})
	err := l.inLoop(ctx, func() {
		act()
		l.waiters = append(l.waiters, waiter{ctx, until, done})
	})
	if err != nil {
		return err
	}
	select {
	case <-done:
	case <-ctx.Done():
	case <-l.ended:
		return errAgain
	}
	return context.Cause(ctx)
}

func (l *Leader) rebalance(ctx context.Context, tasks int) error {
	switch {
	case !l.cfg.Clustered():
		return batch.Errorf(query.ErrArgument, "a lone process has nothing to rebalance: "+
			"restart it with another --parallelism, or start more with --etcd")
	case tasks < 0 || tasks > batch.Shards:
		return batch.Errorf(query.ErrArgument, "the parallelism is %d, and must be from 1 to %d", tasks, batch.Shards)
	}
	l.roster.Retry(ctx)
	begin := func() {
		l.assignment.Tasks = tasks
		l.rebalances = true
		l.reassign()
	}
	return l.await(ctx, begin, func() bool { return !l.rebalances && l.running() })
}

func (l *Leader) stopAll(ctx context.Context) (query.Status, error) {
	err := l.inLoop(ctx, func() {
		l.stopsAll = true
		l.stop()
	})
	if err != nil {
		return query.Status{}, err
	}
	select {
	case <-ctx.Done():
		return query.Status{}, context.Cause(ctx)
	case <-l.ended:
	}
	if l.replacedBy(l.result) {
		return query.Status{}, errAgain
	}
	status := l.observer.Status(l.view()) // The loop has ended, so nothing changes any more.
	status.State = query.Stopped
	status.Diagnosis = query.Diagnosis{Level: query.Halted, Text: "stopped"}
	if l.result != nil {
		return status, fmt.Errorf("the topology has ended, but not cleanly: %w", l.result)
	}
	return status, nil
}
