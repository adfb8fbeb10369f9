package monitor

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/query"
)

func TestAStarvedProcessIsBlamedBeforeItsCalls(t *testing.T) {
	for cpus, want := range map[struct{ wanted, had float64 }]string{
		{2, 0.4}:    "the machine is overloaded: the process waits for a CPU 80% of the time",
		{2, 1.9}:    "",
		{0.2, 0.01}: "", // Nearly idle, as when a call blocks.
	} {
		l := load{Starved: starvation(cpus.wanted, cpus.had)}
		step := findings{patience: stuckAfter, call: blocked{"step enrich", time.Minute, l}}
		sink := findings{patience: stuckAfter, load: l, sinks: []sinkFindings{{call: time.Minute}}}
		sink.Sinks = []query.SinkStatus{{Name: "out"}}
		for advice, f := range map[string]findings{lookForBlock: step, "give its requests a time limit": sink} {
			if got := f.diagnose().Text; !strings.HasSuffix(got, cmp.Or(want, advice)) {
				t.Errorf("%+v: got %q, want it to end in %q", cpus, got, cmp.Or(want, advice))
			}
		}
	}
}
