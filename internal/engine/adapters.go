package engine

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/leader"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/wait"
)

// views is the [reads.Views] of an engine.
type views struct{ engine *Engine }

var errOut = batch.Errorf(batch.ErrTransient, "this worker is out of the cluster")

// Current refuses a worker that has been out of every epoch for longer than a recovery takes, and so may be far behind.
func (v views) Current() (*reads.View, error) {
	e := v.engine
	s := e.worker.Session()
	if s == nil {
		return nil, errOut
	}
	if !e.cfg.Clustered() || s.EndedFor() < 2*e.cfg.Patience {
		return &s.View, nil
	}
	why := cmp.Or(e.membership.Trouble(), errors.New("no leader has enlisted it: `tine status` says what the leader waits for"))
	if view, _ := e.membership.View(); view.Assignment.LeftOut[e.self.ID] != "" {
		why = errors.New(view.Assignment.LeftOut[e.self.ID])
	}
	if e.leading.Load() != nil {
		why = cmp.Or(e.monitor.Health().Trouble, why)
	}
	return nil, fmt.Errorf("%w: %w", errOut, why)
}

func (v views) In(epoch batch.Epoch) (*reads.View, error) {
	s, err := v.engine.worker.In(epoch)
	if err != nil {
		return nil, err
	}
	return &s.View, nil
}

// locator is the [leader.Locator] of an engine.
type locator struct{ engine *Engine }

func (l locator) Leading() *leader.Leader { return l.engine.leading.Load() }

func (l locator) Elsewhere() (cluster.Member, batch.Epoch, bool) {
	e := l.engine
	s := e.worker.Session()
	if s == nil || wait.Closed(e.done) {
		return cluster.Member{}, batch.Epoch{}, false
	}
	view, _ := e.membership.View()
	member, known := view.Leader()
	if !wait.Closed(s.Done()) || !known { // The registry may be down.
		member = s.Layout.Workers[0]
	}
	return member, s.Epoch, member.ID != e.self.ID
}

func (l locator) InEpoch(epoch batch.Epoch) bool {
	_, err := l.engine.worker.In(epoch)
	return err == nil
}
