//go:build unix

package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
)

func TestClusterCountsExactlyThroughKillsAndFreezes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.add()
	c.load()
	c.settles()
	c.add()
	c.add()
	leader, follower := c.settles()

	t.Log("kill a follower, and then the leader")
	for _, victim := range []*worker{follower, leader} {
		c.exclude(victim).signal(syscall.SIGKILL)
		c.settles()
		c.add()
		leader, follower = c.settles()
	}

	t.Log("freeze a follower past its lease, and then the leader")
	for _, victim := range []*worker{follower, leader} {
		c.exclude(victim).signal(syscall.SIGSTOP)
		c.settles()
		c.eventually("its lease has run out", func() error {
			if status := c.run("tine", "status", "--timeout", "3s"); status.code != 0 || strings.Contains(status.stdout, victim.id()) {
				return fmt.Errorf("%v", status)
			}
			return nil
		})
		victim.signal(syscall.SIGCONT)
		c.include(victim)
		leader, _ = c.settles()
	}

	t.Log("the leader leaves")
	c.exclude(leader).signal(syscall.SIGTERM)
	leader.wait().exits(0)
	c.settles()
	c.endsExact()
}

func TestClusterCountsExactlyThroughCutLinks(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for range 3 {
		c.add()
	}
	c.load()
	leader, follower := c.settles()

	for _, mode := range []proxyMode{resetting, swallowing} {
		t.Log("cut off a follower, in mode", mode)
		c.exclude(follower).front.set(mode)
		c.settles()
		c.run("tine", "status").exits(0).shows("left out", follower.front.address+" is out of reach")
		follower.front.set(passing)
		c.include(follower)
		c.settles()
	}

	t.Log("cut off the leader from etcd and from the others, but not from the store")
	c.exclude(leader).front.set(swallowing)
	leader.toEtcd.set(swallowing)
	c.settles()
	leader.awaitLog("no longer leading")
	c.eventually("it is not ready", func() error { return c.answers(leader.http+"/readyz", "not ready") })
	c.must(c.answers(leader.http+"/healthz", "ok"))
	c.must(c.answers(leader.http+"/drpc/total", "out of the cluster"))
	leader.front.set(passing)
	leader.toEtcd.set(passing)
	c.include(leader)
	c.settles()
	c.must(c.answers(leader.http+"/readyz", "ok"))
	c.endsExact()
}

func TestClusterCountsExactlyWhateverBecomesOfEtcd(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for range 3 {
		c.add()
	}
	c.load()
	leader, _ := c.settles()

	t.Log("etcd is down, and comes back")
	c.etcd.Kill()
	restore, err := c.etcd.Save()
	c.must(err)
	leader.awaitLog("is out of reach")
	c.settles()
	c.must(c.etcd.Restart())
	c.exclude(leader).signal(syscall.SIGTERM)
	leader.wait().exits(0)
	c.add()
	c.settles()

	for _, bringBack := range []func() error{restore, c.etcd.Wipe} {
		t.Log("etcd goes back in time, and must then see a worker come and go")
		c.etcd.Kill()
		c.must(bringBack())
		c.add()
		leader, _ = c.settles()
		c.exclude(leader).signal(syscall.SIGKILL)
		c.settles()
	}
	c.endsExact()
}

func TestClusterCountsExactlyWhenRedisGoesBack(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.add()
	c.add()
	c.load()
	c.settles()
	c.redis.Do(t, "SAVE")
	leader, _ := c.settles()
	c.redis.Kill()
	leader.awaitLog("retrying")
	c.must(c.redis.Restart())
	leader.awaitLog("the store has lost commits")
	c.settles()
	c.endsExact()
}

func TestRollingUpdateEndsExact(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	old := []*worker{c.add(), c.add(), c.add()}
	c.load()
	c.settles()

	c.workspace = c.with("BANK_AUDIT=1")
	for i, leaving := range old {
		standby := c.add("--version", "2")
		c.settles()
		c.must(c.answers(standby.http+"/readyz", "ok"))
		c.must(c.answers(standby.http+"/drpc/total", `"result":0`))
		if n := strings.Count(c.run("tine", "status").exits(0).stdout, "standby"); n != i+1 {
			t.Fatalf("%d workers stand by, want %d", n, i+1)
		}
		c.state("dump", "--table", "audit").exits(1)
		c.exclude(leaving).signal(syscall.SIGTERM)
		leaving.wait().exits(0)
	}
	c.settles()

	c.with("BANK_AUDIT=").run("bank").exits(1).says(`the store holds table "audit", and the program has none`)
	c.endsExact()
	if got := c.state("dump", "--table", "versions").table(); len(got) != 2 || got["1-1"] == 0 || got["2-2"] == 0 {
		t.Errorf("the batches were of the versions %v, want some of each and none of both", got)
	}
}

func TestWorkersDrainTogether(t *testing.T) {
	t.Parallel()
	c, want := newCluster(t), table{}
	words.feed(c.workspace, rand.New(rand.NewPCG(1, 0)), 30_000, want)
	first := c.start("wordcount", "--drain", "--batch-size", "50")
	first.awaitLog("serving queries")
	c.run("tine", "pause").exits(0).shows("is paused")
	second := c.start("wordcount", "--drain", "--parallelism", "1")
	second.awaitLog("role=follower")
	c.run("tine", "resume").exits(0)
	first.wait().exits(0).shows(fmt.Sprint(want["w0"], "  w0")).prints(second.wait().exits(0).stdout)
	c.holds("counts", want)
}
