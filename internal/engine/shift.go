package engine

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
	"github.com/tine/tine/storm"
)

// briefing is what a worker is told at the start of an epoch.
type briefing struct {
	Head   state.Head
	Era    history.Era
	Layout layout
	// You is the worker's number in the layout.
	You int
	// Positions and Reached are as in [batch.Resume], for each source.
	Positions, Reached []map[string][]byte
	Caution            caution
}

// notice tells a worker how far the epoch has come.
type notice struct {
	Commit batch.Commit
	// Moved has the positions that it has changed, and Acknowledged is as in [known].
	Moved        []state.Change
	Acknowledged map[string]uint64
	Folded       batch.TxID
	// Floor is the oldest txid that a query on another worker may read at.
	Floor  batch.TxID
	Spouts tasks.Mode
	// Health and Trouble are the leader's.
	Health  Health
	Trouble *sentError
}

// gauge is a worker's answer to a notice.
type gauge struct {
	Floor          batch.TxID
	Full, Evicting bool
	Acknowledged   map[string]uint64
}

// shift is one worker's part in an epoch. Its cache answers reads until the next.
type shift struct {
	*Engine
	briefing
	cache *cache.Cache
	// epoch is set on the leader, and journal there and in a snapshot.
	epoch   *epoch
	journal *journal.Journal

	ctx     context.Context
	end     context.CancelCauseFunc
	graph   *tasks.Graph
	failure chan error // Has the first, which does not end the shift: the leader does that.
	work    sync.WaitGroup
	awaited tasks.Once
	endedAt atomic.Pointer[time.Time]

	gate        tasks.Gate
	checkpoints []tasks.Checkpoint // By source, for those of spouts.

	mu        sync.Mutex
	committed []batch.Pair[batch.TxID, func()] // The calls that sources want at a commit.
}

var errReplaced = batch.Errorf(batch.ErrTransient, "another leader has enlisted this worker")

// join ends the last shift, and begins one that lasts until ctx ends.
func (e *Engine) join(ctx context.Context, b briefing, unfolded iter.Seq2[state.Change, error], led *epoch) (*shift, error) {
	e.joining.Lock()
	defer e.joining.Unlock()
	if err := e.confirm(ctx, b.Head.Epoch); err != nil {
		return nil, err
	}
	earlier := e.shift.Load()
	if earlier != nil {
		earlier.end(errReplaced)
		earlier.await()
	}
	s := &shift{Engine: e, briefing: b, epoch: led, failure: make(chan error, 1)}
	if err := s.load(ctx, earlier, unfolded); err != nil {
		return nil, err
	}
	s.ctx, s.end = context.WithCancelCause(ctx)
	context.AfterFunc(s.ctx, func() { s.endedAt.Store(new(time.Now())) })
	if led != nil {
		s.journal = led.journal
	}
	if b.You < b.Layout.active() { // A standby's sources may be others.
		e.known.begin(e.program.Sources, b)
		s.run()
	}
	if e.shift.Store(s); earlier != nil && !s.follows(earlier) {
		earlier.retire()
	}
	e.beacon.move(b.Head.Commit)
	return s, nil
}

// confirm asks the store, so that neither a leader that has been replaced nor one with another store is obeyed.
func (e *Engine) confirm(ctx context.Context, epoch batch.Epoch) error {
	head, err := e.cfg.Ledger.Head(ctx)
	if err == nil && epoch == (batch.Epoch{}) {
		return state.ErrDiverged
	} else if err != nil {
		return err
	}
	return head.Admit(epoch)
}

