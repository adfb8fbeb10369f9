package worker

import (
	"context"
	"iter"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

// Config is what a [Worker] needs.
type Config struct {
	*program.Settings
	Program *program.Program
	Self    cluster.Member
	Ledger  cache.Ledger
	// Groups are those of the ledger, if it has any. A worker writes only to the groups that it owns.
	Groups  []state.Group
	Peers   Peers
	Monitor *monitor.Monitor
	// LastCommit is moved once the cache shows a commit.
	LastCommit *reads.LastCommit
	// Life ends with the process, and Leaving before that if it is asked for a clean end.
	Life, Leaving context.Context
	// Following is called whenever another worker has made this one its follower or standby.
	Following func()
}

// Worker runs one session after another. It is safe for concurrent use.
type Worker struct {
	cfg       Config
	joining   wait.Lock
	session   atomic.Pointer[Session]
	progress  Progress
	role      atomic.Value
	dismissal chan Dismissal
}

// Dismissal ends a worker, because the whole topology has ended.
type Dismissal struct {
	Health monitor.Health
	Cause  error
}

// New returns a worker that has yet to join an epoch.
func New(cfg Config) *Worker { return &Worker{cfg: cfg, dismissal: make(chan Dismissal, 1)} }

// Session returns the newest session, even if it has ended, or nil.
func (w *Worker) Session() *Session { return w.session.Load() }

// Settled waits for any join that is under way, and then returns [Worker.Session].
func (w *Worker) Settled() *Session {
	w.joining.Lock()
	defer w.joining.Unlock()
	return w.Session()
}

// In returns the session of an epoch, or [state.ErrOvertaken].
func (w *Worker) In(epoch batch.Epoch) (*Session, error) {
	if s := w.Session(); s != nil && s.Epoch == epoch {
		return s, nil
	}
	return nil, state.ErrOvertaken
}

// Progress returns this worker's memory of what the store has held.
func (w *Worker) Progress() *Progress { return &w.progress }

// Dismissed yields the leader's message when it has ended the topology.
func (w *Worker) Dismissed() <-chan Dismissal { return w.dismissal }

var errReplaced = batch.Errorf(batch.ErrTransient, "this worker has joined another leader")

// Join ends the last session, and begins one that lasts until ctx ends. unfolded has what the
// journal adds to this worker's shards. host is nil on a follower.
func (w *Worker) Join(ctx context.Context, setup Setup, unfolded iter.Seq2[state.Change, error], host *Host) (*Session, error) {
	w.joining.Lock()
	defer w.joining.Unlock()
	if err := w.Confirm(ctx, setup.Head.Epoch); err != nil {
		return nil, err
	}
	earlier := w.Session()
	if earlier != nil {
		earlier.end(errReplaced)
		earlier.Wait()
	}
	s := newSession(&w.cfg, setup, host, &w.progress)
	if err := s.load(ctx, earlier, unfolded); err != nil {
		return nil, err
	}
	s.start(ctx)
	w.session.Store(s)
	if earlier != nil {
		earlier.replaced.Store(true)
		if !s.follows(earlier) {
			earlier.retire()
		}
	}
	w.cfg.LastCommit.Set(setup.Head.Commit)
	w.logRole(s)
	return s, nil
}

// Confirm asks the store whether an epoch is the current one. So a worker obeys neither a leader that has been
// replaced, nor one that has another store.
func (w *Worker) Confirm(ctx context.Context, epoch batch.Epoch) error {
	head, err := w.cfg.Ledger.Head(ctx)
	switch {
	case err != nil:
		return err
	case epoch == batch.Epoch{}:
		return state.ErrDiverged
	}
	return head.Admit(epoch)
}

func (w *Worker) logRole(s *Session) {
	role := s.Layout.Role(s.Self)
	leader := s.Layout.Workers[0]
	self := w.cfg.Self
	if w.cfg.Clustered() && w.role.Swap(role) != role {
		w.cfg.Logger.Info("joined the cluster", "worker", self.ID, "role", role, "build", self.Build,
			"leader", leader.Address, "leader_build", leader.Build)
	}
}
