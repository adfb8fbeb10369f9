package operator

import (
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/ops"
)

// CountWindows cuts a key's records into windows of Size that begin every Slide.
type CountWindows[T, A any] struct {
	Size, Slide int64
	Agg         ops.Aggregator[T, A] // It must be complete.
	Accs        *codec.Codec[A]
}

// Add takes in a record, and emits the window that it fills, if any.
func (w CountWindows[T, A]) Add(t *ops.Tally[A], record T, emit func(A)) (err error) {
	// With a Merge a record goes into one slice. Without, it goes into every open window.
	step, into := w.Slide, t.Open
	if w.Agg.Merge != nil {
		for rest := w.Size; rest != 0; {
			step, rest = rest, step%rest
		}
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
	if err != nil || t.Count < w.Size || (t.Count-w.Size)%w.Slide != 0 {
		return err
	}
	full := t.Open[0]
	for i := 1; w.Agg.Merge != nil && i < len(t.Open) && err == nil; i++ {
		var slice A
		if slice, err = copyOf(w.Accs, t.Open[i]); err == nil {
			full, err = w.Agg.Merge(full, slice)
		}
	}
	emit(full)
	t.Open = t.Open[w.Slide/step:]
	return err
}
