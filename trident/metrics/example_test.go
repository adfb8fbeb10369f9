package metrics_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/metrics"
	"github.com/tine/tine/trident/tridenttest"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleCollector() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "metrics"))
	defer os.RemoveAll(dir)
	store := must(bolt.Open(filepath.Join(dir, "state.db")))
	defer store.Close()
	t := trident.New("visits")
	seconds := trident.From(t, "seconds", tridenttest.NewFeed[int64](10, 70, 130))
	clock := trident.EventTime(func(s int64) time.Time { return time.Unix(s, 0) })
	trident.Window(trident.GroupAll(seconds), "minutes", clock, ops.Tumbling(time.Minute), trident.KeepForever(), ops.Count[int64]())
	seconds.To("copy", tridenttest.NewSink[int64]())
	h := must(trident.Start(ctx, t, store))
	defer h.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.Collector(h))

	_ = must(0, h.CatchUp(ctx))
	families := must(registry.Gather())
	for _, family := range families {
		if name, m := family.GetName(), family.GetMetric()[0]; name == "tine_committed_records_total" || name == "tine_watermark_timestamp_seconds" {
			fmt.Println(name, m.GetCounter().GetValue()+m.GetGauge().GetValue())
		}
	}
	fmt.Println("names against convention:", must(promlint.NewWithMetricFamilies(families).Lint()))
	// Output:
	// tine_committed_records_total 3
	// tine_watermark_timestamp_seconds 130
	// names against convention: []
}
