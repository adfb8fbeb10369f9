package operator

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
)

// KeysOver returns the keys of a key's slices that begin within a span. With no Merge to join
// slices, the span must be one window.
func KeysOver[K comparable, T, A any](w Windowing[K, T, A], key K, span batch.Window) (keys [][]byte, _ error) {
	windows, err := w.windowsOf(key)
	if err != nil {
		return nil, err
	}
	_, window := windows.Around(span.Start)
	if w.Agg.Merge == nil && !w.Sliced {
		if !window.Start.Equal(span.Start) || !window.End.Equal(span.End) {
			return nil, batch.Errorf(batch.ErrBadRecord,
				"the windows of %s have no Merge, so a span must be one window, such as that from %s to %s",
				w.Table.Name, window.Start, window.End)
		}
		return [][]byte{w.Table.Keys.Append(nil, &WindowKey[K]{key, window})}, nil
	}
	for slice := windows.Slice(span.Start); slice.Start.Before(span.End); slice = windows.Slice(slice.End) {
		if len(keys) == ops.MostSlices {
			return nil, batch.Errorf(batch.ErrBadRecord, "the span from %s to %s has over %d slices of %s: ask for less",
				span.Start, span.End, ops.MostSlices, w.Table.Name)
		}
		if !slice.Start.Before(span.Start) {
			keys = append(keys, w.Table.Keys.Append(nil, &WindowKey[K]{key, slice}))
		}
	}
	return keys, nil
}

// MergeSlices joins the stored values that are not nil.
func MergeSlices[K comparable, T, A any](w Windowing[K, T, A], stored [][]byte) (merged A, found bool, err error) {
	var next A
	for _, encoded := range stored {
		if encoded == nil {
			continue
		}
		if err := w.Table.Values.Decode(encoded, &next); err != nil {
			return merged, false, err
		}
		if found {
			if next, err = w.Agg.Merge(merged, next); err != nil {
				return merged, false, err
			}
		}
		merged, found = next, true
	}
	return merged, found, nil
}

// Over is the step of a query that gives each key and span its value.
//
//go:noinline
func Over[K comparable, T, A any](w Windowing[K, T, A]) Spec {
	type found = batch.Pair[K, ops.Found[batch.Window, A]]
	return Each(func(ctx context.Context, record batch.Pair[K, batch.Window], emit func(found)) error {
		keys, err := KeysOver(w, record.Key, record.Value)
		if err == nil {
			keys, err = SnapshotOf(ctx).Get(ctx, w.Table.ID(), keys...)
		}
		if err != nil {
			return err
		}
		value, ok, err := MergeSlices(w, keys)
		emit(found{Key: record.Key, Value: ops.Found[batch.Window, A]{Record: record.Value, Value: value, OK: ok}})
		return err
	})
}
