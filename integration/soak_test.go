//go:build unix

package integration

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tine/tine/internal/redistest"
)

var soakFlag = flag.Duration("soak", 0, "run TestSoak for this long")

// soak is a cluster on a Redis Cluster, under random faults. One worker suffers all but a kill, so that a leak has time to show.
type soak struct {
	*cluster
	random   *rand.Rand
	sink     *redistest.Server
	survivor *worker

	servers             *redistest.EvenCluster
	primaries, replicas []*redistest.Server
}

func TestSoak(t *testing.T) {
	if *soakFlag == 0 {
		t.Skip("make soak runs it")
	}
	seed := rand.Uint64()
	s := soak{random: rand.New(rand.NewPCG(seed, 0)), sink: redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")}
	s.servers, s.primaries, s.replicas = startReplicatedCluster(t)
	s.cluster = newClusterOn(t, s.primaries[0].URL()+"?groups=16&replicas=1")
	s.workspace = s.with("BANK_SINK=" + s.sink.URL() + "/0?stream=out")
	s.survivor = s.add()
	s.add()
	s.add()
	s.load()
	faults, survived, gauges := s.faults(), map[string]int{}, map[string][]float64{}
	for end := time.Now().Add(*soakFlag); time.Now().Before(end); time.Sleep(2 * time.Second) {
		s.settles()
		s.measure(gauges)
		name := slices.Sorted(maps.Keys(faults))[s.random.IntN(len(faults))]
		faults[name]()
		survived[name]++
	}
	s.settles()
	s.stopLoad()
	s.sinkHasEachLineOnce()
	s.endsExact()
	s.state("check").exits(0).shows("no damage")
	t.Logf("seed %d: %d transfers, through %v", seed, s.counts.sum()/2, survived)
	for name, samples := range gauges {
		quarter := len(samples) / 4
		early, late := median(samples[quarter:2*quarter+1]), median(samples[3*quarter:])
		if t.Logf("%s: %.0f in the second quarter, %.0f in the last", name, early, late); late > 1.5*early {
			t.Errorf("%s has grown", name)
		}
	}
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func (s soak) faults() map[string]func() {
	wait := func() { time.Sleep(time.Duration(s.random.Int64N(int64(6 * time.Second)))) }
	anyone := func() *worker { return s.workers[s.random.IntN(len(s.workers))] }
	replace := func(signal syscall.Signal) func() {
		return func() {
			others := slices.DeleteFunc(slices.Clone(s.workers), func(w *worker) bool { return w == s.survivor })
			victim := s.exclude(others[s.random.IntN(len(others))])
			if victim.signal(signal); signal == syscall.SIGTERM {
				victim.wait().exits(0)
			}
			wait()
			s.add()
		}
	}
	cut := func(of func(*worker) *proxy) func() {
		return func() {
			p := of(anyone())
			p.set([]proxyMode{resetting, swallowing}[s.random.IntN(2)])
			wait()
			p.set(passing)
		}
	}
	restart := func(kill func(), start func() error) func() {
		return func() {
			kill()
			wait()
			s.must(start())
		}
	}
	freeze := func(signal func(syscall.Signal)) {
		signal(syscall.SIGSTOP)
		wait()
		signal(syscall.SIGCONT)
	}
	return map[string]func(){
		"kill": replace(syscall.SIGKILL), "leave": replace(syscall.SIGTERM),
		"freeze": func() {
			w := anyone()
			freeze(func(signal syscall.Signal) { w.signal(signal) })
		},
		"freeze Redis": func() {
			node := slices.Concat(s.primaries, s.replicas)[s.random.IntN(2*len(s.primaries))]
			freeze(func(signal syscall.Signal) { s.must(node.Signal(signal)) })
		},
		"fail a primary over": func() {
			i := s.random.IntN(len(s.primaries))
			s.servers.FailOver(s.t, s.primaries[i], s.replicas[i])
			s.primaries[i], s.replicas[i] = s.replicas[i], s.primaries[i]
		},
		"move a group": func() {
			from, to := s.primaries[s.random.IntN(len(s.primaries))], s.primaries[s.random.IntN(len(s.primaries))]
			if heads := groupHeads(s.t, from); from != to && len(heads) > 1 {
				s.servers.MoveSlot(s.t, heads[0], from, to, wait)
			}
		},
		"cut from peers": cut(func(w *worker) *proxy { return w.front }), "cut from etcd": cut(func(w *worker) *proxy { return w.toEtcd }),
		"kill the sink": restart(s.sink.Kill, s.sink.Restart), "kill etcd": restart(s.etcd.Kill, s.etcd.Restart),
	}
}

var soakGauges = regexp.MustCompile(`(?m)^(go_goroutines|process_open_fds|process_resident_memory_bytes) (\S+)$`)

func (s soak) measure(gauges map[string][]float64) {
	found := soakGauges.FindAllStringSubmatch(s.fetch(s.survivor.http+"/metrics"), -1)
	stored := 0
	for _, primary := range s.primaries {
		used, err := strconv.Atoi(primary.Client.InfoMap(s.t.Context(), "memory").Item("Memory", "used_memory"))
		s.must(err)
		stored += used
	}
	found = append(found, []string{"", "the store's bytes", strconv.Itoa(stored)})
	for _, match := range found {
		value, err := strconv.ParseFloat(match[2], 64)
		s.must(err)
		gauges[match[1]] = append(gauges[match[1]], value)
	}
}

func (s soak) sinkHasEachLineOnce() {
	owed, lines := map[string]int{}, int64(0)
	for i := range 4 {
		for line := range strings.Lines(s.read(fmt.Sprintf("part-%d.txt", i))) {
			owed[strings.TrimSuffix(line, "\n")]++
			lines++
		}
	}
	s.eventually("the sink has all", func() error {
		if n := s.sink.Client.XLen(s.t.Context(), "out").Val(); n < lines {
			return fmt.Errorf("it has %d of %d", n, lines)
		}
		return nil
	})
	for from := "-"; ; {
		entries, err := s.sink.Client.XRangeN(s.t.Context(), "out", from, "+", 10_000).Result()
		if s.must(err); len(entries) == 0 {
			return
		}
		for _, entry := range entries {
			line := entry.Values["data"].(string)
			if owed[line]--; owed[line] < 0 {
				s.t.Fatalf("the sink has %q too often, at %s", line, entry.ID)
			}
			from = "(" + entry.ID
		}
	}
}
