package drpc

import (
	"context"
	"fmt"
	"iter"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
)

// Query is a query of a running topology, with the types of its argument and its
// result. R is a slice for a query that answers with a list, and a pointer tells
// no value from zero.
type Query[A, R any] struct {
	service query.Service
	request query.Request
}

// NewQuery names a query of a service, such as a [Client].
func NewQuery[A, R any](service query.Service, name string) Query[A, R] {
	return Query[A, R]{service, query.Request{Op: query.Call, Name: name}}
}

// AtLeast returns the query, set to wait until a txid is committed.
func (q Query[A, R]) AtLeast(txid batch.TxID) Query[A, R] {
	q.request.AtLeast = txid
	return q
}

// After returns the query, set to wait until the events of a receipt are committed.
func (q Query[A, R]) After(receipt query.Receipt) Query[A, R] {
	q.request.After = receipt
	return q
}

// Call runs the query.
func (q Query[A, R]) Call(ctx context.Context, arg A) (_ query.Reply[R], err error) {
	if q.request.Args, err = text.Format(arg); err != nil {
		return query.Reply[R]{}, err
	}
	return decode[R](q.service.Ask(ctx, q.request))
}

// Watch yields the result now, and whenever it changes. It ends only with an error.
func (q Query[A, R]) Watch(ctx context.Context, arg A) iter.Seq2[query.Reply[R], error] {
	var err error
	if q.request.Args, err = text.Format(arg); err != nil {
		return func(yield func(query.Reply[R], error) bool) { yield(query.Reply[R]{}, err) }
	}
	return decodeEach(q.service.Watch(ctx, q.request), decode[R])
}

func decode[R any](a query.Answer, err error) (reply query.Reply[R], _ error) {
	if err != nil {
		return reply, err
	}
	if err := codec.FromJSON(a.Result, &reply.Result); err != nil {
		return query.Reply[R]{}, fmt.Errorf("the result does not fit the type that it was asked for as: %w", err)
	}
	reply.TxID = a.TxID
	return reply, nil
}

func decodeEach[T any](answers iter.Seq2[query.Answer, error], decode func(query.Answer, error) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for a, err := range answers {
			if value, err := decode(a, err); !yield(value, err) || err != nil {
				return
			}
		}
	}
}

// Table is a table of a running topology, with the types of its keys and values.
type Table[K comparable, V any] struct {
	service query.Service
	request query.Request
}

// NewTable names a table of a service, such as a [Client].
func NewTable[K comparable, V any](service query.Service, name string) Table[K, V] {
	return Table[K, V]{service, query.Request{Op: query.Scan, Name: name}}
}

// AtLeast returns the table, set to wait until a txid is committed.
func (t Table[K, V]) AtLeast(txid batch.TxID) Table[K, V] {
	t.request.AtLeast = txid
	return t
}

// After returns the table, set to wait until the events of a receipt are committed.
func (t Table[K, V]) After(receipt query.Receipt) Table[K, V] {
	t.request.After = receipt
	return t
}

// Get returns a key's value, or the zero V and false if it has none or is nil.
func (t Table[K, V]) Get(ctx context.Context, key K) (value V, ok bool, err error) {
	reply, err := t.MultiGet(ctx, []K{key})
	value, ok = reply.Result[key]
	return value, ok, err
}

// MultiGet returns the values of those keys that have one, all as of one commit.
func (t Table[K, V]) MultiGet(ctx context.Context, keys []K) (reply query.Reply[map[K]V], err error) {
	t.request.Op = query.Get
	t.request.Keys = make([]string, len(keys))
	for i, key := range keys {
		if t.request.Keys[i], err = text.Format(key); err != nil {
			return reply, err
		}
	}
	values, err := decode[[]*V](t.service.Ask(ctx, t.request))
	if err != nil {
		return reply, err
	}
	reply = query.Reply[map[K]V]{TxID: values.TxID, Result: map[K]V{}}
	for i, value := range values.Result {
		if value != nil && i < len(keys) {
			reply.Result[keys[i]] = *value
		}
	}
	return reply, nil
}

// Page returns a page of rows.
func (t Table[K, V]) Page(ctx context.Context, r query.Range[K]) (page query.Page[K, V], err error) {
	t.request.Range = query.Range[string]{Fields: r.Fields, Since: r.Since, Until: r.Until, From: r.From, Limit: r.Limit}
	if r.Prefix != *new(K) {
		// Check here: the server cannot tell a zero field from one that was given.
		if keys, err := codec.NewKeyCodec[K](); err == nil {
			if _, err := keys.Range(r.Prefix, r.Fields, r.Since, r.Until); err != nil {
				return page, batch.Mark(query.ErrArgument, err)
			}
		}
		if t.request.Range.Prefix, err = text.Format(r.Prefix); err != nil {
			return page, err
		}
	}
	a, err := t.service.Ask(ctx, t.request)
	changes, err := decodeRows[K, V](a, err)
	for _, row := range changes.Rows {
		page.Rows = append(page.Rows, batch.Pair[K, V]{Key: row.Key, Value: row.Value})
	}
	page.TxID = a.TxID
	page.Next = a.Next
	return page, err
}

// Watch yields no rows, and then what each later commit changes, with no gap. It
// ends only with an error, which is [query.ErrBehind] if the reader is too slow.
func (t Table[K, V]) Watch(ctx context.Context) iter.Seq2[query.Changes[K, V], error] {
	return decodeEach(t.service.Watch(ctx, t.request), decodeRows[K, V])
}

func decodeRows[K comparable, V any](a query.Answer, err error) (query.Changes[K, V], error) {
	rows, err := decode[[]text.Row[K, V]](a, err)
	changes := query.Changes[K, V]{TxID: rows.TxID, More: a.More}
	for _, row := range rows.Result {
		change, err := row.Change()
		if err != nil {
			return query.Changes[K, V]{}, err
		}
		changes.Rows = append(changes.Rows, change)
	}
	return changes, err
}
