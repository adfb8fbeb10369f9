package cluster_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/cluster"
)

// line is the registry and the network, as the worker "self" sees them. A worker's ID says how it answers a probe,
// and one that ends in "2" is of another build.
type line struct {
	cluster.Membership // Nil. A successor calls only the methods below.

	mu      sync.Mutex
	view    cluster.View
	outages int // So many evictions fail.
	evicted []string
}

func inLine(id string) cluster.Member {
	if strings.HasSuffix(id, "2") {
		return cluster.Member{ID: id, Build: "2"}
	}
	return cluster.Member{ID: id, Build: "1"}
}

func (l *line) View() (cluster.View, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.view, nil
}

// Evict leaves a worker that is behind a firewall listed, as if its turn to lead had come again at once.
func (l *line) Evict(_ context.Context, m cluster.Member) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outages > 0 {
		l.outages--
		return false, errors.New("etcd is down")
	}
	l.evicted = append(l.evicted, m.ID)
	if m.ID != "firewalled" {
		l.view.Workers = slices.DeleteFunc(slices.Clone(l.view.Workers), func(w cluster.Member) bool { return w == m })
	}
	return true, nil
}

func (*line) Vetting(m cluster.Member) cluster.Vetting { return probed{member: m} }

type probed struct {
	cluster.Vetting // Nil.
	member          cluster.Member
}

func (p probed) Describe(ctx context.Context) (cluster.Environment, error) {
	err := cluster.Unreached(p.member, io.EOF)
	switch id := p.member.ID; {
	case strings.HasPrefix(id, "dead"), id == "firewalled":
		err = batch.Mark(cluster.ErrGone, err)
	case id == "frozen":
		<-ctx.Done()
		err = ctx.Err()
	case id != "resetting":
		err = nil
	}
	return cluster.Environment{}, err
}

func TestWhomASuccessorEvicts(t *testing.T) {
	type test struct {
		workers, want                  string
		inEpoch, noFollower, isLeftOut bool
		outages                        int
	}
	for name, c := range map[string]test{
		"a dead leader":                            {workers: "dead self alive", want: "dead"},
		"the next in line too, and it first":       {workers: "deadA deadB self deadC", want: "deadB deadA"},
		"a dead leader, once etcd is back":         {workers: "dead self", outages: 3, want: "dead"},
		"a dead leader, past an older standby":     {workers: "alive2 dead self", want: "dead"},
		"the last of its build, as a standby":      {workers: "self2 dead", want: "dead"},
		"a worker that only looks dead, just once": {workers: "firewalled self", want: "firewalled"},
		"all in one round, though the view lags":   {workers: "dead firewalled self", want: "firewalled dead"},
		"none if another is next":                  {workers: "dead alive self"},
		"none if the leader lives":                 {workers: "alive dead self"},
		"no leader that is silent":                 {workers: "frozen self"},
		"no leader whose connection breaks":        {workers: "resetting self"},
		"none while its epoch lasts":               {workers: "firewalled self", inEpoch: true},
		"none unless it has followed":              {workers: "firewalled self", noFollower: true},
		"none if it is left out":                   {workers: "firewalled self", isLeftOut: true},
		"none if it is not listed":                 {workers: "dead"},
	} {
		t.Run(name, func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				l := &line{outages: c.outages, view: cluster.View{Assignment: cluster.Assignment{Build: "1"}}}
				self := inLine("self")
				for id := range strings.FieldsSeq(c.workers) {
					l.view.Workers = append(l.view.Workers, inLine(id))
					if id == "self2" {
						self = inLine(id)
					}
				}
				if c.isLeftOut {
					l.view.Assignment.LeftOut = map[string]string{self.ID: "it cannot dial the leader"}
				}
				ended := make(chan struct{})
				if !c.inEpoch {
					close(ended)
				}
				if c.noFollower {
					ended = nil
				}
				successor := cluster.Successor{
					Self: self, Membership: l, Peers: l, Followed: func() <-chan struct{} { return ended },
					Patience: 5 * time.Second, Logger: slog.New(slog.DiscardHandler),
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				successor.Run(ctx)
				if got := strings.Join(l.evicted, " "); got != c.want {
					t.Errorf("it evicted %q, want %q", got, c.want)
				}
			})
		})
	}
}
