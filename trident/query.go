package trident

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/callsite"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// Query is a small pipeline that answers a request from a topology's tables. It
// sees them all as of one committed txid, never waits for a batch, and never holds
// one up.
type Query[A, R any] struct{ plan *queryPlan }

// queryPlan is a [Query] whose types are erased, so that its code is compiled once for all queries.
type queryPlan struct {
	name          string
	scope         *Topology
	argument, row *operator.Type
	// single says that it has at most one row, and so answers with a value and not a list.
	single bool
}

// NewQuery adds a query. build gets a stream that holds the argument, and returns
// the result. It may use any step that stores nothing, and reads the topology's
// tables with [StateQuery].
//
// A query that ends in [Aggregate], or in a [Map] of that, has one value. For no
// records that is the aggregator's Zero, or none. Any other query has a list of rows.
func NewQuery[A, R any](t *Topology, name string, build func(args Stream[A]) Stream[R]) Query[A, R] {
	q := &queryPlan{name: name, argument: operator.TypeOf[A](), row: operator.TypeOf[R]()}
	t.addQuery(q, serveQuery[A, R](q), build != nil, func(args outlet) outlet { return build(Stream[A]{args}).outlet })
	return Query[A, R]{q}
}

// queryKind gives queries a namespace beside those of stored things.
const queryKind state.Kind = "query"

// Call runs the query, for at most the batch timeout, and returns its rows. They
// keep the order in which one task emitted them, until an aggregation or a join.
//
// Nothing is retried or set aside: an error or a panic in a function is the error
// of the call. A [BadRecord] is a [query.ErrArgument]. Only a [Call] step makes
// further attempts, as its limits say.
//
//go:noinline
func (q Query[A, R]) Call(ctx context.Context, h *Handle, arg A) (query.Reply[[]R], error) {
	txid, rows, err := q.plan.call(ctx, h, operator.Record(&arg))
	if err != nil {
		return query.Reply[[]R]{}, err
	}
	return query.Reply[[]R]{TxID: txid, Result: rows.Slice().([]R)}, nil
}

// CallOne is [Query.Call] for a query that has one row. Any other number is an error.
//
//go:noinline
func (q Query[A, R]) CallOne(ctx context.Context, h *Handle, arg A) (query.Reply[R], error) {
	reply, err := q.Call(ctx, h, arg)
	if err != nil {
		return query.Reply[R]{}, err
	}
	if n := len(reply.Result); n != 1 {
		return query.Reply[R]{}, fmt.Errorf("query %s has %d rows, and CallOne needs one", q.plan.name, n)
	}
	return query.Reply[R]{TxID: reply.TxID, Result: reply.Result[0]}, nil
}

// A watched query rests between calls, so that it takes at most a fifth of a core.
const (
	watchInterval = 10 * time.Millisecond
	watchRest     = 4
)

// Watch yields the result of [Query.Call] now, and again after commits that change
// it. A slow reader skips to the newest. The rows must not be changed. It ends
// with an error: that of a call, of ctx, or that the topology has stopped.
//
//go:noinline
func (q Query[A, R]) Watch(ctx context.Context, h *Handle, arg A) iter.Seq2[query.Reply[[]R], error] {
	return func(yield func(query.Reply[[]R], error) bool) {
		err := q.plan.watch(ctx, h, operator.Record(&arg), func(txid batch.TxID, rows operator.Records) bool {
			return yield(query.Reply[[]R]{TxID: txid, Result: rows.Slice().([]R)}, nil)
		})
		if err != nil {
			yield(query.Reply[[]R]{}, err)
		}
	}
}

func (t *Topology) addQuery(q *queryPlan, served servable, hasFunc bool, build func(args outlet) outlet) {
	q.scope = &Topology{name: q.name, site: callsite.Outside(), parent: t}
	t.claim(queryKind, q.name)
	t.require(hasFunc, "the function of NewQuery")
	if !hasFunc {
		return
	}
	args := q.scope.add(graph.Node{Name: "argument", Single: true}, operator.Pass(q.argument, 1), graph.Fused)
	result := build(outlet{q.scope, args, operator.Main, q.argument})
	q.scope.add(graph.Node{Name: "result"}, operator.Result(q.row), graph.Fused, result)
	q.single = result.node.single
	t.queries[q.name] = q.scope
	t.served.queries[q.name] = served
}

func (q *queryPlan) call(ctx context.Context, h *Handle, arg operator.Record) (txid batch.TxID, rows operator.Records, _ error) {
	if q == nil {
		return 0, rows, batch.Errorf(batch.ErrInvalid, "this query was never assigned: it must come from NewQuery")
	}
	pipeline, ok := h.queries[q.scope]
	if !ok {
		return 0, rows, batch.Errorf(batch.ErrInvalid, "query %q is no part of the topology that this handle runs", q.name)
	}
	txid, results, err := h.engine.Reads.Query(ctx, pipeline, operator.Argument(q.argument, arg))
	if errors.Is(err, batch.ErrBadRecord) {
		err = batch.Mark(query.ErrArgument, err)
	}
	if err != nil {
		return 0, rows, fmt.Errorf("query %s: %w", q.name, err)
	}
	return txid, operator.Rows(q.row, results), nil
}

// watch returns nil once yield has returned false.
func (q *queryPlan) watch(ctx context.Context, h *Handle, arg operator.Record, yield func(batch.TxID, operator.Records) bool) error {
	var last any
	for {
		start := time.Now()
		_, moved := h.engine.LastCommit.Get()
		txid, rows, err := q.call(ctx, h, arg)
		if err != nil {
			return err
		}
		rested := time.After(max(watchInterval, watchRest*time.Since(start)))
		if !reflect.DeepEqual(rows.Slice(), last) && !yield(txid, rows) {
			return nil
		}
		last = rows.Slice()
		if err := h.engine.LastCommit.AwaitMove(ctx, moved); err != nil {
			return err
		}
		select {
		case <-rested:
		case <-ctx.Done():
		}
	}
}
