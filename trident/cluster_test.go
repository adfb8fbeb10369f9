package trident_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestRandomGraphsAgreeOnAClusterThatChanges(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for seed := range uint64(*graphs / 5) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s := s.withGroups(t, []int{1, 2, 7}[seed%3])
			var outages atomic.Int64
			g := newRandomGraph(seed, func() bool { return outages.Add(1)%300 == 0 && outages.Load() < 1000 })
			name := fmt.Sprint("random", seed)
			options := func() []trident.Option {
				return []trident.Option{trident.WithName(name), trident.WithParallelism(1 + g.IntN(3)), trident.WithCacheSize(1 << (10 + g.IntN(15)))}
			}
			workers := s.gather(t, 2+g.IntN(2), g.topology, name, options)
			resume(t, workers[1])
			must(t, workers[0].Await(t.Context(), 1))
			gone := g.IntN(len(workers))
			if g.IntN(2) == 0 {
				must(t, workers[gone].Close())
			}
			workers[gone].crash()
			workers[gone] = s.join(t, g.topology, options()...)
			asked := workers[g.IntN(len(workers))]
			must(t, asked.CatchUp(t.Context()))
			g.check(t, asked.Handle)
		})
	}
}

// counted returns a function that counts its calls, and passes its record on.
func counted(calls *atomic.Int64) func(string) string {
	return func(line string) string {
		calls.Add(1)
		return line
	}
}

func TestRecordsCrossOnlyAtARepartitioning(t *testing.T) {
	t.Parallel()
	const lines = 30_000
	// Files are known by their first bytes, which do cross.
	path := filepath.Join(t.TempDir(), "words.txt")
	must(t, os.WriteFile(path, []byte(strings.Repeat("-", 300)+"\n"+strings.Repeat("narwhal beluga narwhal orca\n", lines)), 0o600))
	for name, c := range map[string]struct {
		build       func(trident.Stream[string])
		least, most int // How often a word that the input has 60,000 times may cross.
	}{
		"none": {func(s trident.Stream[string]) {
			collect(trident.Map(s.Filter(func(line string) bool { return line[0] == '-' }), strings.ToUpper), "out")
		}, 0, 0},
		"count":   {func(s trident.Stream[string]) { countBySelf(trident.FlatMap(s, strings.FieldsSeq), "counts") }, 1, 100},
		"shuffle": {func(s trident.Stream[string]) { s.Shuffle().Peek(func(string) {}) }, lines, 2 * lines},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			must(t, journal.Pause(t.Context(), s.store.Ledger("test"), 1, true))
			var calls [3]atomic.Int64
			var last worker
			for i := range calls {
				topology := trident.New("test")
				c.build(trident.Map(trident.From(topology, "in", file.Lines(path)), counted(&calls[i])))
				last = s.join(t, topology)
			}
			awaitRoles(t, last.Handle, query.Leader, query.Follower, query.Follower)
			resume(t, last)
			must(t, last.CatchUp(t.Context()))
			for i := range calls {
				if n := calls[i].Load(); n < lines/6 {
					t.Errorf("worker %d saw only %d of %d lines", i, n, lines)
				}
			}
			if n := s.sent("narwhal"); n < c.least || n > c.most {
				t.Errorf("a word crossed %d times, want %d to %d", n, c.least, c.most)
			}
		})
	}
}

