package trident

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/callsite"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
)

// Database is any store of values by key, for [AggregateInto]. Its methods get up
// to 1,000 keys at a time, and are called concurrently. Mark outages with [Transient].
type Database[K comparable, V any] interface {
	// MultiGet returns the rows of those keys that have one. It must see every
	// MultiPut that has returned. The caller may change the values.
	MultiGet(ctx context.Context, keys []K) (map[K]Row[V], error)
	// MultiPut stores rows durably. It may fail part-way, but must store a value
	// and its commit together. It must leave alone a row whose txid is already as
	// high as the new one's, which stops a process that has been replaced.
	MultiPut(ctx context.Context, rows map[K]Row[V]) error
}

// Row is a value in a [Database], with the commit that last changed it. Both
// numbers of the commit fit a signed 64-bit column. They are zero in a row that
// was there before the topology.
type Row[V any] struct {
	Value  V
	Commit batch.Commit
}

const databaseKeys = 1000

// AggregateInto is [PersistentAggregate] into a database of the user's. Each batch
// is applied after it has committed, and exactly once, since a row that already has
// the batch's commit is passed over. The name is that of a sink. Nothing else may
// write the same rows, and rows that the database loses are not noticed.
//
// The result reads the database for [StateQuery]. It sees what has been delivered,
// which is never the record's own batch.
func AggregateInto[K comparable, T, A any](s Grouped[K, T], name string, db Database[K, A], agg ops.Aggregator[T, A]) Lookup[K, A] {
	t := s.outlet.owner()
	t.require(db != nil, "the database")
	if reflect.ValueOf(db).Comparable() && t.parent == nil {
		if earlier, taken := t.databases[db]; taken {
			t.check(fmt.Errorf("%s aggregates into this database already, and a row can have only one writer: Merge the two streams",
				earlier))
		}
		t.databases[db] = callsite.Outside()
	}
	if agg.Merge != nil {
		merge := ops.Aggregator[A, A]{Init: func(a A) (A, error) { return a, nil }, Add: agg.Merge}
		AggregateByKey(s, agg).To(name, &databaseSink[K, A, A]{db: db, agg: merge, codec: quietCodec[A](), merges: true})
	} else {
		t.check(checkAggregator(agg))
		keyCodec[K](t)
		s.To(name, &databaseSink[K, T, A]{db: db, agg: agg.Complete(), codec: valueCodec[A](t)})
	}
	return func(ctx context.Context, keys []K) (map[K]A, error) {
		rows, err := multiGet(ctx, db, keys)
		values := make(map[K]A, len(rows))
		for key, row := range rows {
			values[key] = row.Value
		}
		return values, err
	}
}

// quietCodec returns a codec whose type has been checked elsewhere.
func quietCodec[V any]() *codec.Codec[V] {
	codec, _ := codec.New[V]()
	return codec
}

func multiGet[K comparable, V any](ctx context.Context, db Database[K, V], keys []K) (map[K]Row[V], error) {
	all := make(map[K]Row[V], len(keys))
	for some := range slices.Chunk(keys, databaseKeys) {
		rows, err := db.MultiGet(ctx, some)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, rows)
	}
	return all, nil
}

type databaseSink[K comparable, T, A any] struct {
	db    Database[K, A]
	agg   ops.Aggregator[T, A]
	codec *codec.Codec[A]
	// merges says that the records are accumulators, of which none may be set aside.
	merges bool
}

func (s *databaseSink[K, T, A]) Open(_ context.Context, at batch.Outlet) (batch.Writer[Pair[K, T]], batch.Commit, error) {
	return s, at.Known, nil
}

func (s *databaseSink[K, T, A]) Write(ctx context.Context, out batch.Output[Pair[K, T]]) error {
	keys := distinctKeys(out.Records)
	records := map[K][]int{}
	for i, r := range out.Records {
		records[r.Key] = append(records[r.Key], i)
	}
	rows, err := multiGet(ctx, s.db, keys)
	if err != nil {
		return err
	}
	keys = slices.DeleteFunc(keys, func(key K) bool { return rows[key].Commit == out.Commit })
	refusals := batch.Refusals{}
	for _, key := range keys {
		row, exists := rows[key]
		if row.Commit.TxID > out.After.TxID || !out.InHistory(row.Commit) {
			return batch.Errorf(batch.ErrMismatch, "the database has key %v at %s, which this store never delivered: "+
				"take the store and the database back to the same moment, or start both from nothing", key, row.Commit)
		}
		value, err := s.apply(row.Value, exists, out, records[key], refusals)
		if err != nil {
			return fmt.Errorf("at key %v: %w", key, err)
		}
		rows[key] = Row[A]{Value: value, Commit: out.Commit}
	}
	if len(refusals) > 0 {
		return refusals
	}
	for some := range slices.Chunk(keys, databaseKeys) {
		put := make(map[K]Row[A], len(some))
		for _, key := range some {
			put[key] = rows[key]
		}
		if err := s.db.MultiPut(ctx, put); err != nil {
			return err
		}
	}
	return nil
}

// apply takes a value through its key's records, and notes those that are bad.
func (s *databaseSink[K, T, A]) apply(
	value A, exists bool, out batch.Output[Pair[K, T]], records []int, refusals batch.Refusals,
) (A, error) {
	var saved []byte
	replay := operator.Replay{
		Play: func(i int) (err error) {
			if exists {
				value, err = s.agg.Add(value, out.Records[i].Value)
			} else {
				value, err = s.agg.Init(out.Records[i].Value)
			}
			exists = true
			return err
		},
		Save: func() error {
			if !exists {
				return nil
			}
			encoded, err := s.codec.Append([]byte{}, &value)
			if err == nil {
				saved = encoded
			}
			return err
		},
		Restore: func() error {
			exists = saved != nil
			if !exists {
				return nil
			}
			return s.codec.Decode(saved, &value)
		},
		Failed: func(i int, err error) error {
			if s.merges || !out.DeadLetters || !operator.BlamesRecord(err) {
				return err
			}
			refusals[i] = err
			return nil
		},
	}
	if err := replay.Save(); err != nil {
		return value, err
	}
	err := replay.Run(records)
	return value, err
}

func (*databaseSink[K, T, A]) Close() error { return nil }
