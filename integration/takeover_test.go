//go:build unix

package integration

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tine/tine/batch"
)

const evicted = "evicted a worker"

// newPatientCluster starts workers whose leases outlast the test, so only an eviction can replace a dead leader.
// They are in c.workers in the order in which they would lead.
func newPatientCluster(t *testing.T, workers int) *cluster {
	c := newCluster(t)
	c.workspace = c.with("TINE_PATIENCE=1h")
	c.add()
	c.load()
	for range workers - 1 {
		c.add()
	}
	c.settles()
	return c
}

// kill ends a worker, and has the proxy in front of it refuse connections as the worker's own port does.
func (c *cluster) kill(w *worker) {
	c.exclude(w).signal(syscall.SIGKILL)
	w.wait().exits(killed)
	w.front.refuse()
}

func TestDeadLeaderIsReplacedBeforeItsLeaseRunsOut(t *testing.T) {
	t.Parallel()
	c := newPatientCluster(t, 5)

	t.Log("the leader dies")
	c.kill(c.workers[0])
	c.settles()

	t.Log("the leader and the next in line die together")
	leader, next := c.workers[0], c.workers[1]
	next.signal(syscall.SIGSTOP)
	c.kill(leader)
	c.kill(next)
	c.settles()

	t.Log("the leader dies, and another worker answers at its address")
	leader = c.exclude(c.workers[0])
	leader.front.leadTo(c.add().port)
	leader.signal(syscall.SIGKILL)
	c.workers[0].awaitLog("so it has restarted")
	c.settles()
	c.endsExact()
}

func TestLeaderThatDiesBetweenEpochsIsReplaced(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "--appendonly", "yes", "--appendfsync", "always")
	c.workspace = c.with("TINE_PATIENCE=1h")
	leader, follower := c.add(), c.add()
	c.load()
	c.settles()
	c.redis.Kill()
	leader.awaitLog("retrying")
	c.kill(leader)
	follower.awaitLog(evicted)
	c.must(c.redis.Restart())
	c.settles()
	c.endsExact()
}

func TestSilentLeaderKeepsItsPlaceUntilItsLeaseRunsOut(t *testing.T) {
	t.Parallel()
	for name, silence := range map[string]func(*worker){
		"frozen": func(w *worker) { w.signal(syscall.SIGSTOP) },
		"cut off": func(w *worker) {
			w.front.set(swallowing)
			w.toEtcd.set(swallowing)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			c.workspace = c.with("TINE_PATIENCE=4s")
			leader, follower := c.add(), c.add()
			c.load()
			c.settles()
			silence(c.exclude(leader))
			follower.front.set(resetting) // This breaks the leader's call, so the follower probes.
			c.settles()
			if log := follower.stderr.String(); strings.Contains(log, evicted) {
				t.Errorf("the follower did not wait:\n%s", log)
			}
			leader.signal(syscall.SIGKILL)
			follower.front.set(passing)
			c.endsExact()
		})
	}
}

func TestWorkersThatRefuseEachOtherDoNotTakeTurns(t *testing.T) {
	t.Parallel()
	c := newPatientCluster(t, 2)
	both := []*worker{c.workers[0], c.workers[1]}
	for _, w := range both {
		w.front.refuse()
	}
	var lone *worker
	var since batch.TxID
	c.eventually("one worker has made many commits alone", func() error {
		for _, w := range both {
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			status, err := w.client.Status(ctx)
			cancel()
			if err != nil || len(status.Workers) == 0 || status.Workers[0].ID != w.id() {
				continue
			}
			if lone != w {
				lone = w
				since = status.TxID
			}
			if status.TxID >= since+100 {
				return nil
			}
		}
		return fmt.Errorf("it began at txid %d", since)
	})
	for _, w := range both {
		if log := w.stderr.String(); strings.Count(log, evicted) > 1 {
			t.Errorf("a worker has evicted the other again:\n%s", log)
		}
	}
	for _, w := range both {
		if w != lone {
			c.kill(w)
		}
	}
	c.workspace = c.with("TINE_ETCD=", "TINE_GRPC="+lone.port) // The address in etcd would refuse `tine stop` too.
	c.endsExact()
}