func TestAnyWorkerReadsEveryTableAtOneTxid(t *testing.T) {
	t.Parallel()
	const accounts = 60
	topology, feed, transfers := fed[[2]int]()
	postings := trident.Each(transfers, func(_ context.Context, transfer [2]int, emit func(record)) error {
		emit(pair(transfer[0], -7))
		emit(pair(transfer[1], 7))
		return nil
	})
	balances := trident.PersistentAggregate(postings, "balances", ops.Sum[int]())
	total := trident.NewQuery(topology, "total", func(args trident.Stream[[]int]) trident.Stream[int] {
		asked := trident.GroupBy(trident.FlatMap(args, slices.Values), ops.Self)
		return trident.Aggregate(trident.FoundValues(trident.StateQuery(asked, balances)), ops.Sum[int]())
	})
	r, want := rand.New(rand.NewPCG(1, 1)), map[int]int{}
	for range 1500 {
		from, to := 1+r.IntN(accounts), 1+r.IntN(accounts)
		feed.Add([2]int{from, to})
		want[from] -= 7
		want[to] += 7
	}
	s, caches := newSite(t), []int{1, 1 << 20, 1}
	workers := s.gather(t, 3, topology, "test", func() []trident.Option {
		defer func() { caches = caches[1:] }()
		return []trident.Option{trident.WithBatchSize(10), trident.WithCacheSize(caches[0])}
	})

	sum := func(values map[int]int) (sum int) {
		for _, v := range values {
			sum += v
		}
		return sum
	}
	reads := []func(h *trident.Handle) (batch.TxID, int, error){
		func(h *trident.Handle) (batch.TxID, int, error) {
			reply, err := total.CallOne(t.Context(), h, upTo(accounts))
			return reply.TxID, reply.Result, err
		},
		func(h *trident.Handle) (batch.TxID, int, error) {
			reply, err := balances.MultiGet(t.Context(), h, upTo(accounts))
			return reply.TxID, sum(reply.Result), err
		},
		func(h *trident.Handle) (_ batch.TxID, n int, _ error) {
			page, err := balances.Page(t.Context(), h, query.Range[int]{})
			for _, row := range page.Rows {
				n += row.Value
			}
			return page.TxID, n, err
		},
		func(h *trident.Handle) (_ batch.TxID, n int, _ error) {
			txid, err := balances.Scan(t.Context(), h, func(_, value int) error { n += value; return nil })
			return txid, n, err
		},
	}
	var readers sync.WaitGroup
	subscribed := make(chan struct{})
	readers.Go(func() {
		mirror := map[int]int{}
		for changes, err := range balances.Watch(t.Context(), workers[2].Handle) {
			if changes.TxID == 0 && err == nil {
				close(subscribed)
			}
			for _, row := range changes.Rows {
				mirror[row.Key] = row.Value
			}
			if err != nil || sum(mirror) != 0 {
				t.Errorf("at txid %d the changes add up to %d: %v", changes.TxID, sum(mirror), err)
			}
			if changes.TxID == 150 {
				break
			}
		}
		equal(t, mirror, want)
	})
	<-subscribed
	for _, w := range workers {
		readers.Go(func() {
			for last, i := batch.TxID(0), 0; last < 150; i++ {
				txid, n, err := reads[i%len(reads)](w.Handle)
				if err != nil || n != 0 || txid < last {
					t.Errorf("read %d gave %d at txid %d, after txid %d: %v", i%len(reads), n, txid, last, err)
					return
				}
				last = txid
			}
		})
	}
	resume(t, workers[1])
	must(t, workers[0].Await(t.Context(), 50))
	s.join(t, topology, trident.WithBatchSize(10))
	readers.Wait()

	succeeds[query.Status](t)(workers[1].Stop(t.Context()))
	for _, w := range workers {
		must(t, w.Wait())
		equal(t, rows(t, w.Handle, balances), want)
		equal(t, succeeds[query.Reply[map[int]int]](t)(balances.MultiGet(t.Context(), w.Handle, upTo(accounts))).Result, want)
	}
}

// reading counts the keys that are read from a store.
type reading struct {
	state.Store
	keys *atomic.Int64
}

func (s reading) Ledger(name string) state.Ledger { return readingLedger{s.Store.Ledger(name), s.keys} }

type readingLedger struct {
	state.Ledger
	keys *atomic.Int64
}

func (l readingLedger) Get(ctx context.Context, table state.TableID, keys [][]byte) ([][]byte, state.Cursor, error) {
	l.keys.Add(int64(len(keys)))
	return l.Ledger.Get(ctx, table, keys)
}

func TestAJoinMovesOnlyTheNewWorkersShards(t *testing.T) {
	t.Parallel()
	const keys = 4000
	topology, feed, in := fed(upTo(keys)...)
	counts := countBySelf(in, "counts")
	s := newSite(t)
	var fetched [3]atomic.Int64
	join := func(i int) worker { return s.joinAs(t, "1", topology, reading{s.store, &fetched[i]}) }
	must(t, journal.Pause(t.Context(), s.store.Ledger("test"), 1, true))
	first := join(0)
	resume(t, join(1))
	must(t, first.CatchUp(t.Context()))
	s.redis.Await(t, strconv.Itoa(keys), "HLEN", "tine:{test}:table:counts")
	eventually(t, "all is folded", func() bool {
		head, err := s.store.Ledger("test").Head(t.Context())
		return err == nil && head.Fold.Done == head.Commit.TxID
	})

	third := join(2)
	for _, w := range awaitRoles(t, third.Handle, query.Leader, query.Follower, query.Follower).Workers {
		equal(t, w.Shards == 85 || w.Shards == 86, true)
	}
	feed.Add(upTo(keys)...)
	must(t, third.CatchUp(t.Context()))
	if a, b, c := fetched[0].Load(), fetched[1].Load(), fetched[2].Load(); a+b > 0 || c < keys/4 || c > keys/2 {
		t.Errorf("the workers read %d, %d and %d of %d keys from the store: want only the newcomer's third", a, b, c, keys)
	}
	for key, n := range rows(t, third.Handle, counts) {
		if n != 2 {
			t.Fatalf("key %d has %d", key, n)
		}
	}
}

