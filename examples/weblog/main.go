// Weblog follows an access log of Apache or nginx, in the common or the combined format.
//
//	go run ./examples/weblog --input access.log --drain   # prints a report
//	go run ./examples/weblog --generate 1000 --name demo  # makes up its own traffic
//
// Without --drain it answers queries. Hours and days are in UTC.
//
//	curl localhost:3774/drpc/totals               # hits by status, visitors, sessions, bad lines
//	curl localhost:3774/drpc/hours/2015-05-19     # a day's hits by hour and status
//	curl localhost:3774/drpc/top                  # the top 10 paths
//	curl localhost:3774/drpc/recent               # the top 10 paths of the last 5 minutes
//	curl localhost:3774/drpc/sessions/192.0.2.7   # a visitor's sessions of the last day
//
// "Last" goes by the log's own time: the 5 minutes end with the second of its newest line. So
// a live log gives the present, and an old one its final minutes. A log that falls silent keeps
// its answer, which says what span it covers. For the 5 minutes up to the time on the clock,
// ask for recent/now. Both are exact.
//
// A visitor is a client address, and a session ends after 30 minutes without a hit. The totals
// have a row for each path, visitor and hour. All other state expires.
package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

const (
	// disorder is how long a window waits. Apache writes a line when a request ends, with the time at which it began.
	disorder   = time.Minute
	recentSpan = 5 * time.Minute
	sessionGap = 30 * time.Minute
	day        = 24 * time.Hour
)

func main() {
	w := build(app.InputOrGenerated(madeUpLine))
	app.Main(w.topology, func(ctx context.Context, h *trident.Handle) error { return w.report(ctx, h, os.Stdout) })
}

type weblog struct {
	topology *trident.Topology
	hourly   trident.Windowed[trident.All, hit, tally[int]]
	totals   trident.Query[struct{}, totals]
	hours    trident.Query[string, hour]
	top      trident.Query[struct{}, []pathHits]
	recent   trident.Query[string, ranking]
	sessions trident.Query[string, session]
}

func build(input batch.Source[string]) weblog {
	t := trident.New("weblog")
	hits := trident.Each(trident.From(t, "lines", input), parse).Named("parse")
	clock := trident.EventTime(hit.time).Lag(disorder)

	badLines := t.DeadLetters()
	badLines.ToFunc("log", func(_ context.Context, _ string, letter trident.DeadLetter) error {
		slog.Warn("set aside a line", "place", letter.Place, "error", letter.Error)
		return nil
	})

	byStatus := ops.On(hit.status, tallyOf[int]())
	hourly := trident.Window(trident.GroupAll(hits), "hours", clock, ops.Tumbling(time.Hour), trident.KeepForever(), byStatus)

	byVisitor := trident.GroupBy(hits, hit.visitor)
	sessions := trident.SessionWindow(byVisitor, "sessions", clock, sessionGap, trident.KeepFor(day), ops.Count[hit]())

	return weblog{
		topology: t,
		hourly:   hourly,
		totals:   totalsQuery(t, byVisitor, sessions.Results, badLines),
		hours:    hoursQuery(t, hourly),
		top:      topQuery(t, hits),
		recent:   recentQuery(t, hits, clock),
		sessions: sessionsQuery(t, sessions.Table),
	}
}
