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
type Query[A, R any] struct {
	name  string
	scope *Topology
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
	q := Query[A, R]{name: name, scope: &Topology{name: name, site: callsite.Outside(), parent: t}}
	t.claim(queryKind, name)
	if t.require(build != nil, "the function of NewQuery"); build == nil {
		return q
	}
	args := q.scope.add(graph.Node{Name: "argument", Single: true}, operator.Pass[A](1), graph.Fused)
	result := build(streamOf[A](q.scope, args, operator.Main)).outlet
	q.scope.add(graph.Node{Name: "result"}, operator.Result[R](), graph.Fused, result)
	q.single = result.node.single
	t.queries[name], t.served.queries[name] = q.scope, q
	return q
}

// queryKind gives queries a namespace beside those of stored things.
const queryKind state.Kind = "query"

// Call runs the query, for at most the batch timeout, and returns its rows. They
// keep the order in which one task emitted them, until an aggregation or a join.
//
// Nothing is retried or set aside: an error or a panic in a function is the error
// of the call. A [BadRecord] is a [query.ErrArgument].
func (q Query[A, R]) Call(ctx context.Context, h *Handle, arg A) (query.Reply[[]R], error) {
	pipeline, ok := h.queries[q.scope]
	if !ok {
		return query.Reply[[]R]{}, batch.Errorf(batch.ErrInvalid, "query %q is no part of the topology that this handle runs", q.name)
	}
	txid, results, err := h.engine.Query(ctx, pipeline, operator.Argument(arg))
	if errors.Is(err, batch.ErrBadRecord) {
		err = batch.Mark(query.ErrArgument, err)
	}
	if err != nil {
		return query.Reply[[]R]{}, fmt.Errorf("query %s: %w", q.name, err)
	}
	return query.Reply[[]R]{TxID: txid, Result: operator.Rows[R](results)}, nil
}

// CallOne is [Query.Call] for a query that has one row. Any other number is an error.
func (q Query[A, R]) CallOne(ctx context.Context, h *Handle, arg A) (query.Reply[R], error) {
	reply, err := q.Call(ctx, h, arg)
	if err != nil {
		return query.Reply[R]{}, err
	}
	if n := len(reply.Result); n != 1 {
		return query.Reply[R]{}, fmt.Errorf("query %s has %d rows, and CallOne needs one", q.name, n)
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
func (q Query[A, R]) Watch(ctx context.Context, h *Handle, arg A) iter.Seq2[query.Reply[[]R], error] {
	return func(yield func(query.Reply[[]R], error) bool) {
		var last []R // A result is never nil.
		for {
			start, moved := time.Now(), h.engine.Moved()
			reply, err := q.Call(ctx, h, arg)
			rested := time.After(max(watchInterval, watchRest*time.Since(start)))
			if err == nil && !reflect.DeepEqual(reply.Result, last) && !yield(reply, nil) {
				return
			}
			if last = reply.Result; err == nil {
				err = h.engine.AwaitMove(ctx, moved)
			}
			if err != nil {
				yield(query.Reply[[]R]{}, err)
				return
			}
			select {
			case <-rested:
			case <-ctx.Done():
			}
		}
	}
}