func TestLeaderThatWasPausedBeforeAWriteChangesNothing(t *testing.T) {
	t.Parallel()
	for _, op := range []string{"commit", "fold", "trim", "sink"} {
		t.Run(op, func(t *testing.T) {
			t.Parallel()
			var paused atomic.Bool
			stuck, thaw, refusal := make(chan struct{}), make(chan struct{}), make(chan error, 1)
			hook := func(at string, write func() error) error {
				if at != op || paused.Swap(true) {
					return write()
				}
				close(stuck)
				<-thaw
				err := write()
				refusal <- err
				return err
			}
			topology, feed, in := fed(upTo(100)...)
			sum, sink := total(in.Shuffle()), tridenttest.NewSink[int]()
			in.To("out", hookedSink[int]{sink, func(_ batch.Output[int], write func() error) error { return hook("sink", write) }})

			s := newSite(t)
			must(t, journal.Pause(t.Context(), s.store.Ledger("test"), 1, true))
			a, b := s.joinAs(t, "1", topology, hooked{s.store, hook}), s.join(t, topology)
			id := awaitRoles(t, b.Handle, query.Leader, query.Follower).Workers[0].ID
			resume(t, a)
			<-stuck
			s.etcd.Delete(t, "/tine/test/workers/"+id) // As when its lease runs out.
			eventually(t, "the other leads", func() bool {
				status, err := b.Status(t.Context())
				return err == nil && status.Workers[0].ID != id && status.State == query.Running
			})
			feed.Add(101)
			must(t, b.CatchUp(t.Context()))

			close(thaw)
			if err := <-refusal; err == nil || op != "sink" && !errors.Is(err, batch.ErrFenced) {
				t.Errorf("the stale %s gave %v", op, err)
			}
			awaitRoles(t, a.Handle, query.Leader, query.Follower)
			must(t, a.CatchUp(t.Context()))
			equal(t, rows(t, a.Handle, sum), map[trident.All]int{{}: 101 * 102 / 2})
			equal(t, sink.Records(), upTo(101))
		})
	}
}

// parts is a source that divides. Partition p has the numbers from 100p+1 to 100p+50.
type parts struct {
	greedy bool
	read   *atomic.Int64
}

func (parts) Sharing() batch.Sharing[int] { return batch.Sharing[int]{Divides: true} }

func (p parts) Open(_ context.Context, from batch.Resume) (batch.Reader[int], error) {
	return partsReader{p, from}, nil
}

type partsReader struct {
	parts
	batch.Resume
}

func (r partsReader) Read(_ context.Context, _ batch.Limit, emit func(batch.Block[int]) error) (batch.Cut, error) {
	cut := batch.Cut{Positions: map[string][]byte{}}
	for p := range 6 {
		name := strconv.Itoa(p)
		if next := len(r.Positions[name]) + 1; next <= 50 && (r.Owns(p) || r.greedy) {
			r.Positions[name] = make([]byte, next)
			cut.Positions[name], cut.More = r.Positions[name], true
			cut.Committed = func() { r.read.Add(1) }
			decode := func(into []int) ([]int, error) { return append(into, 100*p+next), nil }
			return cut, emit(batch.Block[int]{Partition: name, First: int64(next), Len: 1, Decode: decode})
		}
	}
	return cut, nil
}

func (partsReader) Close() error { return nil }

func TestPartitionsAreDividedAmongTheWorkers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	must(t, journal.Pause(t.Context(), s.store.Ledger("test"), 1, true))
	var read [3]atomic.Int64
	var workers []worker
	var lists trident.Table[int, []int]
	for i := range read {
		topology := trident.New("test")
		byPartition := trident.GroupBy(trident.From(topology, "in", parts{read: &read[i]}), func(n int) int { return n / 100 })
		lists = trident.PersistentAggregate(byPartition, "lists", ops.Reducer(func(list []int, n int) []int { return append(list, n%100) }))
		workers = append(workers, s.join(t, topology))
	}
	awaitRoles(t, workers[0].Handle, query.Leader, query.Follower, query.Follower)
	resume(t, workers[0])
	must(t, workers[0].Await(t.Context(), 20))
	must(t, workers[1].Close())
	must(t, workers[2].CatchUp(t.Context()))
	got := rows(t, workers[2].Handle, lists)
	for p := range 6 {
		equal(t, got[p], upTo(50))
	}
	if a, b, c := read[0].Load(), read[1].Load(), read[2].Load(); a+b+c != 300 || min(a, b, c) < 15 {
		t.Errorf("the workers were told of %d, %d and %d commits", a, b, c)
	}
}

