package leader

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/state"
)

// workers is the leader's connection to every session of an epoch, its own included.
type workers struct {
	ctx    context.Context // The epoch's.
	cfg    *Config
	roster suspects
	layout *cluster.Layout
	paused func() bool

	own       *worker.Session
	followers []*follower
	failure   chan error    // Holds the first failure of any follower.
	news      chan struct{} // Signals that the workers should get an update now.
	ending    atomic.Bool   // Continuous tasks are to end, whatever input is left.

	full, evicting atomic.Bool // Whether any worker's cache is.

	mu     wait.Lock
	update worker.Update
	acks   []worker.Ack // The last ack of each worker.
	failed error        // Why an update failed. The acks of that one may still arrive, and must not answer another.
}

// suspects is the part of a [cluster.Roster] that faults are reported to.
type suspects interface {
	Suspect(id string, cause error)
	AccusesMany(id, accused string) bool
	Leaves(id string)
}

type follower struct {
	Remote
	acks     chan worker.Ack
	activity atomic.Pointer[monitor.Activity]
	// broken ends with the follower's first failure. The call stays open until the epoch ends, or the follower
	// would close its own links, and others might report that first.
	broken context.Context
}

func newWorkers(ctx context.Context, cfg *Config, roster suspects, layout *cluster.Layout, paused func() bool) *workers {
	return &workers{
		ctx: ctx, cfg: cfg, roster: roster, layout: layout, paused: paused,
		followers: make([]*follower, len(layout.Workers)-1),
		failure:   make(chan error, 1),
		news:      make(chan struct{}, 1),
		acks:      make([]worker.Ack, len(layout.Workers)),
	}
}

// join begins every session. The leader's own comes first, since the others report to it.
// The goroutines that listen to followers are added to a group.
func (w *workers) join(setup worker.Setup, unfolded []state.Change, host *worker.Host, group *sync.WaitGroup) (err error) {
	parts := make([][]state.Change, len(w.layout.Workers))
	for _, c := range unfolded {
		owner := w.layout.Owners[c.Shard]
		parts[owner] = append(parts[owner], c)
	}
	clear(unfolded)
	w.update = worker.Update{Commit: setup.Head.Commit, Folded: setup.Head.Fold.Done}

	own := setup // Its readers may change their positions.
	own.Positions = cloneEach(setup.Positions)
	own.Reached = cloneEach(setup.Reached)
	if w.own, err = w.cfg.Worker.Join(w.ctx, own, handOut(parts[0]), host); err != nil {
		return err
	}
	w.acks[0] = w.own.Ack()
	if w.layout.Active() == 1 && w.cfg.groups() == 0 {
		host.Journal.FoldFrom(w.own.Cache)
	}

	problems := make([]error, len(parts))
	var joining sync.WaitGroup
	for number := 1; number < len(parts); number++ {
		theirs := setup
		theirs.Self = number
		joining.Go(func() { problems[number] = w.joinFollower(theirs, parts[number], group) })
	}
	joining.Wait()
	w.sumAcks()
	for _, ack := range w.acks {
		w.cfg.Worker.Progress().Acknowledge(ack.Acknowledged)
	}
	return errors.Join(problems...)
}

func cloneEach(all []map[string][]byte) (clones []map[string][]byte) {
	for _, positions := range all {
		clones = append(clones, maps.Clone(positions))
	}
	return clones
}

// handOut yields the changes, and drops each afterwards so that its memory can be freed.
func handOut(changes []state.Change) iter.Seq2[state.Change, error] {
	return func(yield func(state.Change, error) bool) {
		for i := 0; i < len(changes) && yield(changes[i], nil); i++ {
			changes[i] = state.Change{}
		}
	}
}

func (w *workers) joinFollower(setup worker.Setup, unfolded []state.Change, group *sync.WaitGroup) error {
	number := setup.Self
	remote, err := w.cfg.Peers.Join(w.ctx, w.layout.Workers[number])
	if err != nil {
		return w.blame(number, err)
	}
	broken, breakOff := context.WithCancelCause(w.ctx)
	f := &follower{Remote: remote, acks: make(chan worker.Ack, 1), broken: broken}
	w.followers[number-1] = f
	group.Go(func() {
		w.listen(number, f, func(err error) {
			breakOff(err)
			wait.Offer(w.failure, err)
		})
	})
	f.Join(setup, handOut(unfolded))
	w.acks[number], err = f.awaitAck()
	return err
}

func (w *workers) listen(number int, f *follower, fail func(error)) {
	member := w.layout.Workers[number]
	for {
		r, err := f.Receive()
		switch {
		case err != nil:
			fail(w.blame(number, err))
			return
		case r.Ack != nil:
			select {
			case f.acks <- *r.Ack:
			case <-w.ctx.Done():
			}
		case r.Activity != nil:
			f.activity.Store(r.Activity)
		case r.Failure != nil:
			fail(w.blame(w.culprit(number, r.Culprit), fmt.Errorf("on %s: %w", member, r.Failure)))
		case r.Leaving:
			w.roster.Leaves(member.ID)
		}
	}
}

func (f *follower) awaitAck() (worker.Ack, error) {
	select {
	case ack := <-f.acks:
		return ack, nil
	case <-f.broken.Done():
		return worker.Ack{}, context.Cause(f.broken)
	}
}

// awaitFailure returns the first failure of any session, or nil when the epoch ends.
func (w *workers) awaitFailure() error {
	select {
	case err := <-w.own.Failure():
		return w.blame(w.own.Culprit(err), err)
	case err := <-w.failure:
		return err
	case <-w.ctx.Done():
		return nil
	}
}

// errWorkerLost is the fault of a worker that the next epoch leaves out.
var errWorkerLost = errors.New("lost a worker")

func (w *workers) isFollower(number int) bool { return number > 0 && number < len(w.layout.Workers) }

// blame returns a failure. If its culprit is a follower, that follower is left out until it has been vetted again.
func (w *workers) blame(culprit int, err error) error {
	if !w.isFollower(culprit) || w.ctx.Err() != nil {
		return err
	}
	w.roster.Suspect(w.layout.Workers[culprit].ID, err)
	return batch.Mark(errWorkerLost, err)
}

// culprit picks between two followers whose link has broken. One that cannot reach several others is itself at fault.
func (w *workers) culprit(accuser, accused int) int {
	if w.isFollower(accused) && w.roster.AccusesMany(w.layout.Workers[accuser].ID, w.layout.Workers[accused].ID) {
		return accuser
	}
	return accused
}

// activities returns the last activity of each follower, for [monitor.View.Followers].
func (w *workers) activities() (all []*monitor.Activity) {
	for _, f := range w.followers[:w.layout.Active()-1] {
		all = append(all, f.activity.Load())
	}
	return all
}
