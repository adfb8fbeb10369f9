package trident

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/ops"
)

// Sessions is what [SessionWindow] makes.
type Sessions[K comparable, T, A any] struct {
	// Results and Late are as in [Windowed]. A revision may replace several sessions that have grown together.
	Results Grouped[K, ops.Result[A]]
	Late    Grouped[K, T]
	// Table has each key's sessions that are open or kept, in order. A record costs the same however many
	// those are, but a read of the key gets them all.
	Table Table[K, []ops.Session[A]]
}

// SessionWindow aggregates each key's records for as long as they are less than a gap apart.
// An aggregator with no Merge gets them in the same order as in a [Window]. They are then stored,
// so that sessions which grow together can be computed afresh.
func SessionWindow[K comparable, T, A any](
	s Grouped[K, T], name string, clock Clock[T], gap time.Duration, keep Keep, agg ops.Aggregator[T, A],
) Sessions[K, T, A] {
	t := s.outlet.owner()
	t.check(errors.Join(atLeast("the gap", gap, time.Millisecond), keep.check("closed windows"), checkAggregator(agg)))
	c := &timed{Topology: t, Spec: eventtime.Spec{Table: name, Keep: keep.time, Revises: true, Ordered: agg.Merge == nil}}
	in := stamped(c, s, clock)
	table := newTable[K, []ops.Session[A]](t, name)
	parts := []*collection{newPart[K, operator.SessionKey, ops.Session[A]](t, name, "earlier")}
	overflowInto(&table, parts[0], func(newest *[]ops.Session[A], earlier []ops.Session[A]) {
		slices.SortFunc(earlier, operator.CompareSessions)
		*newest = append(earlier, *newest...)
	})
	sessions := operator.Sessions[K, T, A]{Gap: gap, Agg: agg, Accs: quietCodec[A](), Earlier: parts[0].spec()}
	what := fmt.Sprint("sessions with a gap of ", gap)
	if agg.Merge == nil {
		parts = append(parts, newPart[K, operator.Moment, T](t, name, "records"))
		sessions.Records = parts[1].spec()
		what = "the records of " + what
	}
	funcs := sessions.Funcs()
	funcs.DropsLate = func(T) bool { return clock.dropsLate }
	results, late := withAlarms(c, in, what, &table, parts, funcs)
	results.outlet.node.mixes = true
	return Sessions[K, T, A]{results, late, table}
}

// overflowInto has reads of a table join each row with the key's entries in a collection.
func overflowInto[K comparable, V, E any](table *Table[K, V], c *collection, join func(row *V, entries []E)) {
	table.stored.Overflow = operator.NewOverflow(c.spec(), table.stored.Values, join)
	if t := c.topology; t.parent == nil {
		t.overflows[table.stored.ID()] = table.stored.Overflow
	}
}

// CountWindow emits, for each key, the aggregate of its last size records after every slide
// of them, once it has that many. Records count in source order. A window that is not full
// stays open, also through a drain.
//
// With an aggregator that has Merge, a record costs the same however long the windows are.
// One without gets each record once for each window.
func CountWindow[K comparable, T, A any](
	s Grouped[K, T], name string, size, slide int, agg ops.Aggregator[T, A],
) (Grouped[K, A], Table[K, ops.Tally[A]]) {
	t := s.outlet.owner()
	t.check(checkAggregator(agg))
	windows := operator.CountWindows[K, T, A]{Size: int64(size), Slide: int64(slide), Agg: agg.Complete(), Accs: quietCodec[A]()}
	table := newTable[K, ops.Tally[A]](t, name)
	var parts []*collection
	switch {
	case slide < 1 || slide > size:
		t.check(fmt.Errorf("windows of %d records cannot slide by %d: it must be from 1 to their size", size, slide))
	case agg.Merge != nil && windows.Size/windows.Step() > operator.RowSlices:
		parts = []*collection{newPart[K, int64, A](t, name, "slices"), newPart[K, int64, A](t, name, "merged")}
		windows.Slices, windows.Merged = parts[0].spec(), parts[1].spec()
		overflowInto(&table, parts[0], func(tally *ops.Tally[A], full []A) { tally.Open = append(full, tally.Open...) })
	}
	n := keyedStep(s.outlet, &table, parts, windows.Add)
	what := fmt.Sprintf("windows of %d records every %d", size, slide)
	if agg.Merge != nil && slide < size {
		what = "slices of " + what
	}
	t.describeTable(name, what)
	return streamOf[Pair[K, A]](n, operator.Main), table
}
