package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/storm"
)

// Cluster is how a worker finds and reaches the others. The zero Cluster has no others.
type Cluster struct {
	Registry cluster.Registry
	Network  storm.Network
	// Address is this worker's on the network, and Build names its code.
	Address, Build string
	// Patience is how long a worker may be silent before it counts as dead.
	Patience time.Duration
}

func (e *Engine) clustered() bool { return e.cfg.Cluster.Registry != nil }

// alone is the membership of a lone process.
type alone struct{ self cluster.Worker }

func (a alone) View() (cluster.View, <-chan struct{}) {
	return cluster.View{Workers: []cluster.Worker{a.self}}, nil
}

func (alone) Assign(cluster.Assignment) {}
func (alone) Resign()                   {}
func (alone) Trouble() error            { return nil }
func (alone) Leave() bool               { return false }

// work is a worker's life.
func (e *Engine) work() error {
	if err := e.register(); err != nil {
		return err
	}
	if e.clustered() {
		e.cfg.Cluster.Network.Accept(e.serve)
		defer e.cfg.Cluster.Network.Accept(nil)
	}
	err := e.takeTurns()
	if last := e.member.Leave(); last && e.left && err == nil {
		return e.closeDown()
	}
	return err
}

// closeDown is for the last of several workers that leave at once, each counting on the
// others to go on. It delivers and folds what they have committed.
func (e *Engine) closeDown() error {
	if s := e.shift.Load(); s == nil || s.You >= s.Layout.active() {
		return nil
	}
	l := newLeader(e)
	if err := l.run(); !l.goesOn(err) {
		e.left = false
		return err
	}
	return nil
}

// takeTurns leads when this worker's turn has come, and otherwise waits to be enlisted.
func (e *Engine) takeTurns() error {
	for {
		leads, err := e.follow()
		if !leads {
			return err
		}
		l := newLeader(e)
		switch err := l.run(); {
		case !e.clustered():
			return err
		case errors.Is(err, errDeposed):
		case l.goesOn(err):
			e.cfg.Logger.Warn("no longer leading", "cause", err)
			e.member.Resign()
			_ = sleep(e.leaving, time.Second) // Whoever has taken over gets a moment.
		case e.life.Err() != nil:
			return err
		case l.handsOver():
			e.left = true
			return nil
		case l.stopsAll || l.stopBy.IsZero():
			e.dismissAll(l, err)
			return err
		default: // Workers that had no part yet may take it up again.
			return err
		}
	}
}

func (e *Engine) register() (err error) {
	if e.member = (alone{e.self}); !e.clustered() {
		return nil
	}
	if !e.cfg.Ledger.Traits().Shared {
		return batch.Errorf(batch.ErrInvalid, "a cluster needs a store that every worker can reach, and %s is a file: use --state redis://HOST:PORT, to which `tine state backup` and `restore` move a topology", e.cfg.Store)
	}
	// A program that does not fit must not be listed, or it could come to lead.
	for retries := (retry.Counter{Attempts: e.cfg.Attempts}); ; {
		head, err := e.cfg.Ledger.Head(e.life)
		if err == nil {
			if _, err = e.program.Catalog.Fit(head); err == nil {
				break
			}
		}
		wait, final := retries.Failed(err)
		if final != nil {
			return final
		}
		e.cfg.Logger.Warn("waiting for the store", "cause", err)
		if err := sleep(e.life, wait); err != nil {
			return err
		}
	}
	e.member, err = e.cfg.Cluster.Registry.Join(e.life, e.cfg.Name, e.self)
	return err
}

