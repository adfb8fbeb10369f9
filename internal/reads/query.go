package reads

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
)

// Query is a query's pipeline. All its tasks run on the worker that is asked, and only
// its look-ups go to the owners of their keys.
type Query struct {
	program.Pipeline
	spreads []operator.Spread
}

// NewQuery returns the query of a pipeline.
func NewQuery(p program.Pipeline) *Query { return &Query{p, p.LocalSpreads()} }

// mostQueries bounds the queries that run at once, with those that hang in a
// user's function after their caller has left. Others wait.
const mostQueries = 1024

// Query runs a query's pipeline on one argument, and returns the txid that it read
// at and its results. It returns when ctx ends or after the batch timeout, even if
// a function does not.
//
// A query is a batch of its own that commits nothing. It has its own tasks, so it
// waits for no batch and for no other query, and its failure is its caller's alone.
func (r *Reader) Query(ctx context.Context, q *Query, arg operator.Parcel) (txid batch.TxID, results []operator.Parcel, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.cfg.Timeout, errQueryTimeout)
	defer cancel()
	txid, err = r.pin(ctx, func(v *View, txid batch.TxID) (repeatable bool, _ error) {
		select {
		case r.queries <- struct{}{}:
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
		run := &queryRun{Query: q, view: v, locals: &r.locals, txid: txid}
		done := make(chan error, 1)
		go func() {
			err := errGoexit
			defer func() {
				<-r.queries
				done <- err
			}()
			err = run.run(ctx, arg)
		}()
		select {
		case err := <-done:
			results = run.results
			return true, err
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
	})
	return txid, results, err
}

var (
	errQueryTimeout = fmt.Errorf("it took longer than the batch timeout: %w", context.DeadlineExceeded)
	errGoexit       = errors.New("a function ended its goroutine")
)

// queryRun takes the stages in turn, and the tasks of each in parallel. Only tasks
// that have input are set up, so a query costs what it touches.
type queryRun struct {
	*Query
	view    *View
	locals  *localsPool
	txid    batch.TxID
	results []operator.Parcel
}

// queryTask is a task's input, and then its output.
type queryTask struct {
	input   []program.Message
	output  []batch.Pair[int, program.Message] // By stage.
	results []operator.Parcel
	ended   bool
}

func (r *queryRun) run(ctx context.Context, arg operator.Parcel) error {
	stages := make([][]queryTask, len(r.Plan.Stages))
	for i, s := range r.Plan.Stages {
		stages[i] = make([]queryTask, s.Tasks)
	}
	stages[0][0].input = []program.Message{{Parcel: arg}}
	for stage, tasks := range stages {
		if err := r.runStage(ctx, stage, tasks); err != nil {
			return err
		}
		// The order of the tasks, and not of their ending, so that equal tables give equal results.
		for _, t := range tasks {
			r.results = append(r.results, t.results...)
			for _, sent := range t.output {
				to := &stages[sent.Key][sent.Value.Task]
				to.input = append(to.input, sent.Value)
			}
		}
		clear(tasks)
	}
	return nil
}

func (r *queryRun) runStage(ctx context.Context, stage int, tasks []queryTask) error {
	var busy []int
	for i, t := range tasks {
		if len(t.input) > 0 || len(tasks) == 1 { // An aggregate has a result even for no input.
			busy = append(busy, i)
		}
	}
	if len(busy) == 1 {
		return r.runTask(ctx, stage, busy[0], &tasks[busy[0]])
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, i := range busy {
		group.Go(func() error { return r.runTask(ctx, stage, i, &tasks[i]) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, i := range busy {
		if !tasks[i].ended {
			return errGoexit
		}
	}
	return nil
}

func (r *queryRun) runTask(ctx context.Context, stage, index int, t *queryTask) error {
	locals := r.locals.take()
	task := operator.NewTask(ctx, r.view.Cache, r.view.readFilled, r.txid, locals)
	// Records that a move has only gathered come in no order but that of their numbers.
	task.Numbers = r.Plan.Stages[stage].Tasks == 1 && !r.Graph[r.Plan.Stages[stage].Steps[0].Node].OnlyMoves
	defer func() {
		task.Close()
		r.locals.give(locals, t.ended)
	}()
	f := r.Fuse(task, r.spreads, stage, index, func(to int) func(program.Message) error {
		return func(m program.Message) error {
			t.output = append(t.output, batch.Pair[int, program.Message]{Key: to, Value: m})
			return nil
		}
	})
	for _, m := range t.input {
		if err := f.Push(m); err != nil {
			return err
		}
	}
	if err := f.Finish(); err != nil {
		return err
	}
	t.results = task.Results
	t.ended = true
	return nil
}
