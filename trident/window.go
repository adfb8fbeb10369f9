package trident

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
)

// WindowKey is the key of a row of a [Windowed] table: the fields Key and Window.
type WindowKey[K comparable] = operator.WindowKey[K]

// Windowed is what [Window] makes.
type Windowed[K comparable, T, A any] struct {
	// Results has each window when it closes, and a revision whenever it changes after that.
	Results Grouped[K, ops.Result[A]]
	// Late has the records that came after a window of theirs had expired. If no step takes
	// them they are bad records, unless the clock says [Clock.DropLate].
	Late Grouped[K, T]
	// Table has the windows that are open or kept. If they overlap and the aggregator has
	// Merge, it has their slices instead, which [Windowed.Over] and [WindowQuery] join.
	Table Table[WindowKey[K], A]

	windowing operator.Windowing[K, T, A]
}

// Window aggregates each key's records in windows of time. The name identifies its table in the store.
//
// With an aggregator that has Merge, a record costs the same however many windows overlap.
// One without gets each record once for each window, in the order that [EachWithTimer] describes.
func Window[K comparable, T, A any](
	s Grouped[K, T], name string, clock Clock[T], windows ops.Windows, keep Keep, agg ops.Aggregator[T, A],
) Windowed[K, T, A] {
	t := s.outlet.owner()
	t.check(errors.Join(windows.Check(), keep.check(), checkAggregator(agg)))
	table := newTable[WindowKey[K], A](t, name)
	w := operator.Windowing[K, T, A]{Table: table.stored, Windows: windows, Agg: agg}
	c := &timed{Topology: t, Spec: eventtime.Spec{Table: name, Keep: keep.time, SortsLate: true, Revises: true, Windows: &windows}}
	c.Ordered = agg.Merge == nil
	assign := stampWith(c, s, clock, graph.Node{}, func(by operator.Stamper[T]) operator.Spec { return operator.Assign(w, by) })
	like := tableNode(table.stored.Name)
	like.Combines = agg.Merge != nil
	like.KeepsKey = false
	like.Rekeys = true
	n := t.add(like, operator.Spec{}, graph.ByKey, outlet{topology: t, node: assign})
	n.fallible = true
	n.spec = func(int) operator.Spec { return operator.Close(w) }
	table.outlet.node = n
	what := windows.String()
	if windows.Overlap() && agg.Merge != nil {
		what = "slices of " + what
	}
	c.drive(n, what)
	return Windowed[K, T, A]{streamOf[Pair[K, ops.Result[A]]](n, operator.Results), streamOf[Pair[K, T]](assign, operator.Late), table, w}
}

// Over returns a key's value over a span of time, whether its windows are open or closed:
// the merge of the windows, or slices, that begin within it. So adjoining spans count nothing
// twice. With an aggregator that has no Merge, the span must be one window.
func (w Windowed[K, T, A]) Over(ctx context.Context, h *Handle, key K, span ops.Window) (value A, ok bool, err error) {
	if err := w.Table.reader.runsIn(h); err != nil {
		return value, false, err
	}
	keys, err := operator.KeysOver(w.windowing, key, span)
	if err != nil {
		return value, false, batch.Mark(query.ErrArgument, err)
	}
	_, stored, err := h.engine.Reads.Get(ctx, w.Table.stored.ID(), keys, math.MaxInt)
	if err != nil {
		return value, false, err
	}
	return operator.MergeSlices(w.windowing, stored)
}

// WindowQuery is [Windowed.Over] as a step of a query.
func WindowQuery[K comparable, T, A any](spans Grouped[K, ops.Window], w Windowed[K, T, A]) Grouped[K, ops.Found[ops.Window, A]] {
	t := spans.outlet.owner()
	t.root().owns(w.Table.outlet)
	if t.parent == nil {
		t.check(errors.New("WindowQuery is for queries: in the topology, use StateQuery on the table"))
	}
	n := spans.outlet.local(graph.Node{Name: "WindowQuery " + w.Table.stored.Name, KeepsKey: true}, true, operator.Over(w.windowing))
	return streamOf[Pair[K, ops.Found[ops.Window, A]]](n, operator.Main)
}

// Sessions is what [SessionWindow] makes.
type Sessions[K comparable, T, A any] struct {
	// Results and Late are as in [Windowed]. A revision may replace several sessions that have grown together.
	Results Grouped[K, ops.Result[A]]
	Late    Grouped[K, T]
	// Table has each key's sessions that are open or kept, in order. They are one value, so keep few of them.
	Table Table[K, []ops.Session[A]]
}

// SessionWindow aggregates each key's records for as long as they are less than a gap apart.
// An aggregator with no Merge gets them in the same order as in a [Window]. They are then stored,
// so that sessions which grow together can be computed afresh.
func SessionWindow[K comparable, T, A any](
	s Grouped[K, T], name string, clock Clock[T], gap time.Duration, keep Keep, agg ops.Aggregator[T, A],
) Sessions[K, T, A] {
	t := s.outlet.owner()
	t.check(errors.Join(atLeast("the gap", gap, time.Millisecond), keep.check(), checkAggregator(agg)))
	sessions := operator.Sessions[K, T, A]{Gap: gap, Agg: agg, Accs: quietCodec[A]()}
	what := fmt.Sprint("sessions with a gap of ", gap)
	if agg.Merge == nil {
		sessions.Records = valueCodec[T](t)
		what = "the records of " + what
	}
	c := &timed{Topology: t, Spec: eventtime.Spec{Table: name, Keep: keep.time, Revises: true, Ordered: agg.Merge == nil}}
	funcs := sessions.Funcs()
	funcs.DropsLate = func(T) bool { return clock.dropsLate }
	results, late, table := withAlarms(c, stamped(c, s, clock), what, funcs)
	results.outlet.node.mixes = true
	return Sessions[K, T, A]{results, late, table}
}

// CountWindow emits, for each key, the aggregate of its last size records after every slide
// of them, once it has that many. Records count in source order. A window that is not full
// stays open, also through a drain.
func CountWindow[K comparable, T, A any](
	s Grouped[K, T], name string, size, slide int, agg ops.Aggregator[T, A],
) (Grouped[K, A], Table[K, ops.Tally[A]]) {
	t := s.outlet.owner()
	t.check(checkAggregator(agg))
	if slide < 1 || slide > size {
		t.check(fmt.Errorf("windows of %d records cannot slide by %d: it must be from 1 to their size", size, slide))
	}
	windows := operator.CountWindows[T, A]{Size: int64(size), Slide: int64(slide), Agg: agg.Complete(), Accs: quietCodec[A]()}
	results, table := EachWithState(s, name, func(_ context.Context, state State[K, ops.Tally[A]], record T, emit func(A)) error {
		tally, _ := state.Get()
		err := windows.Add(&tally, record, emit)
		state.Set(tally)
		return err
	})
	what := fmt.Sprintf("windows of %d records every %d", size, slide)
	if agg.Merge != nil && slide < size {
		what = "slices of " + what
	}
	t.describeTable(name, what)
	return results, table
}
