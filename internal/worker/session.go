package worker

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/backfill"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

// Session is one worker's part in an epoch. Its view answers reads until the next.
type Session struct {
	reads.View
	cfg       *Config
	setup     Setup
	placement *program.Placement
	host      *Host // Nil on a follower.
	progress  *Progress
	groups    *journal.Groups
	replayed  int // See [Ack].

	ctx      context.Context
	end      context.CancelCauseFunc
	endedAt  atomic.Pointer[time.Time]
	replaced atomic.Bool
	graph    *tasks.Graph // Nil on a standby.
	gate     tasks.Gate
	failure  chan error
	work     sync.WaitGroup
	awaited  wait.Once

	mu        sync.Mutex
	callbacks []callback // In txid order.
}

// callback is a source's function that waits for a commit.
type callback struct {
	txid batch.TxID
	call func()
}

func newSession(cfg *Config, setup Setup, host *Host, progress *Progress) *Session {
	s := &Session{cfg: cfg, setup: setup, host: host, progress: progress, failure: make(chan error, 1)}
	s.View = reads.View{Epoch: setup.Head.Epoch, Layout: &s.setup.Layout, Self: setup.Self, Peers: cfg.Peers}
	s.Overflows = cfg.Program.Overflows
	s.Filled = backfill.NewGate(setup.Head, setup.Fills, cfg.Program.Catalog)
	if host != nil {
		s.Journal = host.Journal
		s.Deposed = host.Deposed
	}
	return s
}

func (s *Session) load(ctx context.Context, earlier *Session, unfolded iter.Seq2[state.Change, error]) (err error) {
	cfg := cache.Config{Tables: s.cfg.Program.Tables(), Era: s.setup.Era, Budget: s.cfg.CacheBytes}
	for shard, owner := range s.Layout.Owners {
		cfg.Shards[shard] = owner == s.Self
	}
	// An epoch in between may have altered the tables, which makes no commit.
	if earlier != nil && s.follows(earlier) && s.Epoch.Count == earlier.Epoch.Count+1 {
		cfg.Earlier = earlier.Cache
	}
	for _, group := range s.cfg.Groups {
		cfg.Groups = append(cfg.Groups, s.cfg.Monitor.TimeReads(group))
	}
	s.Cache, err = cache.New(ctx, s.cfg.Monitor.TimeReads(s.cfg.Ledger), s.setup.Head, cfg)
	if err != nil {
		return err
	}
	if len(s.Layout.Workers) > 1 {
		s.Cache.Keep(s.setup.Head.Commit.TxID)
	}
	for change, err := range unfolded {
		if err == nil {
			err = s.Cache.Load(change)
		}
		if err != nil {
			return err
		}
	}
	s.groups = journal.OwnGroups(s.cfg.Groups, s.setup.Head, cfg.Shards)
	s.replayed, err = s.groups.Replay(ctx, s.setup.Head.Fold.Done, cfg.Tables, s.Cache.Load)
	return err
}

// follows reports whether this session continues the history of an earlier one, from no earlier than the last
// commit that the earlier one has published.
func (s *Session) follows(earlier *Session) bool {
	base := s.setup.Head.Commit
	return base.TxID >= earlier.Cache.Committed() && base == earlier.commitOf(base.TxID)
}

func (s *Session) commitOf(txid batch.TxID) batch.Commit {
	if txid == s.setup.Head.Commit.TxID {
		return s.setup.Head.Commit
	}
	return history.History{s.setup.Era}.Commit(txid)
}

// retire fails the reads of a session whose commits the store has lost.
func (s *Session) retire() {
	s.Cache.Retire()
	if s.Journal != nil {
		s.Journal.Retire()
	}
}

func (s *Session) start(ctx context.Context) {
	s.ctx, s.end = context.WithCancelCause(ctx)
	context.AfterFunc(s.ctx, func() { s.endedAt.Store(new(time.Now())) })
	if s.Standby() { // Its plan and its sources may be others.
		return
	}
	s.progress.begin(s.cfg.Program.Sources, s.setup)
	running := s.deploy()
	s.work.Go(func() {
		<-running.Stopping()
		s.fail(running.Err())
		<-running.Done()
	})
}

// Standby reports whether this worker is of another build than the leader, and so runs no tasks.
func (s *Session) Standby() bool { return s.setup.standby() }

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.ctx.Done() }

// EndedFor returns how long ago the session ended, or zero if it has not.
func (s *Session) EndedFor() time.Duration {
	if at := s.endedAt.Load(); at != nil {
		return time.Since(*at)
	}
	return 0
}

// Wait waits for the tasks of a session that has ended, for up to [program.Settings.Grace].
func (s *Session) Wait() {
	s.awaited.Do(func() {
		if !wait.Group(&s.work, s.cfg.Grace()) {
			s.cfg.LogLeftBehind()
		}
	})
}

// Failure yields the session's first failure. That does not end the session: the leader does.
func (s *Session) Failure() <-chan error { return s.failure }

func (s *Session) fail(err error) { wait.Offer(s.failure, err) }

// Culprit returns the number of the follower that caused a failure, or 0 if none did. The leader cannot be left
// out, so a broken link to it is blamed on this end.
func (s *Session) Culprit(err error) int {
	if broken, ok := errors.AsType[*tasks.LinkError](err); ok {
		return cmp.Or(broken.Home, s.Self)
	}
	if errors.Is(err, operator.ErrUnseen) {
		return s.Self
	}
	return 0
}

// Apply acts on an update, and returns the answer. Calls must not overlap.
func (s *Session) Apply(u Update) Ack {
	if !s.Standby() {
		s.progress.advance(u.Commit, u.Moved)
	}
	s.progress.Acknowledge(u.Acknowledged)
	s.gate.Set(u.Mode)
	s.Filled.Committed(u.Commit.TxID, u.Moved)
	s.Cache.Keep(u.Floor)
	s.Cache.Publish(u.Commit.TxID)
	for _, c := range s.dueCallbacks(u.Commit.TxID) {
		err := panics.Catch(func() error {
			c.call()
			return nil
		})
		if err != nil {
			s.fail(err)
		}
	}
	if !s.replaced.Load() {
		s.cfg.LastCommit.Set(u.Commit)
	}
	s.Cache.Release(u.Folded)
	return s.Ack()
}

// Ack returns the current state of the cache and of the inboxes' receipts.
func (s *Session) Ack() Ack {
	return Ack{
		Floor: s.Cache.Floor(), Full: s.Cache.Full(), Evicting: s.Cache.Evicting(),
		Acknowledged: s.progress.Acknowledged(), Replayed: s.replayed,
	}
}

// atCommit has a source's function called once a txid has committed.
func (s *Session) atCommit(txid batch.TxID, call func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callbacks = append(s.callbacks, callback{txid, call})
}

func (s *Session) dueCallbacks(committed batch.TxID) []callback {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := 0
	for n < len(s.callbacks) && s.callbacks[n].txid <= committed {
		n++
	}
	due := s.callbacks[:n]
	s.callbacks = s.callbacks[n:]
	return due
}