// follow waits until this worker is to lead, or to end.
func (e *Engine) follow() (leads bool, err error) {
	var said string
	var giveUp <-chan time.Time
	for {
		view, changed := e.member.View()
		leader, _ := view.Leader()
		// A standby whose leader lives must not oust it, just because the registry has dropped it.
		var enlisted <-chan struct{}
		if s := e.shift.Load(); s != nil && s.You >= s.Layout.active() && s.ctx.Err() == nil {
			enlisted = s.ctx.Done()
		}
		select {
		case f := <-e.dismissal:
			return false, e.dismissed(f)
		default:
			if leader.ID == e.self.ID && e.leaving.Err() == nil && enlisted == nil {
				return true, nil
			}
		}
		why := view.Assignment.LeftOut[e.self.ID]
		if why != "" && said == "" {
			e.cfg.Logger.Warn("left out by the leader", "cause", why)
			giveUp = time.After(e.cfg.Cluster.Patience)
		}
		if said = why; why == "" {
			giveUp = nil
		}
		select {
		case <-changed:
		case <-enlisted:
		case f := <-e.dismissal:
			return false, e.dismissed(f)
		case <-giveUp:
			if e.shift.Load() == nil { // One that has had a part is set up well, and waits out the fault.
				return false, batch.Errorf(batch.ErrInvalid, "cannot join the cluster: %s", why)
			}
		case <-e.leaving.Done():
			return false, e.leave()
		}
	}
}

// enlisted notes the start of a shift.
func (e *Engine) enlisted(s *shift) {
	role := s.Layout.role(s.You)
	if e.clustered() && e.role.Swap(role) != role {
		e.cfg.Logger.Info("joined the cluster", "worker", e.self.ID, "role", role, "build", e.self.Build, "leader", s.Layout.Workers[0].Address, "leader_build", s.Layout.Workers[0].Build)
	}
	if s.epoch == nil { // The leader first hears from its sinks.
		e.start()
	}
}

// leave lets the batches that this worker has a part in commit. The leader has been told.
func (e *Engine) leave() error {
	e.joining.Lock()
	s := e.shift.Load()
	e.joining.Unlock()
	if e.left = true; s != nil {
		select {
		case <-s.ctx.Done():
		case <-time.After(e.cfg.Timeout):
		}
	}
	return context.Cause(e.life)
}

func (e *Engine) dismissed(f farewell) error {
	e.health.Store(&f.Health)
	return f.Err.received()
}

// dismissAll ends the other workers with the topology. A standby's build may mend a
// failure, or be no drain, so only a stop is for standbys too.
func (e *Engine) dismissAll(l *leader, cause error) {
	ctx, cancel := context.WithTimeout(e.life, e.cfg.Cluster.Patience)
	defer cancel()
	f := farewell{Health: *e.health.Load()}
	if cause != nil {
		f.Err = sendable(fmt.Errorf("the leader, %s, has ended the topology: %w", e.self, cause))
	}
	view, _ := e.member.View()
	var all sync.WaitGroup
	for _, w := range view.Workers {
		if w.ID != e.self.ID && (w.Build == e.self.Build || l.stopsAll) {
			all.Go(func() { _, _ = ask[bool](ctx, e, w, toDismiss, l.held, f) }) // One that is missed comes to lead.
		}
	}
	all.Wait()
}

// standing says why a worker of a cluster cannot answer reads. One that has been out of
// every epoch for longer than a recovery takes may be far behind.
func (e *Engine) standing(s *shift) error {
	if s == nil {
		return errOut
	}
	if ended := s.endedAt.Load(); !e.clustered() || ended == nil || time.Since(*ended) < 2*e.cfg.Cluster.Patience {
		return nil
	}
	view, _ := e.member.View()
	why := e.member.Trouble()
	if text := view.Assignment.LeftOut[e.self.ID]; text != "" {
		why = errors.New(text)
	}
	if e.leading.Load() != nil {
		why = cmp.Or(e.health.Load().Trouble, why)
	}
	return fmt.Errorf("%w: %w", errOut, cmp.Or(why, errors.New("no leader has enlisted it: `tine status` says what the leader waits for")))
}

var errOut = batch.Errorf(batch.ErrTransient, "this worker is out of the cluster")
