//go:build unix

package redis_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// job is a count of words, with what its table should hold.
type job struct {
	*testing.T
	*trident.Handle
	topology *trident.Topology
	feed     *tridenttest.Feed[string]
	words    trident.Stream[string]
	counts   trident.Table[string, int64]
	want     map[string]int64
}

func newJob(t *testing.T) *job {
	t.Parallel()
	j := &job{T: t, topology: trident.New("test"), feed: tridenttest.NewFeed[string](), want: map[string]int64{}}
	j.words = trident.From(j.topology, "words", j.feed)
	j.counts = trident.PersistentAggregate(trident.GroupBy(j.words, ops.Self), "counts", ops.Count[string]())
	return j
}

func (j *job) start(url string, options ...trident.Option) {
	j.Helper()
	store := open(j.T, url)
	ctx, cancel := context.WithTimeout(j.Context(), 3*time.Minute)
	h, err := trident.Start(ctx, j.topology, store, append(options, trident.WithLogger(slog.New(slog.NewTextHandler(j.Output(), nil))))...)
	j.Cleanup(func() {
		cancel()
		if h != nil {
			_ = h.Wait()
		}
	})
	must(j.T, err)
	j.Handle = h
}

// add feeds words, and has the topology begin to read them.
func (j *job) add(n int) {
	for i := range n {
		word := fmt.Sprint("w", i%500)
		j.feed.Add(word)
		j.want[word]++
	}
	if h := j.Handle; h != nil {
		go func() { _ = h.CatchUp(j.Context()) }()
	}
}

func (j *job) isExact() {
	j.Helper()
	must(j.T, j.CatchUp(j.Context()))
	got := map[string]int64{}
	_, err := j.counts.Scan(j.Context(), j.Handle, func(word string, n int64) error {
		got[word] = n
		return nil
	})
	must(j.T, err)
	if !maps.Equal(got, j.want) {
		j.Fatalf("w0 has %d and should have %d; there are %d words and should be %d", got["w0"], j.want["w0"], len(got), len(j.want))
	}
}

func (j *job) awaitTrouble(phrase string) {
	j.Helper()
	for ; !strings.Contains(fmt.Sprint(j.Health().Trouble), phrase); time.Sleep(time.Millisecond) {
		if j.Health().Stopped {
			j.Fatalf("it stopped with %v, and never said %q", j.Wait(), phrase)
		}
	}
}

func (j *job) shows(server *redistest.Server) {
	j.Helper()
	server.Await(j, fmt.Sprint(j.want["w0"]), "HGET", "tine:{test}:table:counts", "w0")
}

func TestAnyClientCanReadATable(t *testing.T) {
	j, server := newJob(t), redistest.Start(t)
	j.start(server.LossyURL())
	j.add(6500)
	server.Await(t, "13", "HGET", "tine:{test}:table:counts", "w7")

	must(t, j.Close())
	keys, err := server.Client.Keys(t.Context(), "*").Result()
	must(t, err)
	want := []string{
		"tine:topologies", "tine:{test}:blocks:table:counts", "tine:{test}:head",
		"tine:{test}:keys:source:$history", "tine:{test}:keys:source:words",
		"tine:{test}:source:$history", "tine:{test}:source:words", "tine:{test}:table:counts",
	}
	slices.Sort(keys)
	if !slices.Equal(keys, want) {
		t.Errorf("the keys are %q, want %q", keys, want)
	}
}

func TestServerThatComesBackOlderOrEmptyIsReplayed(t *testing.T) {
	for _, snapshot := range []bool{true, false} {
		for _, idle := range []bool{true, false} {
			t.Run(fmt.Sprintf("snapshot=%t,idle=%t", snapshot, idle), func(t *testing.T) {
				j, server := newJob(t), redistest.Start(t)
				j.start(server.LossyURL(), trident.WithBatchSize(100), trident.WithCacheSize(1))
				j.add(1000)
				j.isExact()
				if snapshot {
					server.Do(t, "SAVE")
				}
				j.add(10_000)
				if idle {
					j.isExact()
				} else {
					must(t, j.Await(t.Context(), 20))
				}
				server.Kill()
				must(t, server.Restart())
				j.shows(server)
				j.isExact()
			})
		}
	}
}

