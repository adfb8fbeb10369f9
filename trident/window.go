package trident

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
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
	return aggregateWindows(s, name, clock, keep, operator.Windowing[K, T, A]{Windows: windows, Agg: agg})
}

// ZonedWindow is [Window] by the calendar of each key's own time zone, such as each customer's month.
// calendar is [ops.Days], [ops.Months], or a function that calls [ops.Weeks].
//
// zone is called for each record, so it should be quick. If it changes its answer for a key, the windows
// that the key has keep their bounds, and later records go into those of the new zone.
func ZonedWindow[K comparable, T, A any](s Grouped[K, T], name string, clock Clock[T],
	calendar func(*time.Location) ops.Windows, zone func(K) (*time.Location, error), keep Keep, agg ops.Aggregator[T, A],
) Windowed[K, T, A] {
	t := s.outlet.owner()
	t.require(calendar != nil && zone != nil, "a function of ZonedWindow")
	windows := ops.Days(time.UTC)
	if calendar != nil {
		windows = calendar(time.UTC)
	}
	if windows.In(nil) == windows {
		t.check(fmt.Errorf("%s are the same in every zone: use Window, or a calendar such as ops.Months", windows))
	}
	return aggregateWindows(s, name, clock, keep, operator.Windowing[K, T, A]{Windows: windows.In(time.UTC), Zone: zone, Agg: agg})
}

func aggregateWindows[K comparable, T, A any](
	s Grouped[K, T], name string, clock Clock[T], keep Keep, w operator.Windowing[K, T, A],
) Windowed[K, T, A] {
	s.outlet.owner().check(checkAggregator(w.Agg))
	step := windowStep{name: name, keep: keep, ordered: w.Agg.Merge == nil}
	w.Sliced = w.Windows.Overlap() && w.Agg.Merge != nil
	if w.Sliced {
		step.holds = "slices of "
	}
	return addWindows(s, clock, step, w, operator.Close)
}

// Collected is what [WindowRecords] makes. Results and Late are as in [Windowed].
type Collected[K comparable, T, R any] struct {
	Results Grouped[K, ops.Result[R]]
	Late    Grouped[K, T]
}

// WindowRecords is [Window] for a result that needs all of a window's records, such as a median. It stores each
// record once, however many windows overlap, and a window may have any number. When one closes, and for each
// revision, f gets its records in the order of their times. Its error fails the attempt, and is never a dead letter.
func WindowRecords[K comparable, T, R any](s Grouped[K, T], name string, clock Clock[T], windows ops.Windows, keep Keep,
	f func(key K, window ops.Window, records iter.Seq[T]) (R, error),
) Collected[K, T, R] {
	t := s.outlet.owner()
	t.require(f != nil, "the function of WindowRecords")
	results := valueCodec[R](t) // The last result is stored, for a revision to say what it replaces.
	records := newPart[WindowKey[K], operator.Moment, T](t, name, "records")
	step := windowStep{name: name, keep: keep, holds: "the records of ", parts: []*collection{records}}
	w := operator.Windowing[K, T, int64]{Windows: windows, Sliced: true}
	counts := addWindows(s, clock, step, w, func(w operator.Windowing[K, T, int64]) operator.Spec {
		return operator.CloseRecords(w, records.spec(), results, f)
	})
	t.describeResults(name, results.Untyped)
	return Collected[K, T, R]{streamOf[Pair[K, ops.Result[R]]](counts.Results.outlet.node, operator.Results), counts.Late}
}

// windowStep is what the kinds of window differ in, apart from their operators.
type windowStep struct {
	name string
	keep Keep
	// holds comes before the windows, in what the table is said to hold.
	holds   string
	ordered bool
	parts   []*collection
}

// addWindows adds the step that assigns records to the rows of a table, and the one that keeps those.
func addWindows[K comparable, T, A any](
	s Grouped[K, T], clock Clock[T], step windowStep, w operator.Windowing[K, T, A], spec func(operator.Windowing[K, T, A]) operator.Spec,
) Windowed[K, T, A] {
	t := s.outlet.owner()
	t.check(errors.Join(w.Windows.Check(), step.keep.check("closed windows")))
	table := newTable[WindowKey[K], A](t, step.name)
	w.Table = table.stored
	c := &timed{Topology: t, Spec: eventtime.Spec{
		Table: step.name, Keep: step.keep.time, SortsLate: true, Ordered: step.ordered, Revises: true,
		Windows: new(w.Windows), Zoned: w.Zone != nil,
	}}
	assign := stampWith(c, s, clock, graph.Node{}, func(by operator.Stamper[T]) operator.Spec { return operator.Assign(w, by) })
	n := table.addStep(outlet{topology: t, node: assign}, step.parts)
	w.Table = table.stored
	n.Combines = w.Agg.Merge != nil
	n.KeepsKey = false
	n.Rekeys = true
	n.spec = func(int) operator.Spec { return spec(w) }
	what := step.holds + w.Windows.String()
	if c.Zoned {
		what = strings.TrimSuffix(what, time.UTC.String()) + "each key's zone"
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
