package debezium

import (
	"context"
	"errors"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/jsonrecord"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// Changes returns the upserts and deletions of one table, such as "orders" or "public.orders", and skips the envelopes
// of others. Rows are decoded by the rules of format.JSON.
//
// key points to the row's primary key, which is a field, or an embedded struct of several:
//
//	func(o *Order) *int64 { return &o.ID }
//
// That tells which columns an envelope must have, and only those are read of the row before a change. A row that lacks
// its key or does not fit V is a bad record. An update that changes the key deletes the old row. A truncate stops the
// topology with a [batch.ErrInvalid].
func Changes[K comparable, V any](envelopes trident.Stream[Envelope], table string, key func(*V) *K) trident.Grouped[K, ops.Change[V]] {
	var rows *jsonrecord.KeyedDecoder[V]
	invalid := panics.Catch(func() (err error) {
		rows, err = jsonrecord.NewKeyedDecoder(key)
		return err
	})
	return step(envelopes, table, key, invalid, func(e Envelope) (t Typed[V], err error) {
		t = Typed[V]{Op: e.Op, Source: e.Source}
		if !e.Source.is(table) {
			return t, nil
		}
		if e.Before != "" && (e.Op == opUpdate || e.Op == opDelete) {
			t.Before = new(V)
			if err := rows.DecodeKey(string(e.Before), t.Before); err != nil {
				return t, fmt.Errorf("the row before: %w", err)
			}
		}
		if e.After != "" && e.Op != opDelete {
			t.After = new(V)
			if err := rows.Decode(string(e.After), t.After); err != nil {
				return t, fmt.Errorf("the row after: %w", err)
			}
			return t, checkAvailable(e.After, t.After)
		}
		return t, nil
	})
}

// Typed is an [Envelope] whose rows are decoded. The zero value stands for a tombstone.
type Typed[V any] struct {
	Op     string `json:"op" avro:"op"`
	Source Source `json:"source" avro:"source"`
	Before *V     `json:"before" avro:"before"`
	After  *V     `json:"after" avro:"after"`
}

// TypedChanges is [Changes] for envelopes that you have decoded. It cannot tell a key that was missing from zero, so
// your decoder must.
func TypedChanges[K comparable, V any](
	envelopes trident.Stream[Typed[V]], table string, key func(*V) *K,
) trident.Grouped[K, ops.Change[V]] {
	return step(envelopes, table, key, nil, func(e Typed[V]) (Typed[V], error) { return e, nil })
}

// step adds the step that reads one table. invalid is a mistake in the program, which the first envelope reports.
func step[E any, K comparable, V any](
	envelopes trident.Stream[E], table string, key func(*V) *K, invalid error, decode func(E) (Typed[V], error),
) trident.Grouped[K, ops.Change[V]] {
	if table == "" || key == nil {
		invalid = errors.New("it needs a name and a key function")
	}
	changes := trident.Each(envelopes, func(_ context.Context, envelope E, emit func(trident.Pair[K, ops.Change[V]])) error {
		if invalid != nil {
			return batch.Errorf(batch.ErrInvalid, "the Debezium table %q: %s", table, invalid.Error())
		}
		e, err := decode(envelope)
		if err != nil {
			return trident.BadRecord(err)
		}
		if e.Op == opMessage || e == (Typed[V]{}) {
			return nil
		}
		if err := check(e.Op, &e.Source); err != nil || !e.Source.is(table) {
			return err
		}
		return apply(&e, key, emit)
	})
	if batch.CheckName("step", table) == nil { // A database allows more names than a step can have.
		changes.Named(table)
	}
	return changes
}

func apply[K comparable, V any](e *Typed[V], key func(*V) *K, emit func(trident.Pair[K, ops.Change[V]])) error {
	switch {
	case e.Op == opTruncate:
		return batch.Errorf(batch.ErrInvalid, "the table %q was truncated, and the event does not say which rows are gone: "+
			"start again from a new snapshot, or filter out the envelopes with the op %q to keep the rows", e.Source.Table, opTruncate)
	case e.Op == opDelete && e.Before == nil:
		return trident.BadRecord(errors.New("a deletion has no row before: give the table a primary key or a replica identity"))
	case e.Op != opDelete && e.After == nil:
		return trident.BadRecord(fmt.Errorf("the op %q has no row after", e.Op))
	}
	if e.Op == opDelete || e.Op == opUpdate && e.Before != nil && *key(e.Before) != *key(e.After) {
		emit(trident.Pair[K, ops.Change[V]]{Key: *key(e.Before), Value: ops.Deletion[V]()})
	}
	if e.Op != opDelete {
		emit(trident.Pair[K, ops.Change[V]]{Key: *key(e.After), Value: ops.Upsert(*e.After)})
	}
	return nil
}