func TestSinkThatIsAheadOfAnOlderServerStopsTheTopology(t *testing.T) {
	j, server, out := newJob(t), redistest.Start(t), tridenttest.NewSink[string]()
	j.words.To("out", out)
	j.start(server.LossyURL())
	j.add(10)
	j.isExact()
	server.Kill()
	must(t, server.Restart())
	failsWith(t, j.Wait(), batch.ErrMismatch, "run `tine sink resume --sink out --mark ")
	if n := len(out.Records()); n != 10 {
		t.Errorf("the sink has %d records", n)
	}
}

func TestTopologyWaitsForAServerAndSaysWhy(t *testing.T) {
	type outage struct {
		begin, end func(*testing.T, *redistest.Server)
	}
	config := func(name, value string) func(*testing.T, *redistest.Server) {
		return func(t *testing.T, s *redistest.Server) { s.Do(t, "CONFIG", "SET", name, value) }
	}
	signal := func(signal syscall.Signal) func(*testing.T, *redistest.Server) {
		return func(t *testing.T, s *redistest.Server) { must(t, s.Signal(signal)) }
	}
	for why, o := range map[string]outage{
		"refuses connections": {
			func(_ *testing.T, s *redistest.Server) { s.Kill() },
			func(t *testing.T, s *redistest.Server) { must(t, s.Restart()) },
		},
		"timeout":       {signal(syscall.SIGSTOP), signal(syscall.SIGCONT)},
		"out of memory": {config("maxmemory", "1"), config("maxmemory", "0")},
		"NOREPLICAS":    {config("min-replicas-to-write", "1"), config("min-replicas-to-write", "0")},
	} {
		t.Run(why, func(t *testing.T) {
			j, server := newJob(t), redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
			j.start(server.URL()+"?read_timeout=1s", trident.WithBatchSize(100))
			j.add(1000)
			j.isExact()
			o.begin(t, server)
			j.add(1000)
			j.awaitTrouble(why)
			o.end(t, server)
			j.isExact()
		})
	}
}

func TestJournalThatFillsTheServerMakesRoomByItself(t *testing.T) {
	j, server := newJob(t), redistest.Start(t, "--maxmemory", "6mb")
	large := ops.Reducer(func(n, word string) string { return strings.Repeat(word[:1]+fmt.Sprint(len(n)%10), 100_000+len(n)%7) })
	trident.PersistentAggregate(trident.GroupAll(j.words), "large", ops.Both(ops.Count[string](), large))
	j.add(100)
	j.start(server.LossyURL(), trident.WithBatchSize(1))
	j.isExact()
}

func TestBatchThatIsLargerThanTheServerShrinks(t *testing.T) {
	j, server, out := newJob(t), redistest.Start(t, "--maxmemory", "6mb"), tridenttest.NewSink[string]()
	trident.Map(j.words, func(word string) string { return strings.Repeat(word, 3000) }).To("out", out)
	j.add(700)
	j.start(server.LossyURL())
	j.isExact()
	if len(out.Records()) != 700 {
		t.Errorf("the sink has %d records", len(out.Records()))
	}
}

func TestCommitWaitsForItsReplicas(t *testing.T) {
	j, primary := newJob(t), redistest.Start(t)
	replica, out := redistest.Replica(t, primary), tridenttest.NewSink[string]()
	j.words.To("out", out)
	j.start(primary.URL() + "?replicas=1")
	must(t, replica.Signal(syscall.SIGSTOP))
	j.add(10)
	j.awaitTrouble("only 0 of 1 replicas")
	if _, ok, _ := j.counts.Get(t.Context(), j.Handle, "w0"); ok || len(out.Records()) > 0 {
		t.Error("a commit that no replica has is visible")
	}
	must(t, replica.Signal(syscall.SIGCONT))
	j.isExact()
}

