package docs_test

import (
	"context"
	"testing"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

type click struct {
	Page string
	At   time.Time
}

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func clicksOf(feed *tridenttest.Feed[click]) (*trident.Topology, trident.Grouped[string, click]) {
	t := trident.New("clicks")
	return t, trident.GroupBy(trident.From(t, "clicks", feed), func(c click) string { return c.Page })
}

func TestWindowsOfTheManual(t *testing.T) {
	feed := tridenttest.NewFeed(click{"/", noon}, click{"/", noon.Add(2 * time.Minute)})
	topology, byPage := clicksOf(feed)

	clock := trident.EventTime(func(c click) time.Time { return c.At }).Lag(5 * time.Second)
	minutes := trident.Window(byPage, "minutes", clock, ops.Tumbling(time.Minute), trident.KeepFor(time.Hour), ops.Count[click]())

	added := trident.MapValues(minutes.Results, func(r ops.Result[int64]) int64 { return ops.Net(r, ops.Self) })
	totals := trident.PersistentAggregate(added, "totals", ops.Sum[int64]())

	k := tridenttest.Start(t, topology)
	feed.Add(click{"/", noon})
	k.Commit()
	if n := tridenttest.Rows(k, totals)["/"]; n != 2 {
		t.Errorf("the closed minute and its revision add up to %d", n)
	}
}

func TestTimerOfTheManual(t *testing.T) {
	topology, byPage := clicksOf(tridenttest.NewFeed(click{"/", noon}))

	type state = trident.TimedState[string, click]
	silent, _ := trident.EachWithTimer(byPage, "last", trident.ProcessingTime[click](),
		func(_ context.Context, s state, c click, _ func(click)) error {
			s.Set(c)
			s.SetTimer(s.Time().Add(10 * time.Minute))
			return nil
		},
		func(_ context.Context, s state, emit func(click)) error {
			last, _ := s.Get()
			emit(last)
			s.Delete()
			return nil
		})

	alerts := tridenttest.NewSink[click]()
	trident.Values(silent).To("alerts", alerts)
	if tridenttest.Start(t, topology).Advance(10 * time.Minute); len(alerts.Records()) != 1 {
		t.Errorf("the alerts are %v", alerts.Records())
	}
}

// batchRow is what a batch job has counted of a page, before a cut-off.
type batchRow struct {
	Page   string
	Count  int64
	CutOff time.Time
}

// A nightly job knows best up to its cut-off, and windows know the rest. The query reads both tables at one txid, so it
// counts no overlap twice, even while a new run is half loaded. The cut-off must be the start of a window, and windows
// must be kept for longer than the job can be late.
func TestBatchViewBesideALiveOneCountsNoOverlapTwice(t *testing.T) {
	feed, batchRows := tridenttest.NewFeed[click](), tridenttest.NewFeed[batchRow]()
	for minute := range 180 {
		feed.Add(click{"/", noon.Add(time.Duration(minute) * time.Minute)})
	}
	topology, byPage := clicksOf(feed)
	clock, rows := trident.EventTime(func(c click) time.Time { return c.At }), trident.From(topology, "batch", batchRows)
	began, now := noon, func() time.Time { return noon.Add(3 * time.Hour) }

	live := trident.Window(byPage, "live", clock, ops.Tumbling(time.Hour), trident.KeepFor(72*time.Hour), ops.Count[click]())
	newest := ops.MaxBy(func(a, b batchRow) int { return a.CutOff.Compare(b.CutOff) })
	view := trident.PersistentAggregate(trident.GroupBy(rows, func(r batchRow) string { return r.Page }), "view", newest)

	total := trident.NewQuery(topology, "total", func(page trident.Stream[string]) trident.Stream[int64] {
		found := trident.StateQuery(trident.GroupBy(page, ops.Self), view)
		before := trident.MapValues(found, func(f ops.Found[string, batchRow]) int64 { return f.Value.Count })
		since := trident.MapValues(found, func(f ops.Found[string, batchRow]) ops.Window {
			if !f.OK {
				return ops.Window{Start: began, End: now()}
			}
			return ops.Window{Start: f.Value.CutOff, End: now()}
		})
		after := trident.FoundValues(trident.WindowQuery(since, live))
		return trident.Aggregate(trident.Merge(trident.Values(before), after), ops.Sum[int64]())
	})

	k := tridenttest.Start(t, topology)
	for _, step := range []struct {
		rows []batchRow
		want int64
	}{
		{nil, 180},
		{[]batchRow{{"/", 60, noon.Add(time.Hour)}}, 180},
		{[]batchRow{{"/", 115, noon.Add(2 * time.Hour)}}, 175}, // The job has left out five robots.
		{[]batchRow{{"/", 60, noon.Add(time.Hour)}}, 175},      // An old run is loaded again.
	} {
		batchRows.Add(step.rows...)
		k.Commit()
		if reply, err := total.CallOne(t.Context(), k.Handle(), "/"); err != nil || reply.Result != step.want {
			t.Errorf("after %v the total is %v, %v; want %d", step.rows, reply, err, step.want)
		}
	}
}
