package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/leader"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/internal/retry"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/internal/worker"
)

// run joins the cluster, if there is one, and works until this worker ends.
func (e *Engine) run() error {
	if !e.cfg.Clustered() {
		e.membership = cluster.Alone(e.self)
		return e.takeTurns()
	}
	if err := e.register(); err != nil {
		return err
	}
	e.cfg.Network.Serve(&Parts{Self: e.self, Vetter: e.vetter, Worker: e.worker, Tables: e.Reads.Service(), Leader: e.Leader})
	defer e.cfg.Network.Serve(nil)
	stopProbing := e.startSuccessor()
	err := e.takeTurns()
	stopProbing()
	if last := e.membership.Leave(); last && e.left && err == nil {
		return e.closeDown()
	}
	return err
}

func (e *Engine) register() (err error) {
	if !e.cfg.Ledger.Traits().Shared {
		return batch.Errorf(batch.ErrInvalid, "a cluster needs a store that every worker can reach, and %s is a file: "+
			"use --state redis://HOST:PORT, to which `tine state backup` and `restore` move a topology", e.cfg.Store)
	}
	// A program that does not fit must not be listed, or it could come to lead.
	retries := retry.Counter{Attempts: e.cfg.Attempts}
	for err = e.checkFit(); err != nil; err = e.checkFit() {
		pause, final := retries.Failed(err)
		if final != nil {
			return final
		}
		e.cfg.Logger.Warn("waiting for the store", "cause", err)
		if err := wait.Sleep(e.life, pause); err != nil {
			return err
		}
	}
	e.membership, err = e.cfg.Registry.Join(e.life, e.cfg.Name, e.self)
	return err
}

func (e *Engine) checkFit() error {
	head, err := e.cfg.Ledger.Head(e.life)
	if err == nil {
		_, err = maintenance.Fit(e.program, head)
	}
	return err
}

// startSuccessor has this worker's turn come early if the workers ahead of it die. One that is leaving wants no turn.
func (e *Engine) startSuccessor() (stop func()) {
	successor := &cluster.Successor{
		Self: e.self, Membership: e.membership, Peers: e.cfg.Network, Patience: e.cfg.Patience, Logger: e.cfg.Logger,
		Followed: func() <-chan struct{} {
			if s := e.worker.Session(); s != nil && s.Layout.Workers[0].ID != e.self.ID {
				return s.Done()
			}
			return nil
		},
	}
	ctx, cancel := context.WithCancel(e.leaving)
	var running sync.WaitGroup
	running.Go(func() { successor.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// takeTurns leads when this worker's turn has come, and otherwise follows.
func (e *Engine) takeTurns() error {
	for {
		if leads, err := e.follow(); !leads {
			return err
		}
		switch o := e.lead(); {
		case !e.cfg.Clustered():
			return o.Err
		case errors.Is(o.Err, leader.ErrDeposed):
		case o.Replaced:
			e.cfg.Logger.Warn("no longer leading", "cause", o.Err)
			e.membership.Resign()
			_ = wait.Sleep(e.leaving, time.Second) // Whoever has taken over gets a moment.
		case e.life.Err() != nil:
			return o.Err
		case o.HandedOver:
			e.left = true
			return nil
		case o.EndsAll:
			e.dismissAll(o)
			return o.Err
		default: // Workers that had no part yet may take it up again.
			return o.Err
		}
	}
}

// follow waits until this worker is to lead, or to end.
func (e *Engine) follow() (leads bool, err error) {
	var giveUp <-chan time.Time
	leftOut := false
	for {
		view, changed := e.membership.View()
		elected, _ := view.Leader()
		// A standby whose leader lives must not oust it, just because the registry has dropped it.
		var standingBy <-chan struct{}
		if s := e.worker.Session(); s != nil && s.Standby() && !wait.Closed(s.Done()) {
			standingBy = s.Done()
		}
		dismissed := len(e.worker.Dismissed()) > 0
		if elected.ID == e.self.ID && !dismissed && e.leaving.Err() == nil && standingBy == nil {
			return true, nil
		}

		why := view.Assignment.LeftOut[e.self.ID]
		switch {
		case why == "":
			giveUp = nil
		case !leftOut:
			e.cfg.Logger.Warn("left out by the leader", "cause", why)
			giveUp = time.After(e.cfg.Patience)
		}
		leftOut = why != ""

		leaving := e.leaving.Done()
		if dismissed { // A dismissal says more than a wish to leave, so it comes first.
			leaving = nil
		}
		select {
		case <-changed:
		case <-standingBy:
		case d := <-e.worker.Dismissed():
			e.monitor.SetHealth(d.Health)
			return false, d.Cause
		case <-giveUp:
			if e.worker.Session() == nil { // One that has been in an epoch is set up correctly, and waits out the fault.
				return false, batch.Errorf(batch.ErrInvalid, "cannot join the cluster: %s", why)
			}
		case <-leaving:
			return false, e.leave()
		}
	}
}

// leave waits for the batches that this worker has a part in to commit. The leader already knows that it is
// leaving.
func (e *Engine) leave() error {
	e.left = true
	if s := e.worker.Settled(); s != nil {
		select {
		case <-s.Done():
		case <-time.After(e.cfg.Timeout):
		}
	}
	return context.Cause(e.life)
}

// closeDown is for the last of several workers that leave at once, each counting on the
// others to go on. It delivers and folds what they have committed.
func (e *Engine) closeDown() error {
	if s := e.worker.Session(); s == nil || s.Standby() {
		return nil
	}
	o := e.lead()
	if o.Replaced {
		return nil
	}
	e.left = false
	return o.Err
}

// dismissAll ends the other workers along with the topology. Standbys end only for a stop command, since their
// build may fix the failure, or may not be draining.
func (e *Engine) dismissAll(o leader.Outcome) {
	ctx, cancel := context.WithTimeout(e.life, e.cfg.Patience)
	defer cancel()
	d := worker.Dismissal{Health: e.monitor.Health()}
	d.Health.Trouble = nil
	if o.Err != nil {
		d.Cause = fmt.Errorf("the leader, %s, has ended the topology: %w", e.self, o.Err)
	}
	view, _ := e.membership.View()
	var all sync.WaitGroup
	for _, m := range view.Workers {
		if m.ID != e.self.ID && (m.Build == e.self.Build || o.StopsAll) {
			// A worker that misses this becomes the leader.
			all.Go(func() { _ = e.cfg.Network.Dismiss(ctx, m, o.Epoch, d) })
		}
	}
	all.Wait()
}
