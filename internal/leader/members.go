package leader

import (
	"context"
	"slices"

	"github.com/tine/tine/coordinator"
	"github.com/tine/tine/internal/cluster"
)

// takeOver goes on from the last leader's assignment, with the workers that are there.
func (l *Leader) takeOver(ctx context.Context, view cluster.View) {
	l.assignment = view.Assignment
	if l.assignment.Build != l.cfg.Self.Build {
		l.assignment = cluster.Assignment{Build: l.cfg.Self.Build}
	}
	l.cfg.Membership.Assign(l.assignment)
	l.roster.Update(ctx, view)
	l.roster.AwaitFirst()
	l.reassign()
}

// reassign works out the workers of the next epoch, and tells the machine if that needs one.
func (l *Leader) reassign() {
	l.wanted = l.roster.Wanted(l.assignment.Tasks)
	l.assignment.LeftOut = l.roster.LeftOut()
	e := l.epoch
	changed := e != nil && (l.rebalances || l.careful != e.careful || !slices.Equal(l.wanted, e.placement.Workers))
	l.step(coordinator.Members{Changed: changed, Successor: l.handsOver()})
	l.cfg.Membership.Assign(l.assignment)
}

// handsOver reports whether this worker is leaving a topology that goes on.
func (l *Leader) handsOver() bool { return l.stopping && !l.stopsAll && len(l.wanted) > 1 }

func (l *Leader) stop() {
	l.stopping = true
	l.step(coordinator.Stop{})
	l.reassign()
}
