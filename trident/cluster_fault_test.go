package trident_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/rpc/clusterpb"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// Every batch adds the same to every key, so at any one txid all keys are equal.
func even() (*trident.Topology, *tridenttest.Feed[int], trident.Table[int, int]) {
	topology, feed, in := fed[int]()
	return topology, feed, trident.PersistentAggregate(trident.Each(in, func(_ context.Context, n int, emit func(record)) error {
		for _, k := range upTo(60) {
			emit(pair(k, n))
		}
		return nil
	}), "even", ops.Sum[int]())
}

func histogram(m map[int]int) map[int]int {
	h := map[int]int{}
	for _, k := range upTo(60) {
		h[m[k]]++
	}
	return h
}

func TestFollowerThatMissedARecoveryMixesNoTxids(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	topology, feed, table := even()
	a := s.node(t, "1", 5*time.Second, topology, s.store)
	feed.Add(1)
	must(t, a.CatchUp(t.Context()))
	folded(t, s)
	s.redis.Do(t, "SAVE")
	var down atomic.Bool
	b := s.node(t, "1", 5*time.Second, topology, headless{s.store, &down})
	awaitRoles(t, a.Handle, query.Leader, query.Follower)
	succeeds[query.Status](t)(a.Rebalance(t.Context(), 0)) // Any second recovery.
	feed.Add(10)
	must(t, a.CatchUp(t.Context()))
	folded(t, s)
	down.Store(true) // B is slower than A to find Redis again.
	s.redis.Kill()
	feed.Add(100)
	must(t, s.redis.Restart())
	eventually(t, "A has replayed", func() bool {
		r, err := table.MultiGet(t.Context(), a.Handle, upTo(60))
		return err == nil && r.Result[1] == 111 && r.Result[2] == 111
	})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	r, err := table.MultiGet(ctx, b.Handle, upTo(60))
	if h := histogram(r.Result); err == nil && len(h) != 1 {
		t.Errorf("B answers at txid %d with value:keys %v", r.TxID, h)
	}
}

func TestLeftOutWorkerMixesNoHistories(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	topology, feed, in := fed[[2]int]() // Adds [1] to the keys that are multiples of [0].
	table := trident.PersistentAggregate(trident.Each(in, func(_ context.Context, r [2]int, emit func(record)) error {
		for k := r[0]; k <= 60; k += r[0] {
			emit(pair(k, r[1]))
		}
		return nil
	}), "even", ops.Sum[int]())
	a := s.node(t, "1", 5*time.Second, topology, s.store)
	feed.Add([2]int{1, 1})
	must(t, a.CatchUp(t.Context()))
	folded(t, s)
	b := s.node(t, "1", 5*time.Second, topology, s.store)
	awaitRoles(t, a.Handle, query.Leader, query.Follower)
	s.redis.Do(t, "SAVE")
	feed.Add([2]int{2, 10}) // Txid 2: odd keys 1, even keys 11.
	must(t, a.CatchUp(t.Context()))
	folded(t, s)
	b.deaf.Store(true)
	s.redis.Kill()
	feed.Add([2]int{1, 100}) // The new txid 2: odd keys 101, even keys 111.
	must(t, s.redis.Restart())
	eventually(t, "A has replayed", func() bool {
		r, err := table.MultiGet(t.Context(), a.Handle, upTo(60))
		return err == nil && r.Result[1] == 101
	})
	folded(t, s)
	var own []int
	for _, k := range upTo(60) {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
		if _, err := table.MultiGet(ctx, b.Handle, []int{k}); err == nil {
			own = append(own, k)
		}
		cancel()
	}
	r, err := table.MultiGet(t.Context(), b.Handle, own)
	seen := map[bool]bool{}
	for _, v := range r.Result {
		seen[v > 100] = true
	}
	if err == nil && len(seen) > 1 {
		t.Errorf("B answers at txid %d from two histories: %v", r.TxID, r.Result)
	}
}

