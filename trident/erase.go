package trident

import (
	"context"
	"reflect"

	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/query"
)

// Erase deletes all that a step has stored for a key: its row or its windows, its timers, its maps and lists, and its records
// that wait. table is the name that the step was given, so it may also be a join or a [Dedup]. For windows, give the key of the
// records. Derived tables follow in the same commit, and [Changes] has the deletions.
//
// It comes after the events that the inboxes have by now, unless the topology is paused, and returns once no read on this handle
// sees the key. Records that are read later are treated as those of a new key.
//
// It waits while the topology is stuck, its journal is full, or a derived table is being filled. A key with its
// window names just that window, unless windows share their rows.
func Erase[K comparable](ctx context.Context, h *Handle, table string, key K) (query.Erased, error) {
	return h.eraseKeys(ctx, table, reflect.TypeFor[K](), operator.Record(&key), false)
}

// ErasePrefix is [Erase] for all keys that begin with a string, or whose first fields are those of a struct. If they are
// many, it takes several commits, between which no input is read. It goes on after a crash.
func ErasePrefix[P comparable](ctx context.Context, h *Handle, table string, prefix P) (query.Erased, error) {
	return h.eraseKeys(ctx, table, reflect.TypeFor[P](), operator.Record(&prefix), true)
}

func (h *Handle) eraseKeys(ctx context.Context, table string, t reflect.Type, key operator.Record, prefix bool) (query.Erased, error) {
	e, err := maintenance.NewErasure(h.catalog, table, func(s codec.Schema) (codec.Selection, error) {
		keys, err := codec.NewKey(t)
		if err != nil {
			return codec.Selection{}, err
		}
		return s.Select(keys, key, prefix)
	})
	if err != nil {
		return query.Erased{}, err
	}
	return h.erase(ctx, e)
}

// Erase is the function [Erase] or [ErasePrefix], for a key that is given as text.
func (h *Handle) Erase(ctx context.Context, keys query.Erasure) (query.Erased, error) {
	e, err := maintenance.ParseErasure(h.catalog, keys)
	if err != nil {
		return query.Erased{}, err
	}
	return h.erase(ctx, e)
}

func (h *Handle) erase(ctx context.Context, e maintenance.Erasure) (query.Erased, error) {
	result, err := h.maintain(ctx, maintenance.Request{Erase: &e})
	return result.Erased, err
}

// Redrive gives kept dead letters to the steps that failed on them, each exactly once, or discards them. The topology
// must have called [Topology.KeepDeadLetters]. After an error it may or may not have been done, so call it again.
func (h *Handle) Redrive(ctx context.Context, letters query.Redrive) (query.Redriven, error) {
	result, err := h.maintain(ctx, maintenance.Request{Redrive: &letters})
	return result.Redriven, err
}

func (h *Handle) maintain(ctx context.Context, r maintenance.Request) (maintenance.Result, error) {
	result, err := h.engine.Leader.Maintain(ctx, r)
	if err == nil {
		_, err = h.engine.LastCommit.Await(ctx, result.Erased.TxID)
	}
	return result, err
}
