package main

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/filesink"
	"github.com/tine/tine/trident"
)

// output is where a query's rows go: into files if there is a directory, and otherwise into a count.
type output struct {
	dir  string
	rows atomic.Int64
}

func write[R any](rows trident.Stream[R], out *output) {
	if out.dir != "" {
		rows.To("files", filesink.JSONLines[R](out.dir))
		return
	}
	rows.To("count", counter[R]{&out.rows})
}

func (o *output) report(to io.Writer, events int64) error {
	rows := fmt.Sprintf("rows in this run: %d", o.rows.Load())
	if o.dir != "" {
		rows = "rows are in " + o.dir
	}
	_, err := fmt.Fprintf(to, "events read in this run: %d\n%s\n", events, rows)
	return err
}

// counter is a sink that counts rows in memory, and so keeps no mark.
type counter[R any] struct{ rows *atomic.Int64 }

func (c counter[R]) Open(_ context.Context, at batch.Outlet) (batch.Writer[R], batch.Commit, error) {
	return c, at.Known, nil
}

func (c counter[R]) Write(_ context.Context, out batch.Output[R]) error {
	c.rows.Add(int64(len(out.Records)))
	return nil
}

func (counter[R]) Close() error { return nil }