func (s *shift) load(ctx context.Context, earlier *shift, unfolded iter.Seq2[state.Change, error]) (err error) {
	cfg := cache.Config{Tables: s.program.tables(), Era: s.Era, Budget: s.cfg.CacheBytes}
	for shard, owner := range s.Layout.Owners {
		cfg.Shards[shard] = owner == s.You
	}
	// An epoch in between may have altered the tables, which makes no commit.
	if earlier != nil && s.follows(earlier) && s.Head.Epoch.Count == earlier.Head.Epoch.Count+1 {
		cfg.Earlier = earlier.cache
	}
	if s.cache, err = cache.New(ctx, timedReads{s.cfg.Ledger, &s.meters.store}, s.Head, cfg); err != nil {
		return err
	}
	if len(s.Layout.Workers) > 1 {
		s.cache.Keep(s.Head.Commit.TxID)
	}
	for change, err := range unfolded {
		if err == nil {
			err = s.cache.Load(change)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// follows reports whether this shift begins at a commit of an earlier one's, and not
// before the last that it has shown.
func (s *shift) follows(earlier *shift) bool {
	base := s.Head.Commit
	return base.TxID >= earlier.cache.Committed() && base == earlier.commitOf(base.TxID)
}

func (s *shift) commitOf(txid batch.TxID) batch.Commit {
	if txid == s.Head.Commit.TxID {
		return s.Head.Commit
	}
	return history.History{s.Era}.Commit(txid)
}

func (s *shift) retire() {
	if s.cache.Retire(); s.journal != nil {
		s.journal.Retire()
	}
}

func (s *shift) run() {
	mesh := tasks.NewMesh(s.ctx, func(ctx context.Context, home int, component string) (storm.Link, error) {
		return dial(ctx, s.Engine, s.Layout.Workers[home], toCarry, s.Head.Epoch, component)
	})
	s.checkpoints = make([]tasks.Checkpoint, len(s.program.Sources))
	s.graph = s.wire(mesh)
	running := s.graph.Run(mesh.Context())
	s.work.Go(func() {
		<-running.Stopping()
		err := running.Err()
		if broken, ok := errors.AsType[*tasks.LinkError](err); ok && !errors.Is(err, errUnreached) {
			err = &tasks.LinkError{Home: broken.Home, Err: unreached(s.Layout.Workers[broken.Home], broken.Err)}
		}
		s.fail(err)
		<-running.Done()
	})
}

func (s *shift) fail(err error) {
	select {
	case s.failure <- err:
	default:
	}
}

// await waits for the tasks of a shift that has ended.
func (s *shift) await() {
	s.awaited.Do(func() {
		if !s.awaitGroup(&s.work) {
			s.leaveBehind()
		}
	})
}

// carry passes another worker's frames to this one's tasks.
func (e *Engine) carry(_ context.Context, link storm.Link, epoch batch.Epoch, component string) error {
	s, err := e.shiftIn(epoch)
	if err != nil || s.graph == nil {
		return state.ErrOvertaken
	}
	defer context.AfterFunc(s.ctx, link.Close)()
	for {
		frame, err := link.Recv()
		if err != nil {
			return nil // The sender reports it.
		}
		if err := tasks.Protect(func() error { return s.graph.Receive(s.ctx, component, frame) }); err != nil {
			s.fail(err)
			<-s.ctx.Done() // A link that closed would be taken for the cause.
			return nil
		}
	}
}

func (e *Engine) shiftIn(epoch batch.Epoch) (*shift, error) {
	if s := e.shift.Load(); s != nil && s.Head.Epoch == epoch {
		return s, nil
	}
	return nil, state.ErrOvertaken
}

// atCommit has a source's function called once a txid has committed.
func (s *shift) atCommit(txid batch.TxID, call func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.committed = append(s.committed, batch.Pair[batch.TxID, func()]{Key: txid, Value: call})
}

// take acts on a notice. They come one at a time.
func (s *shift) take(n notice) gauge {
	if s.You < s.Layout.active() {
		s.known.advance(n.Commit, n.Moved)
	}
	s.known.acknowledge(n.Acknowledged)
	s.gate.Set(n.Spouts)
	s.cache.Keep(n.Floor)
	s.cache.Publish(n.Commit.TxID)
	s.mu.Lock()
	due := 0
	for due < len(s.committed) && s.committed[due].Key <= n.Commit.TxID {
		due++
	}
	calls := s.committed[:due]
	s.committed = s.committed[due:]
	s.mu.Unlock()
	for _, call := range calls {
		if err := tasks.Protect(func() error { call.Value(); return nil }); err != nil {
			s.fail(err)
		}
	}
	if s.shift.Load() == s {
		s.beacon.move(n.Commit)
	}
	s.cache.Release(n.Folded)
	return s.gauge()
}

func (s *shift) gauge() gauge {
	return gauge{Floor: s.cache.Floor(), Full: s.cache.Full(), Evicting: s.cache.Evicting(), Acknowledged: s.known.events()}
}

// culprit returns the worker without which a failure would not have happened, or 0. The
// leader cannot be done without, so a link to it is the fault of the other end.
func (s *shift) culprit(err error) int {
	if broken, ok := errors.AsType[*tasks.LinkError](err); ok {
		return cmp.Or(broken.Home, s.You)
	}
	if errors.Is(err, operator.ErrUnseen) {
		return s.You
	}
	return 0
}
