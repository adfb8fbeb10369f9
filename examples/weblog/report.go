package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tine/tine/trident"
)

// report prints the results of all runs so far.
func (w weblog) report(ctx context.Context, h *trident.Handle, out io.Writer) error {
	var hours int
	var busiest hour
	_, hoursErr := w.hourly.Table.Scan(ctx, h, func(key trident.WindowKey[trident.All], statuses tally[int]) error {
		hours++
		if statuses.sum() > busiest.Statuses.sum() {
			busiest = hour{key.Window.Start, statuses}
		}
		return nil
	})
	totals, totalsErr := w.totals.CallOne(ctx, h, struct{}{})
	top, topErr := w.top.CallOne(ctx, h, struct{}{})
	recent, recentErr := w.recent.CallOne(ctx, h, "")
	if err := errors.Join(hoursErr, totalsErr, topErr, recentErr); err != nil {
		return err
	}

	var b strings.Builder
	all := totals.Result
	fmt.Fprintf(&b, "hits: %d\nbad lines: %d\nvisitors: %d\nended sessions: %d\n",
		all.Statuses.sum(), all.BadLines, all.Visitors, all.Sessions)
	if hours > 0 {
		fmt.Fprintf(&b, "hours with hits: %d\n", hours)
		fmt.Fprintf(&b, "busiest hour: %s UTC, with %d\n", busiest.Start.Format("2006-01-02 15:04"), busiest.Statuses.sum())
		b.WriteString("\nby status\n")
		for _, status := range slices.Sorted(maps.Keys(all.Statuses)) {
			fmt.Fprintf(&b, "%8d  %d\n", all.Statuses[status], status)
		}
		printPaths(&b, "top paths", top.Result)
		printPaths(&b, "top paths of the 5 minutes before "+recent.Result.Until.Format(time.DateTime)+" UTC", recent.Result.Paths)
	}
	_, err := io.WriteString(out, b.String())
	return err
}

func printPaths(b *strings.Builder, title string, paths []pathHits) {
	fmt.Fprintf(b, "\n%s\n", title)
	for _, p := range paths {
		fmt.Fprintf(b, "%8d  %q\n", p.Hits, p.Path)
	}
}