func TestReplacedLeaderOutlivesItsSinksRefusal(t *testing.T) {
	t.Parallel()
	var paused atomic.Bool
	stuck, thaw := make(chan struct{}), make(chan struct{})
	topology, feed, in := fed(upTo(100)...)
	sink := tridenttest.NewSink[int]()
	in.To("out", hookedSink[int]{sink, func(_ batch.Output[int], write func() error) error {
		if !paused.Swap(true) {
			close(stuck)
			<-thaw
		}
		return write()
	}})
	s := newSite(t)
	must(t, journal.Pause(t.Context(), s.store.Ledger("test"), 1, true))
	a, b := s.node(t, "1", 2*time.Second, topology, s.store), s.node(t, "1", 2*time.Second, topology, s.store)
	awaitRoles(t, b.Handle, query.Leader, query.Follower)
	succeeds[query.Status](t)(a.Resume(t.Context()))
	<-stuck
	folded(t, s)
	a.toEtcd.set(true)
	a.deaf.Store(true)
	eventually(t, "B has delivered", func() bool { return len(sink.Records()) == 100 })
	feed.Add(101)
	must(t, b.CatchUp(t.Context()))
	eventually(t, "B has delivered more", func() bool { return len(sink.Records()) == 101 })
	close(thaw)
	rejoins(t, a, b)
}

// rejoins heals a worker that was cut off, and waits until it follows the leader.
func rejoins(t *testing.T, n, leader *node) {
	t.Helper()
	n.toEtcd.set(false)
	n.deaf.Store(false)
	eventually(t, "it follows", func() bool {
		if n.Health().Stopped {
			t.Fatalf("it exited: %v", n.Wait())
		}
		status, _ := leader.Status(t.Context())
		return len(status.Workers) == 2 && status.Workers[0].Address == leader.addr && status.Workers[1].Role == query.Follower
	})
}

// trimmed is a source that loses what the newest leader has committed, like a Redis Stream that is trimmed behind its reader.
type trimmed struct {
	batch.Source[int]
	read func() error
}

func (s trimmed) Open(ctx context.Context, from batch.Resume) (batch.Reader[int], error) {
	r, err := s.Source.Open(ctx, from)
	return trimmedReader{r, s.read}, err
}

type trimmedReader struct {
	batch.Reader[int]
	read func() error
}

func (r trimmedReader) Read(ctx context.Context, limit batch.Limit, emit func(batch.Block[int]) error) (batch.Cut, error) {
	if err := r.read(); err != nil {
		return batch.Cut{}, err
	}
	return r.Reader.Read(ctx, limit, emit)
}

func TestReplacedLeaderOutlivesItsTrimmedSource(t *testing.T) {
	t.Parallel()
	s, feed := newSite(t), tridenttest.NewFeed[int]()
	var stale atomic.Bool
	thaw := make(chan struct{})
	one, two := trident.New("test"), trident.New("test")
	total(trident.From(one, "in", trimmed{feed, func() error {
		if !stale.Load() {
			return nil
		}
		<-thaw
		return batch.Errorf(batch.ErrLostInput, "3 entries were trimmed before they were read")
	}}))
	total(trident.From(two, "in", feed))
	a := s.node(t, "1", 2*time.Second, one, s.store)
	must(t, a.CatchUp(t.Context()))
	stale.Store(true)
	feed.Add(1, 2, 3)
	go func() { _ = a.CatchUp(t.Context()) }()
	a.toEtcd.set(true)
	a.deaf.Store(true)
	eventually(t, "its lease has run out", func() bool { return len(s.members(t)) == 0 })
	b := s.node(t, "1", 2*time.Second, two, s.store)
	must(t, b.Await(t.Context(), 1))
	stale.Store(false)
	close(thaw)
	rejoins(t, a, b)
}

