package metrics

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/tine/tine/query"
)

func TestGroupsHaveAnOwnerALagAndASizeIfItIsKnown(t *testing.T) {
	status := query.Status{Groups: []query.GroupStatus{{Number: 0, Owner: "a", Bytes: 4096, Behind: 3}, {Number: 1, Owner: "b"}}}
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(to chan<- prometheus.Metric) { scrape{to, prometheus.Labels{}}.leader(status) }))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, family := range families {
		if !strings.HasPrefix(family.GetName(), "tine_group_") {
			continue
		}
		for _, m := range family.GetMetric() {
			line := family.GetName()
			for _, label := range m.GetLabel() {
				line += " " + label.GetName() + "=" + label.GetValue()
			}
			got = append(got, fmt.Sprint(line, " ", m.GetGauge().GetValue()))
		}
	}
	want := []string{
		"tine_group_bytes group=0 4096",
		"tine_group_lag_commits group=0 3",
		"tine_group_lag_commits group=1 0",
		"tine_group_owner group=0 worker=a 1",
		"tine_group_owner group=1 worker=b 1",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if problems, err := promlint.NewWithMetricFamilies(families).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("names against convention: %v (%v)", problems, err)
	}
}
