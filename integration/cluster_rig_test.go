//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/query"
)

// cluster is a program, by default bank, on real servers. Workers reach each other, and etcd, through proxies.
type cluster struct {
	workspace
	program   string
	meanwhile func() // If set, it is called while settles waits.
	etcd      *etcdtest.Server
	redis     *redistest.Server

	mu      sync.Mutex
	workers []*worker // Those that should be in.

	balances, counts table
	stopLoad         func()
}

type worker struct {
	*process
	http, port    string
	client        *drpc.Client
	front, toEtcd *proxy
}

func newCluster(t *testing.T, redisArgs ...string) *cluster {
	server := redistest.Start(t, redisArgs...)
	store := server.LossyURL()
	if slices.Contains(redisArgs, "--appendonly") {
		store = server.URL()
	}
	c := newClusterOn(t, store)
	c.redis = server
	return c
}

func newClusterOn(t *testing.T, store string) *cluster {
	c := &cluster{program: "bank", etcd: etcdtest.Start(t), balances: table{}, counts: table{}}
	c.workspace = newWorkspace(t).with("TINE_STATE="+store, "TINE_ETCD="+c.etcd.URL(), "TINE_PATIENCE=2s", "TINE_INPUT=*.txt", "TINE_GRPC=127.0.0.1:0")
	c.write("part-0.txt", "")
	t.Cleanup(func() {
		for _, w := range c.workers {
			if t.Failed() {
				t.Logf("the log of %s:\n%s", w.front.address, w.stderr.String())
			}
		}
	})
	return c
}

var joinedAs = regexp.MustCompile(`joined the cluster .*worker=(\w+)`)

func (w *worker) id() string { return joinedAs.FindStringSubmatch(w.stderr.String())[1] }

func (c *cluster) add(args ...string) *worker {
	c.t.Helper()
	w, port := &worker{front: newProxy(c.t), toEtcd: newProxy(c.t)}, "127.0.0.1:"+redistest.FreePort()
	w.port = port
	w.front.leadTo(port)
	w.toEtcd.leadTo(c.etcd.Addr())
	w.process = c.start(c.program, append(args, "--http", "127.0.0.1:0", "--grpc", port, "--advertise", w.front.address, "--etcd", w.toEtcd.address, "--cache", "1")...)
	w.awaitLog("serving queries")
	w.http = "http://" + servingAt.FindStringSubmatch(w.stderr.String())[1]
	var err error
	w.client, err = drpc.Dial(port, drpc.Credentials{})
	c.must(err)
	c.t.Cleanup(func() { c.must(w.client.Close()) })
	c.include(w)
	return w
}

func (c *cluster) include(w *worker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.workers = append(c.workers, w)
}

func (c *cluster) exclude(w *worker) *worker {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.workers = slices.DeleteFunc(c.workers, func(other *worker) bool { return other == w })
	return w
}

func (w workspace) eventually(what string, holds func() error) {
	w.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := holds(); err == nil {
			return
		} else if time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting until %s: %v", what, err)
		}
	}
}

// settles waits until just the workers that should be in have a part, and have committed with it.
// It returns the leader and another.
func (c *cluster) settles() (leader, other *worker) {
	c.t.Helper()
	var since batch.TxID
	c.eventually("the workers commit", func() error {
		if c.meanwhile != nil {
			c.meanwhile()
		}
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
		defer cancel()
		status, err := c.workers[0].client.Status(ctx)
		in := slices.DeleteFunc(slices.Clone(status.Workers), func(w query.WorkerStatus) bool { return w.Role == query.LeftOut })
		for _, w := range c.workers {
			switch slices.IndexFunc(in, func(s query.WorkerStatus) bool { return s.ID == w.id() }) {
			case -1:
				err = errors.Join(err, fmt.Errorf("%s is not in", w.id()))
			case 0:
				leader = w
			default:
				other = w
			}
		}
		if err != nil || len(in) != len(c.workers) || since == 0 {
			since = status.TxID
		}
		if status.TxID < since+3 {
			return errors.Join(err, fmt.Errorf("the status is %+v", status))
		}
		return nil
	})
	return leader, other
}

// load appends transfers, and asks the workers for the sum of all balances, until stopLoad.
func (c *cluster) load() {
	ctx, cancel := context.WithCancel(c.t.Context())
	var all sync.WaitGroup
	var answers int
	files := c.workspace // A test may change its variables meanwhile.
	all.Go(func() {
		transfers := workload{line: func(r *rand.Rand, _ table) string {
			from, to, cents := fmt.Sprint("a", r.IntN(200)), fmt.Sprint("a", r.IntN(200)), 1+r.Int64N(999)
			c.balances[from] -= cents
			c.balances[to] += cents
			c.counts[from]++
			c.counts[to]++
			return fmt.Sprint(from, " ", to, " ", cents)
		}}
		for r := rand.New(rand.NewPCG(*seedFlag, 0)); ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
			transfers.feed(files, r, 40, nil)
		}
	})
	all.Go(func() {
		for turn := 0; ctx.Err() == nil; turn++ {
			c.mu.Lock()
			w := c.workers[turn%len(c.workers)]
			c.mu.Unlock()
			call, cancel := context.WithTimeout(ctx, time.Second)
			reply, err := drpc.NewQuery[string, int64](w.client, "total").Call(call, "")
			if cancel(); err == nil {
				answers++
			}
			if reply.Result != 0 || err != nil && !errors.Is(err, batch.ErrTransient) && !errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
				c.t.Errorf("the balances add up to %d at txid %d: %v", reply.Result, reply.TxID, err)
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
	c.stopLoad = sync.OnceFunc(func() {
		cancel()
		if all.Wait(); answers == 0 {
			c.t.Error("no query was answered")
		}
	})
	c.t.Cleanup(c.stopLoad)
}

// endsExact stops the load and, once all is counted, the cluster.
func (c *cluster) endsExact() {
	c.t.Helper()
	c.stopLoad()
	c.eventually("all is counted", func() error {
		if got := c.state("dump", "--table", "counts").table().sum(); got < c.counts.sum() {
			return fmt.Errorf("it has %d of %d", got, c.counts.sum())
		}
		return nil
	})
	c.run("tine", "stop").exits(0).shows("topology bank is stopped")
	for _, w := range c.workers {
		w.wait().exits(0)
	}
	c.holds("counts", c.counts)
	c.holds("balances", c.balances)
}