func TestStandbyLeavesALivingLeaderAlone(t *testing.T) {
	t.Parallel()
	s, feed := newSite(t), tridenttest.NewFeed(upTo(10)...)
	old, next := trident.New("test"), trident.New("test")
	total(trident.From(old, "in", feed))
	in := trident.From(next, "in", feed)
	total(in)
	countBySelf(in, "added")
	const patience = 2 * time.Second
	a, b := s.node(t, "1", patience, old, s.store), s.node(t, "1", patience, old, s.store)
	must(t, a.CatchUp(t.Context()))
	standby := s.node(t, "2", patience, next, s.store)
	awaitRoles(t, a.Handle, query.Leader, query.Follower, query.Standby)
	for _, n := range []*node{a, b, standby} {
		n.toEtcd.set(true)
	}
	eventually(t, "all leases have run out", func() bool { return len(s.members(t)) == 0 })
	standby.toEtcd.set(false)
	eventually(t, "the standby is listed", func() bool { return len(s.members(t)) == 1 && standby.Health().Trouble == nil })
	time.Sleep(300 * time.Millisecond) // Nothing shows that it has chosen not to lead.
	a.toEtcd.set(false)
	b.toEtcd.set(false)
	eventually(t, "the old build has two workers again", func() bool {
		status, _ := standby.Status(t.Context())
		return len(status.Workers) == 3 && slices.ContainsFunc(status.Workers, func(w query.WorkerStatus) bool { return w.Role == query.Standby && w.Address == standby.addr })
	})
	equal(t, a.Health().Stopped || b.Health().Stopped, false)
}

func TestWorkersThatAllLeaveAtOnceDeliverAndFold(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for round := range 3 {
		name := fmt.Sprint("t", round)
		topology, feed, in := fed[int]()
		sum, sink := total(in), tridenttest.NewSink[int]()
		in.To("out", hookedSink[int]{sink, func(_ batch.Output[int], write func() error) error {
			time.Sleep(20 * time.Millisecond)
			return write()
		}})
		workers := s.gather(t, 3, topology, name, func() []trident.Option { return []trident.Option{trident.WithBatchSize(1)} })
		feed.Add(upTo(30)...)
		resume(t, workers[0])
		must(t, workers[0].Await(t.Context(), 30))
		var all sync.WaitGroup
		for _, w := range workers {
			all.Go(func() { must(t, w.Close()) })
		}
		all.Wait()
		head, _ := s.store.Ledger(name).Head(t.Context())
		if n := len(sink.Records()); n != 30 || head.Fold.Done != head.Commit.TxID {
			t.Errorf("round %d: all exited 0; sum %v, the sink has %d of 30, folded %d of %d, left: %t %t %t", round, rows(t, workers[0].Handle, sum), n, head.Fold.Done, head.Commit.TxID, workers[0].Health().Left, workers[1].Health().Left, workers[2].Health().Left)
		}
	}
}

func TestWorkerThatCannotDialIsTheOneLeftOut(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	topology, feed, in := fed[int]()
	countBySelf(in.Shuffle().Peek(func(int) {}), "counts")
	var nodes []*node
	for range 4 {
		nodes = append(nodes, s.node(t, "1", 5*time.Second, topology, s.store, trident.WithParallelism(1)))
	}
	awaitRoles(t, nodes[0].Handle, query.Leader, query.Follower, query.Follower, query.Follower)
	nodes[1].onDial.Store(new(func(_ context.Context, address string) error {
		if address == nodes[0].addr {
			return nil
		}
		return errors.New("no route to host")
	}))
	eventually(t, "the others share the work", func() bool {
		feed.Add(upTo(100)...)
		must(t, nodes[0].CatchUp(t.Context()))
		status, _ := nodes[0].Status(t.Context())
		return slices.EqualFunc(status.Workers, []query.Role{query.Leader, query.LeftOut, query.Follower, query.Follower}, func(w query.WorkerStatus, r query.Role) bool { return w.Role == r })
	})
}