// cutter is a proxy that drops every nth reply that a write has succeeded, with its connection.
func cutter(t *testing.T, server string, nth int64) (address string, cuts *atomic.Int64) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var writes atomic.Int64
	var relays sync.WaitGroup
	t.Cleanup(func() {
		_ = l.Close()
		relays.Wait()
	})
	cuts = &atomic.Int64{}
	relay := func(down, up net.Conn) {
		defer func() { _ = errors.Join(down.Close(), up.Close()) }()
		for reply := make([]byte, 64<<10); ; {
			n, err := up.Read(reply)
			if string(reply[:n]) == "$4\r\ndone\r\n" && writes.Add(1)%nth == 0 {
				cuts.Add(1)
				return
			}
			if _, unsent := down.Write(reply[:n]); err != nil || unsent != nil {
				return
			}
		}
	}
	relays.Go(func() {
		for down, err := l.Accept(); err == nil; down, err = l.Accept() {
			if up, err := net.Dial("tcp", server); err == nil {
				relays.Go(func() { relay(down, up) })
				relays.Go(func() {
					_, _ = io.Copy(up, down)
					_ = up.Close()
				})
			}
		}
	})
	return l.Addr().String(), cuts
}

func TestWriteWhoseReplyIsLostIsAppliedOnce(t *testing.T) {
	j := newJob(t)
	address, cuts := cutter(t, redistest.Start(t).Addr(), 5)
	j.add(3000)
	j.start("redis://"+address+"?loss=ok", trident.WithBatchSize(100))
	j.isExact()
	if cuts.Load() < 5 {
		t.Errorf("only %d replies were lost", cuts.Load())
	}
}

func TestSecondProcessTakesOverFromTheFirst(t *testing.T) {
	j, server := newJob(t), redistest.Start(t)
	j.add(20_000)
	j.start(server.LossyURL(), trident.WithBatchSize(50))
	first := j.Handle
	must(t, first.Await(t.Context(), 3))
	j.start(server.LossyURL())
	failsWith(t, first.Wait(), batch.ErrFenced, "taken over")
	j.isExact()
}

func TestSentinelFailoverInMidRun(t *testing.T) {
	j, primary := newJob(t), redistest.Start(t)
	replica := redistest.Replica(t, primary)
	sentinel := redistest.Sentinel(t, primary)
	j.start(sentinel.URL()+"?master_name=main&loss=ok", trident.WithBatchSize(20))
	j.add(20_000)
	must(t, j.Await(t.Context(), 50))
	primary.Kill()
	j.shows(replica)
	j.isExact()
}