func TestSourceThatIgnoresItsShareStopsEveryWorker(t *testing.T) {
	t.Parallel()
	topology := trident.New("test")
	total(trident.From(topology, "in", parts{greedy: true}))
	workers := newSite(t).gather(t, 2, topology, "test", defaults)
	_, _ = workers[0].Resume(t.Context())
	for _, w := range workers {
		failsWith(t, w.Wait(), batch.ErrInvalid, "two workers read its partition", "Resume.Owns")
		equal(t, w.Health().TxID, 0)
	}
}

func TestKeysAndValuesOfEveryKindCross(t *testing.T) {
	t.Parallel()
	type key struct {
		Addr netip.Addr
		Name string
	}
	type value struct {
		Text string
		Tags map[string][]byte
	}
	var want []trident.Pair[key, value]
	for i := range 300 {
		text := strings.Repeat("\xff", i*i*10)
		want = append(want, pair(key{netip.AddrFrom4([4]byte{10, 0, 0, byte(i)}), text[:i]}, value{text, map[string][]byte{"": {byte(i)}}}))
	}
	topology, _, in := fed(want...)
	passed, _ := trident.EachWithState(in, "none", func(_ context.Context, _ trident.State[key, bool], v value, emit func(value)) error {
		emit(v)
		return nil
	})
	sink := collect(passed, "out")
	workers := newSite(t).gather(t, 2, topology, "test", defaults)
	resume(t, workers[0])
	must(t, workers[1].CatchUp(t.Context()))
	if got := sink.Records(); !reflect.DeepEqual(got, want) {
		t.Errorf("the sink has %d records, which are not the %d that were sent", len(got), len(want))
	}
}

func TestFailureOnAFollowerStopsEveryWorker(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	must(t, journal.Pause(t.Context(), s.store.Ledger("test"), 1, true))
	var workers []worker
	for i := range 2 {
		topology, _, in := fed(upTo(100)...)
		total(trident.Map(in.Shuffle(), func(n int) int { return n / (1 - i) }).Named("divide"))
		workers = append(workers, s.join(t, topology))
	}
	_, _ = workers[1].Resume(t.Context())
	for _, w := range workers {
		failsWith(t, w.Wait(), nil, "gave up after 4 attempts", "on worker", "step divide", "divide by zero")
	}
}

func TestStandbyAnswersQueriesAndTakesOverLast(t *testing.T) {
	t.Parallel()
	s, feed := newSite(t), tridenttest.NewFeed(upTo(10)...)
	old := trident.New("test")
	total(trident.From(old, "in", feed))
	next := trident.New("test")
	doubled := trident.Map(trident.From(next, "in", feed), func(n int) int { return 2 * n })
	sum, added := total(doubled), countBySelf(doubled, "added")

	a, b := s.join(t, old), s.join(t, old)
	must(t, a.CatchUp(t.Context()))
	standby := s.joinAs(t, "2", next, s.store)
	get := func() int {
		return succeeds[query.Reply[map[trident.All]int]](t)(sum.MultiGet(t.Context(), standby.Handle, []trident.All{{}})).Result[trident.All{}]
	}
	equal(t, get(), 55)
	equal(t, len(succeeds[query.Page[int, int64]](t)(added.Page(t.Context(), standby.Handle, query.Range[int]{})).Rows), 0)
	equal(t, standby.Ready(), true)

	// An old worker that comes after the standby still goes before it.
	c := s.join(t, old)
	must(t, errors.Join(a.Close(), b.Close()))
	equal(t, a.Health().Left, true)
	awaitRoles(t, standby.Handle, query.Leader, query.Standby)
	feed.Add(100)
	must(t, standby.CatchUp(t.Context()))
	equal(t, get(), 155)

	must(t, c.Close())
	awaitRoles(t, standby.Handle, query.Leader)
	feed.Add(1000)
	must(t, standby.CatchUp(t.Context()))
	equal(t, get(), 2155)

	_, err := trident.Start(t.Context(), old, s.store, s.member(t, "1"))
	failsWith(t, err, batch.ErrMismatch, `holds table "added"`)
}

func TestClusterRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	type private struct{ n int }
	topology, _, in := fed(1)
	hidden := trident.Map(in, func(n int) private { return private{n} })
	trident.PersistentAggregate(trident.GroupAll(hidden), "combined", ops.Count[private]())
	_, err := trident.Start(t.Context(), topology, newStore(t), s.member(t, "1"))
	failsWith(t, err, batch.ErrInvalid, "state.db is a file", "redis://")

	hidden.Shuffle().Peek(func(private) {})
	_, err = trident.Start(t.Context(), topology, s.store, s.member(t, "1"))
	failsWith(t, err, batch.ErrInvalid, "cluster_test.go:", "cross between workers", "field n")
}