func TestSetupWithNoEpochEndsNoWorker(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	topology, _, in := fed(1)
	total(in)
	a, b := s.node(t, "1", 2*time.Second, topology, s.store), s.node(t, "1", 2*time.Second, topology, s.store)
	call, err := s.client(t, a, b).Join(t.Context())
	must(t, err)
	must(t, call.Send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Epoch{Epoch: &clusterpb.Epoch{}}}))
	setup := &clusterpb.Setup{Head: &clusterpb.Encoded{Cbor: cluster.Encode(state.Head{Catalog: []byte("junk")})}}
	_ = call.Send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Setup{Setup: setup}}) // The call may have been refused by now.
	if _, err := call.Recv(); !errors.Is(err, state.ErrDiverged) {
		t.Errorf("the setup was answered with %v", err)
	}
	succeeds[query.Status](t)(a.Rebalance(t.Context(), 0))
	awaitRoles(t, b.Handle, query.Leader, query.Follower)
}

func TestLateFramesFromBeforeTheStoreWentBackCountNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	topology, feed, in := fed[int]()
	counts := countBySelf(in.Shuffle().Peek(func(int) {}), "counts")
	one := trident.WithParallelism(1)
	a := s.node(t, "1", 5*time.Second, topology, s.store, one)
	add := func(records ...int) {
		feed.Add(records...)
		must(t, a.CatchUp(t.Context()))
	}
	add(-1)
	folded(t, s)
	s.redis.Do(t, "SAVE")
	add(-2)
	add(-3)
	add(-4)
	var down atomic.Bool
	b := s.node(t, "1", 5*time.Second, topology, headless{s.store, &down}, one)
	awaitRoles(t, a.Handle, query.Leader, query.Follower)
	succeeds[query.Status](t)(a.Rebalance(t.Context(), 0))
	held := make(chan *clusterpb.Frame, 2)
	b.delay.Store(&held)
	feed.Add(upTo(100)...)
	go func() { _ = a.CatchUp(t.Context()) }()
	eventually(t, "B has sent its partial counts of txid 5", func() bool { return len(held) == 2 })
	down.Store(true)
	s.redis.Kill()
	must(t, s.redis.Restart())
	eventually(t, "A has replayed", func() bool {
		head, err := s.store.Ledger("test").Head(t.Context())
		return err == nil && head.Commit.TxID == 2
	})
	link, err := s.client(t, b, a).Send(t.Context())
	must(t, err)
	_ = errors.Join(link.Send(<-held), link.Send(<-held), link.CloseSend()) // It may be refused at the first.
	_, _ = link.Recv()                                                      // That waits until the frames are dealt with.
	for n := range 5 {
		add(-5 - n)
	}
	twice := 0
	for _, n := range rows(t, a.Handle, counts) {
		if n != 1 {
			twice++
		}
	}
	if twice > 0 {
		t.Errorf("%d records were counted twice", twice)
	}
}

func TestStopThatLosesAFollowerStillDelivers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	topology, feed, in := fed[int]()
	sink := tridenttest.NewSink[int]()
	in.To("out", hookedSink[int]{sink, func(_ batch.Output[int], write func() error) error {
		time.Sleep(50 * time.Millisecond)
		return write()
	}})
	feed.Add(upTo(30)...)
	workers := s.gather(t, 2, topology, "test", func() []trident.Option { return []trident.Option{trident.WithBatchSize(1)} })
	resume(t, workers[0])
	must(t, workers[0].Await(t.Context(), 30))
	time.AfterFunc(100*time.Millisecond, workers[1].crash)
	status, err := workers[0].Stop(t.Context())
	head, _ := s.store.Ledger("test").Head(t.Context())
	if n := len(sink.Records()); err == nil && n != 30 {
		t.Errorf("stop says %s, exit %v; the sink has %d of 30, folded %d of %d", status.State, workers[0].Wait(), n, head.Fold.Done, head.Commit.TxID)
	}
}
