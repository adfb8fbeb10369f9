package monitor

import (
	"fmt"
	"time"

	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/query"
)

// tupleFindings is what goes wrong in spouts and bolts that run.
type tupleFindings struct {
	spout   string // The one that has had only failures for longest.
	failing time.Duration

	culprit, fault string // The latest.
	fresh          bool   // It is of the last seconds, or its message may still be retried.
}

func examineTuples(components []query.Component, workers []workerActivity) (t tupleFindings) {
	var latest tasks.Fault
	for _, p := range workers {
		for i, a := range p.latest {
			if a.Failing > t.failing {
				t.spout = components[i].Title()
				t.failing = a.Failing
			}
			if a.Fault.Text != "" && (latest.Text == "" || a.Fault.Age < latest.Age) {
				t.culprit = components[i].Title()
				latest = a.Fault
			}
			t.fresh = t.fresh || a.Retrying || a.Fault.Age < stuckAfter
		}
	}
	if latest.Text == "" {
		return tupleFindings{} // The worker that has the cause is yet to be heard.
	}
	t.fault = latest.Text
	if latest.TimedOut {
		t.fault += suspects(components)
	}
	return t
}

// suspects says what is known of the bolts that could make messages time out.
func suspects(components []query.Component) string {
	var holder, busiest string
	var most int64
	for _, c := range components {
		switch held := c.Records.Total - c.Acked.Total - c.Failed.Total; {
		case c.Kind != "bolt":
			continue
		case c.Acked.Total > c.Records.Total:
			return fmt.Sprintf("; %s acks some tuples twice, which undoes the ack", c.Title())
		case held > most:
			holder = fmt.Sprintf("; %s has yet to ack %s", c.Title(), counted(int(held), "tuple"))
			most = held
		}
		if c.Busiest && c.Busy*float64(c.Tasks) >= 0.9 {
			busiest = fmt.Sprintf("; %s is the busiest, at %.0f%%", c.Title(), 100*c.Busy)
		}
	}
	return holder + busiest
}
