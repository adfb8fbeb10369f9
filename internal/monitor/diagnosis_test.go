package monitor

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/programtest"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/query"
)

func TestDiagnoses(t *testing.T) {
	const long = time.Minute
	failing := errors.New("disk on fire")
	sink := func(f *findings, trouble string, found sinkFindings) {
		f.Sinks = []query.SinkStatus{{Name: "out", Behind: 3, Trouble: trouble}}
		f.sinks = []sinkFindings{found}
	}
	for _, c := range []struct {
		level query.Level
		text  string
		given func(*findings)
	}{
		{query.Healthy, "caught up, and waiting for input", func(*findings) {}},
		{query.Healthy, "keeping up, at 1,500 records a second", func(f *findings) {
			f.Now.Rate = 1500
			f.Sources = []query.SourceStatus{{Records: 1000}} // That is less than a second's worth.
		}},
		{query.Behind, "2,000 records behind, at 1,500 records a second; stage 1 is the busiest, at 95%", func(f *findings) {
			f.Now.Rate = 1500
			f.Sources = []query.SourceStatus{{Records: 2000}}
			f.Components = []query.Component{{Kind: "stage", Name: "1", Busy: 0.95, Busiest: true}}
		}},
		{query.Behind, "delivery is 3 commits behind: sink out writes all the time, and is slower than the input", func(f *findings) {
			sink(f, "", sinkFindings{})
			f.Components = []query.Component{{Kind: "sink", Name: "out", Busy: 1}}
		}},

		{query.Degraded, "txid 1 has waited 1 s to commit: disk on fire", func(f *findings) {
			f.trouble = failing
			f.waited = time.Second
		}},
		{query.Stuck, "txid 1 has waited 60 s to commit: disk on fire", func(f *findings) {
			f.trouble = failing
			f.waited = long
			sink(f, "a lesser worry", sinkFindings{failing: long})
		}},
		{query.Stuck, "txid 1 has waited 0 s to commit: step f has not returned for 60 s: look for a call that blocks", func(f *findings) {
			f.call = blocked{what: "step f", took: long}
		}},
		{query.Stuck, "txid 1 has waited 40 s to commit: the store has not answered for 40 s", func(f *findings) {
			f.call = blocked{what: "step f", took: long} // It only waits for the store.
			f.store = blocked{what: "the store", took: 40 * time.Second}
		}},

		{query.Stuck, "the journal is full, so the sources wait: " +
			"delivery has failed for 60 s, and is 3 commits behind: 503", func(f *findings) {
			sink(f, "503", sinkFindings{failing: long})
			f.held = true
		}},
		{query.Degraded, "delivery has failed for 60 s, and is 3 commits behind: 429", func(f *findings) {
			sink(f, "429", sinkFindings{failing: long, throttled: "a quota"})
		}},

		{query.Halted, "paused: it reads no input until it is resumed", func(f *findings) {
			f.State = query.Paused
			f.Sources = []query.SourceStatus{{Records: 2000, Waiting: "no such file"}}
		}},
		{query.Degraded, "source in: no such file", func(f *findings) {
			f.Sources = []query.SourceStatus{{Name: "in", Waiting: "no such file"}}
		}},
		{query.Degraded, "commits go on, but no worker can join or take over: disk on fire", func(f *findings) {
			f.registry = failing
			f.Workers = []query.WorkerStatus{{ID: "b", Trouble: "only an effect"}}
		}},
		{query.Stuck, "spout s has had no message acked for 60 s: bolt b: boom", func(f *findings) {
			f.tuples = tupleFindings{spout: "spout s", failing: long, culprit: "bolt b", fault: "boom"}
		}},
		{query.Degraded, "lost", func(f *findings) { f.Loss = &query.Loss{At: time.Now(), Text: "lost"} }},
		{query.Healthy, "caught up, and waiting for input", func(f *findings) {
			f.Loss = &query.Loss{At: time.Now().Add(-time.Hour), Text: "lost"}
		}},
	} {
		f := findings{patience: stuckAfter}
		c.given(&f)
		if got := f.diagnose(); got.Level != c.level || got.Text != c.text {
			t.Errorf("got  %s: %s\nwant %s: %s", got.Level, got.Text, c.level, c.text)
		}
	}
}

func newMonitor() (*Monitor, View) {
	stage := tasks.Component{Kind: "stage", Name: "1", Steps: []tasks.Step{{Name: "enrich", Site: "main.go:7"}}}
	m := New(tasks.Topology{Components: []tasks.Component{stage}}, programtest.Settings(1), cluster.Member{})
	return m, View{Progress: Progress{Running: true}, Layout: &cluster.Layout{}}
}

func TestABlockedStepIsNamedUntilItsBatchCommits(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		m, view := newMonitor()
		o := m.NewObserver()
		_, watch := m.Meter(0).Watch(t.Context())
		watch.Start()
		watch.Doing(&m.Meter(0).Steps[0].Title)
		view.InFlight = 1
		o.Track(view.Progress, false)
		for _, want := range []string{
			"",
			"txid 1 has waited 8 s to commit: step enrich (main.go:7) has not returned for 8 s: look for a call that blocks",
		} {
			time.Sleep(4 * time.Second)
			if got := o.Stuck(view); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		watch.Stop()
		view.InFlight = 0
		o.Track(view.Progress, true)
		if got := o.Status(view).Diagnosis; got.Level != query.Healthy {
			t.Errorf("after the commit: %+v", got)
		}
	})
}

func TestIncidentsAreMergedBoundedAndRedacted(t *testing.T) {
	m, view := newMonitor()
	for i := range 100 {
		m.Retrying(fmt.Sprint("failure ", i))
	}
	view.Trouble = errors.New("dial redis://user:hunter2@db:6379")
	m.Retrying(view.Trouble.Error())
	m.Retrying(view.Trouble.Error())
	s := m.NewObserver().Status(view)
	if len(s.Errors) != mostIncidents || s.ErrorCount != 102 || s.Errors[0].Times != 2 || s.Errors[1].Text != "failure 99" {
		t.Errorf("%d errors, shown as %+v", s.ErrorCount, s.Errors)
	}
	if text := fmt.Sprintf("%+v", s); strings.Contains(text, "hunter2") {
		t.Errorf("the status shows a password: %s", text)
	}
}
