package cluster

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/tine/tine/internal/wait"
)

// probeEvery is the pause before each probe. It is also the time that a living leader has, after its call to a
// follower has broken, to say in the registry that the follower is left out.
const probeEvery = 300 * time.Millisecond

// Successor spares a follower the wait for a dead leader's lease. While the follower is in no epoch, it probes the
// workers that would lead before it. If all of them are gone, it evicts them from the registry, and the usual
// election follows. Only [ErrGone] counts: a worker that is silent keeps its place until its lease runs out.
//
// A firewall can make a living worker look gone. The store fences every write, so that costs only a recovery, and
// three rules keep it rare:
//
//  1. Only a worker whose last epoch was as a follower evicts. It has passed a vetting, so it could reach a leader.
//  2. A worker that is left out does not evict. A leader that lives has seen the fault too, and says so this way.
//  3. No worker evicts another twice. So workers that cannot reach each other do not take turns for ever.
type Successor struct {
	Self       Member
	Membership Membership
	Peers      Peers
	// Followed returns a channel that is closed when this worker's newest epoch has ended. It returns nil if the
	// worker has led that epoch, or has been in none.
	Followed func() <-chan struct{}
	Patience time.Duration
	Logger   *slog.Logger

	evicted []Member
}

// Run works until ctx ends.
func (s *Successor) Run(ctx context.Context) {
	for wait.Sleep(ctx, probeEvery) == nil {
		switch ended := s.Followed(); {
		case ended == nil:
		case wait.Closed(ended):
			s.evictIfNext(ctx)
		default:
			select {
			case <-ended:
			case <-ctx.Done():
			}
		}
	}
}

func (s *Successor) evictIfNext(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	ahead := s.suspects()
	if slices.ContainsFunc(ahead, func(m Member) bool { return slices.Contains(s.evicted, m) }) {
		return
	}
	// The nearest comes first. It is nearly always alive, so each worker makes one call, and not all to the leader.
	slices.Reverse(ahead)
	causes := make([]error, len(ahead))
	for i, m := range ahead {
		_, causes[i] = s.Peers.Vetting(m).Describe(ctx)
		if !errors.Is(causes[i], ErrGone) {
			return
		}
	}
	for i, m := range ahead {
		if !slices.Contains(s.suspects(), m) { // The view may have changed during the probes.
			continue
		}
		evicted, err := s.Membership.Evict(ctx, m)
		if err != nil { // The membership reports an outage, and the next round tries again.
			return
		}
		if evicted {
			s.evicted = append(s.evicted, m)
			s.Logger.Warn("evicted a worker whose process is gone", "cause", causes[i])
		}
	}
}

// suspects returns the workers that would lead before this one, or none if it is left out.
func (s *Successor) suspects() []Member {
	view, _ := s.Membership.View()
	if view.Assignment.LeftOut[s.Self.ID] != "" {
		return nil
	}
	return view.Ahead(s.Self)
}
