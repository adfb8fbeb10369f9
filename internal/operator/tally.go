package operator

import (
	"context"

	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/ops"
)

// RowSlices is the most slices of a count window that its key's row holds.
const RowSlices = 32

// CountWindows cuts a key's records into windows of Size that begin every Slide. With a Merge a record goes into
// one slice. Without, it goes into every open window.
type CountWindows[K comparable, T, A any] struct {
	Size, Slide int64
	Agg         ops.Aggregator[T, A] // It must be complete.
	Accs        *codec.Codec[A]
	// Slices and Merged are set if a window has over RowSlices. Slices then has those that are full, by their numbers.
	// Merged has results of merging them, so that a window costs a few merges however long it is.
	Slices, Merged *Collection
}

// Step returns how many records lie between the starts of two accumulators.
func (w CountWindows[K, T, A]) Step() int64 {
	step := w.Slide
	for rest := w.Size; rest != 0 && w.Agg.Merge != nil; {
		step, rest = rest, step%rest
	}
	return step
}

// Add takes in a record, and emits the window that it fills, if any.
func (w CountWindows[K, T, A]) Add(_ context.Context, cell *Cell[K, ops.Tally[A]], record T, emit func(A)) (err error) {
	t := &cell.Value
	cell.Exists, cell.Set = true, true
	step, into := w.Step(), t.Open
	if w.Agg.Merge != nil {
		into = nil
		if t.Count%step != 0 {
			into = t.Open[len(t.Open)-1:]
		}
	}
	for i := 0; i < len(into) && err == nil; i++ {
		into[i], err = w.Agg.Add(into[i], record)
	}
	if err == nil && t.Count%step == 0 {
		var acc A
		acc, err = w.Agg.Init(record)
		t.Open = append(t.Open, acc)
	}
	t.Count++
	fills := t.Count >= w.Size && (t.Count-w.Size)%w.Slide == 0
	if err != nil || t.Count%step != 0 && !fills {
		return err
	}
	var full A
	switch {
	case w.Slices != nil:
		full, err = w.slide(&cell.CellState, t, fills)
	case fills:
		full = t.Open[0]
		for i := 1; w.Agg.Merge != nil && i < len(t.Open) && err == nil; i++ {
			var slice A
			if slice, err = copyOf(w.Accs, t.Open[i]); err == nil {
				full, err = w.Agg.Merge(full, slice)
			}
		}
		t.Open = t.Open[w.Slide/step:]
	}
	if fills {
		emit(full)
	}
	return err
}

// slide moves the row's slices, which are full, to the collection. If they fill a window, it returns that.
//
// Merged is a queue made of two stacks. For each of the older slices it has the merge of that and all older
// ones after it. Under the key newer it has the merge of the rest. When the older ones run out, all become older.
func (w CountWindows[K, T, A]) slide(cell *CellState, t *ops.Tally[A], fills bool) (full A, err error) {
	const newer = -1
	slices, merged := cell.Of(w.Slices), cell.Of(w.Merged)
	number := func(n int64) []byte { return codec.AppendInt(nil, n) }
	put := func(into *Entries, n int64, acc A) {
		*(*A)(into.Value) = acc
		into.Set(number(n))
	}
	end := t.Count / w.Step()
	for i, slice := range t.Open {
		put(slices, end-int64(len(t.Open)-i), slice)
		if merged.Get(number(newer)) {
			if slice, err = w.Agg.Merge(*(*A)(merged.Value), slice); err != nil {
				return full, err
			}
		}
		put(merged, newer, slice)
	}
	t.Open = nil
	if !fills {
		return full, nil
	}
	first := end - w.Size/w.Step()
	if merged.get(number(first)) == nil {
		merged.Delete(number(newer))
		slices.Walk(nil, nil, true, func() bool {
			n, acc := *(*int64)(slices.Key), *(*A)(slices.Value)
			if merged.Get(number(n + 1)) {
				acc, err = w.Agg.Merge(acc, *(*A)(merged.Value))
			}
			put(merged, n, acc)
			return err == nil
		})
	}
	merged.Get(number(first))
	full = *(*A)(merged.Value)
	if err == nil && merged.Get(number(newer)) {
		full, err = w.Agg.Merge(full, *(*A)(merged.Value))
	}
	next := number(first + w.Slide/w.Step())
	slices.DeleteRange(nil, next)
	merged.DeleteRange(number(0), next)
	return full, err
}
