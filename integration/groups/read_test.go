package groups

import (
	"bytes"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/cluster"
)

// gather starts three workers, the leader first, and waits until all have joined.
func gather(t *testing.T, topology *trident.Topology, store state.Store, options ...trident.Option) (workers []running) {
	t.Helper()
	etcd := etcdtest.Start(t)
	for range 3 {
		l := must(net.Listen("tcp", "127.0.0.1:0"))(t)
		w := must(cluster.New(cluster.Config{Etcd: etcd.URL(), Advertise: l.Addr().String(), Build: "1", Logger: slog.New(slog.DiscardHandler)}))(t)
		server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second}))
		w.Register(server)
		go func() { _ = server.Serve(l) }()
		t.Cleanup(func() {
			server.Stop()
			w.Close()
		})
		workers = append(workers, start(t, topology, store, append(options, w.Option())...))
	}
	eventually(t, "all have joined", func() bool {
		status, _ := workers[0].Status(t.Context())
		return status.State != query.Recovering && len(status.Workers) == 3 && status.Workers[2].Role == query.Follower
	})
	check(t, workers[0].CatchUp(t.Context()))
	return workers
}

// reads has each way to add up the balances.
func (b *bank) reads(t *testing.T, h *trident.Handle) map[string]func() (batch.TxID, int, error) {
	ctx := t.Context()
	return map[string]func() (batch.TxID, int, error){
		"query": func() (batch.TxID, int, error) {
			reply, err := b.total.CallOne(ctx, h, b.accounts)
			return reply.TxID, reply.Result, err
		},
		"lookup": func() (batch.TxID, int, error) {
			reply, err := b.balances.MultiGet(ctx, h, b.accounts)
			return reply.TxID, sum(reply.Result), err
		},
		"page": func() (_ batch.TxID, cents int, _ error) {
			page, err := b.balances.Page(ctx, h, query.Range[string]{Limit: len(b.accounts)})
			for _, row := range page.Rows {
				cents += row.Value
			}
			return page.TxID, cents, err
		},
		"scan": func() (_ batch.TxID, cents int, _ error) {
			txid, err := b.balances.Scan(ctx, h, func(_ string, value int) error {
				cents += value
				return nil
			})
			return txid, cents, err
		},
	}
}

// watch subscribes at once. The function that it returns follows the changes up to a txid.
func (b *bank) watch(t *testing.T, h running, last batch.TxID) func() {
	next, stop := iter.Pull2(b.balances.Watch(t.Context(), h.Handle))
	first, err, _ := next()
	check(t, err)
	return func() {
		defer stop()
		mirror := map[string]int{}
		for txid := first.TxID + 1; txid <= last; txid++ {
			changes, err, _ := next()
			for _, row := range changes.Rows {
				mirror[row.Key] = row.Value
			}
			if err != nil || changes.TxID != txid || sum(mirror) != 0 {
				t.Errorf("for txid %d came txid %d, and the changes add up to %d: %v", txid, changes.TxID, sum(mirror), err)
				return
			}
		}
		if !maps.Equal(mirror, b.want) {
			t.Errorf("the changes give %v, want %v", mirror, b.want)
		}
	}
}

func TestEveryWorkerReadsAllGroupsAtOneTxid(t *testing.T) {
	t.Parallel()
	for _, groups := range []int{2, 16} { // With two, one worker has none.
		t.Run(fmt.Sprint("groups=", groups), func(t *testing.T) {
			t.Parallel()
			const last, size = 40, 20
			b, store := newBank(300), open(t, redistest.Start(t), groups)
			workers := gather(t, b.Topology, store, trident.WithBatchSize(size))

			var readers sync.WaitGroup
			t.Cleanup(readers.Wait)
			b.transfer(last * size) // A feed is read only when somebody asks to catch up.
			for i, w := range workers {
				readers.Go(b.watch(t, w, last))
				readers.Go(func() {
					for seen := batch.TxID(0); seen < last; {
						for how, read := range b.reads(t, w.Handle) {
							txid, cents, err := read()
							if err != nil || cents != 0 || txid < seen {
								t.Errorf("a %s on worker %d gave %d at txid %d, after txid %d: %v", how, i, cents, txid, seen, err)
								return
							}
							seen = txid
						}
					}
				})
			}
			readers.Go(func() {
				if err := workers[1].CatchUp(t.Context()); err != nil {
					t.Error(err)
				}
			})
			check(t, workers[1].Await(t.Context(), last/4))
			var backup bytes.Buffer
			must(workers[1].Backup(t.Context(), &backup))(t)
			readers.Wait()

			owners := map[string]int{}
			for _, group := range must(workers[2].Status(t.Context()))(t).Groups {
				owners[group.Owner]++
			}
			if got, want := slices.Sorted(maps.Values(owners)), map[int][]int{2: {1, 1}, 16: {5, 5, 6}}[groups]; !slices.Equal(got, want) {
				t.Errorf("the workers have %v groups, want %v", got, want)
			}
			check(t, restore(t, store, "copy", backup.Bytes()))
			b.endsExact(t, store, trident.WithName("copy"))
		})
	}
}

func TestPagesMergeTheGroupsInKeyOrder(t *testing.T) {
	t.Parallel()
	b, store := newBank(700), open(t, redistest.Start(t), 16)
	b.transfer(600)
	b.endsExact(t, store)
	h := start(t, b.Topology, store)
	b.transfer(300) // These add rows between the folded ones.
	check(t, h.CatchUp(t.Context()))

	for _, r := range []query.Range[string]{{Limit: 7}, {Limit: 150}, {Prefix: "a12", Limit: 1}} {
		var got, want []posting
		for _, key := range slices.Sorted(maps.Keys(b.want)) {
			if strings.HasPrefix(key, r.Prefix) {
				want = append(want, posting{Key: key, Value: b.want[key]})
			}
		}
		for more := true; more; more = r.From != "" {
			page := must(b.balances.Page(t.Context(), h.Handle, r))(t)
			if len(page.Rows) > r.Limit {
				t.Errorf("a page of %+v has %d rows", r, len(page.Rows))
			}
			got = append(got, page.Rows...)
			r.From = page.Next
		}
		if !slices.Equal(got, want) {
			t.Errorf("the pages of %+v have\n%v, want\n%v", r, got, want)
		}
	}
}