func TestRunOnAClusterWhoseSlotMoves(t *testing.T) {
	j, nodes := newJob(t), redistest.Cluster(t)
	j.start(nodes[0].LossyURL(), trident.WithBatchSize(20))
	j.add(10_000)
	must(t, j.Await(t.Context(), 50))

	slot := nodes[0].Do(t, "CLUSTER", "KEYSLOT", "{test}")
	at := slices.IndexFunc(nodes, func(n *redistest.Server) bool { return n.Do(t, "CLUSTER", "COUNTKEYSINSLOT", slot) != "0" })
	from, to := nodes[at], nodes[(at+1)%3]
	to.Do(t, "CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do(t, "CLUSTER", "MYID"))
	from.Do(t, "CLUSTER", "SETSLOT", slot, "MIGRATING", to.Do(t, "CLUSTER", "MYID"))
	for from.Do(t, "CLUSTER", "COUNTKEYSINSLOT", slot) != "0" {
		for key := range strings.FieldsSeq(strings.Trim(from.Do(t, "CLUSTER", "GETKEYSINSLOT", slot, 100), "[]")) {
			from.Do(t, "MIGRATE", "127.0.0.1", to.Port, key, 0, 60_000)
		}
	}
	for _, node := range []*redistest.Server{to, from} {
		node.Do(t, "CLUSTER", "SETSLOT", slot, "NODE", to.Do(t, "CLUSTER", "MYID"))
	}
	j.shows(to)
	j.isExact()
}

// The node has all the keys that the topology uses, so it never redirects a call.
func TestClusterFailoverOfTheNodeInTheURL(t *testing.T) {
	j, nodes := newJob(t), redistest.Cluster(t)
	owner := redistest.Owner(t, nodes, "{test}")
	if other := redistest.Owner(t, nodes, "tine:topologies"); other != owner {
		slot, id := owner.Do(t, "CLUSTER", "KEYSLOT", "tine:topologies"), owner.Do(t, "CLUSTER", "MYID")
		owner.Do(t, "CLUSTER", "SETSLOT", slot, "IMPORTING", other.Do(t, "CLUSTER", "MYID"))
		for _, node := range append([]*redistest.Server{owner}, nodes...) {
			node.Do(t, "CLUSTER", "SETSLOT", slot, "NODE", id)
		}
	}
	replica := redistest.ClusterReplica(t, owner, nodes)
	j.start(owner.LossyURL(), trident.WithBatchSize(20))
	j.add(10_000)
	must(t, j.Await(t.Context(), 50))
	owner.Kill()
	replica.Do(t, "CLUSTER", "FAILOVER", "TAKEOVER")
	j.shows(replica)
	j.isExact()
}

func TestTableThatAnotherClientHasDeletedIsNotTakenForEmpty(t *testing.T) {
	for name, harm := range map[string][]any{
		"deleted":  {"DEL", "tine:{test}:table:counts", "tine:{test}:keys:table:counts"},
		"a row":    {"HDEL", "tine:{test}:table:counts", "w1"},
		"its head": {"DEL", "tine:{test}:head"},
		"replaced": {"SET", "tine:{test}:table:counts", "x"},
	} {
		t.Run(name, func(t *testing.T) {
			j, server := newJob(t), redistest.Start(t)
			j.add(10)
			j.start(server.LossyURL(), trident.WithDrain())
			must(t, j.Wait())
			server.Do(t, harm...)
			store := open(t, server.LossyURL())
			_, err := trident.Start(t.Context(), j.topology, store)
			failsWith(t, err, batch.ErrCorrupt, "tine state reset")

			must(t, state.Reset(t.Context(), store, "test"))
			j.start(server.LossyURL())
			j.isExact()
		})
	}
}

func TestReadersNeverMixTwoHistories(t *testing.T) {
	j, server := newJob(t), redistest.Start(t)
	var first atomic.Bool
	pinned, resume := make(chan struct{}), make(chan struct{})
	sum := trident.NewQuery(j.topology, "sum", func(words trident.Stream[string]) trident.Stream[int64] {
		slow := trident.FlatMap(words, strings.FieldsSeq).Peek(func(string) {
			if !first.Swap(true) {
				close(pinned)
				<-resume
			}
		})
		return trident.Aggregate(trident.FoundValues(trident.StateQuery(trident.GroupBy(slow, ops.Self), j.counts)), ops.Sum[int64]())
	})
	j.start(server.LossyURL())
	for range 5 {
		j.add(1)
		j.isExact()
	}
	changes, stop := iter.Pull2(j.counts.Watch(t.Context(), j.Handle))
	defer stop()
	_, err, _ := changes()
	must(t, err)
	results, stop := iter.Pull2(sum.Watch(t.Context(), j.Handle, "w0"))
	defer stop()
	go func() {
		<-pinned
		server.Kill()
		j.feed.Add("w0")
		if err := server.Restart(); err != nil {
			t.Error(err)
		}
		for j.Health().TxID != 1 {
			time.Sleep(time.Millisecond)
		}
		close(resume)
	}()

	// The query began at the lost txid 5, and must start again at the new txid 1.
	reply, err, _ := results()
	must(t, err)
	if reply.TxID != 1 || reply.Result[0] != 6 {
		t.Errorf("got %+v", reply)
	}
	_, err, _ = changes()
	failsWith(t, err, query.ErrBehind, "the store went from txid 5")
}
