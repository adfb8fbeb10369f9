package simulation

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
)

var (
	seedFlag = flag.Uint64("seed", 0, "run only this seed")
	forFlag  = flag.Duration("for", 0, "run new seeds for this long, in place of the usual few")
	withFlag = flag.String("with", "", "run only seeds that have all of these, with commas between: erasure, migration, loss, groups")
)

// strike makes one fault.
func (w *world) strike(ctx context.Context) {
	p, d := w.any("victim"), time.Duration(w.roll("spell", int(3*patience)))
	if p == nil {
		return
	}
	faults := map[string]func(){
		"a crash":                          p.crash,
		"a freeze":                         func() { p.frozen.cast(d) },
		"a store outage":                   func() { w.storeDown.cast(d) },
		"a sink outage":                    func() { w.sinkDown.cast(d) },
		"a clean end":                      func() { w.running.Go(p.leave) },
		"a process that comes in addition": func() { w.start(ctx) },
	}
	if w.clustered {
		faults["a worker cut off from the others"] = func() { p.cutOff.cast(d) }
		faults["a worker cut off from the registry"] = func() { p.unlisted.cast(d) }
		faults["a wiped registry"] = w.registry.wipe
		faults["a new build"] = func() { w.build.Add(1) }
		faults["a rescaling"] = func() {
			w.wants.Store(int64(1 + w.roll("scale", 4)))
			all := w.alive()
			for _, p := range all[min(len(all), int(w.wants.Load())):] {
				w.running.Go(p.leave)
			}
		}
	}
	w.addGroupFaults(faults, d)
	name := slices.Sorted(maps.Keys(faults))[w.roll("fault", len(faults))]
	if w.losesWrites && w.roll("loss", 3) == 0 {
		name = "a store that loses its newest writes"
		faults[name] = func() {
			w.serial.Lock()
			defer w.serial.Unlock()
			w.loseWrites()
		}
	}
	if w.losesWrites && w.clustered && w.roll("loss with the leader", 4) == 0 {
		name = "a store that loses its newest writes while the leader dies"
		faults[name] = func() {
			w.serial.Lock()
			defer w.serial.Unlock()
			w.crashLeader()
			w.loseWrites()
		}
	}
	w.note(name, fmt.Sprint(p.name, ", ", d))
	faults[name]()
}

// crashLeader ends the process that the registry has for the leader, if any.
func (w *world) crashLeader() {
	w.registry.mu.Lock()
	leader, known := w.registry.view.Leader()
	w.registry.mu.Unlock()
	if known {
		w.find(leader.Address).crash()
	}
}

func (p *process) leave() {
	if h := p.handle.Load(); h != nil {
		_ = h.Close() // checkExit has the error.
	}
}

// every calls f at random intervals, until ctx ends.
func (w *world) every(ctx context.Context, site string, most time.Duration, f func()) {
	w.running.Go(func() {
		for sleep(ctx, time.Duration(w.roll(site, int(most)))) == nil {
			f()
		}
	})
}

// appendEvents sends each event until some worker says that it is durable.
func (w *world) appendEvents(ctx context.Context, events int) {
	for event := 0; event < events && sleep(ctx, time.Duration(w.roll("event", int(w.lasts)/events))) == nil; {
		if p := w.any("event"); p != nil && p.handle.Load() != nil {
			call, cancel := context.WithTimeout(ctx, time.Second)
			if _, err := p.bank.inbox.Append(call, p.handle.Load(), fmt.Sprint(event), event); err == nil {
				event++
				w.durableEvents.Store(int64(event))
			}
			cancel()
		}
	}
}

// run goes through the faults, heals all, and demands that all input has its effect.
func (w *world) run() {
	ctx, cancel := context.WithCancel(context.Background())
	defer w.running.Wait()
	defer cancel()
	for range w.workers {
		w.start(ctx)
	}
	w.every(ctx, "supervisor", time.Second, func() {
		if len(w.alive()) < int(w.wants.Load()) {
			w.start(ctx)
		}
	})
	w.every(ctx, "reader", 400*time.Millisecond, func() {
		if p := w.any("reader"); p != nil && p.handle.Load() != nil {
			w.running.Go(func() { w.read(ctx, p, p.handle.Load()) })
		}
	})
	events := int(w.lasts / time.Second)
	if w.losesWrites {
		events = 0 // What the store loses of an inbox is gone.
	}
	w.running.Go(func() { w.appendEvents(ctx, events) })
	w.driveExtras(ctx)
	for range w.faults {
		time.Sleep(time.Duration(w.roll("strike", 2*int(w.lasts)/w.faults)))
		w.strike(ctx)
	}
	time.Sleep(w.lasts - time.Since(w.began))
	w.healed.Store(true)
	for healed := time.Now(); !w.finished(events) && !w.stranded.Load(); time.Sleep(250 * time.Millisecond) {
		if time.Since(healed) > 3*time.Minute {
			head := w.ledger.now().head
			w.demand(false, "progress: three minutes after the last fault, the store is at %v with %+v, closed windows of %v, and %d of %d events, and lacks %q", head.Commit, w.audit(),
				stored[int, int64](w, "closed"), len(stored[int, int64](w, "tally")), events, w.extrasLack())
			return
		}
	}
	if w.shortInbox {
		w.awaitSweep(events)
	}
}

// simulate runs one world, and adds up what has happened in it.
func simulate(t *testing.T, seed uint64, p plan, totals map[string]int) (w *world) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Fatalf("to repeat it: go test -C integration ./simulation -seed %d", seed)
		}
	}()
	bubbletest.Run(t, func(t *testing.T) {
		w = newWorld(seed, p)
		w.run()
		time.Sleep(time.Minute) // For the timers that are left. A goroutine that outlasts them is a leak.
		if len(w.broken) > 0 {
			t.Errorf("%+v\n%s\n%s", p, w.log.text.String(), strings.Join(w.broken[:min(3, len(w.broken))], "\n"))
		}
	})
	for what, n := range w.counts {
		totals[what] += n
	}
	totals["commits checked"] += len(w.seen.commits)
	totals["runs"]++
	return w
}

func report(t *testing.T, totals map[string]int) {
	t.Helper()
	for _, what := range slices.Sorted(maps.Keys(totals)) {
		t.Logf("%8d %s", totals[what], what)
	}
}

// Each of these seeds fails without a guard that the usual few do not need. A change
// to the faults that a seed stands for calls for new ones.
func TestSeedsThatNeedRareGuards(t *testing.T) {
	if *seedFlag != 0 || *forFlag != 0 {
		t.Skip("other seeds were asked for")
	}
	for guard, seed := range map[string]uint64{
		"commit ids are compared, and not txids": 176647086159,
		"an append names its parent":             384853649568,
		"a full journal holds the cut back":      587862174592,
	} {
		t.Run(guard, func(t *testing.T) {
			p := newPlan(seed)
			p.groups = 0
			simulate(t, seed, p, map[string]int{})
		})
	}
	for _, g := range guards {
		if g.among != "" {
			t.Run(g.name, func(t *testing.T) { simulate(t, g.seed, newPlan(g.seed).withExtras(g.seed), map[string]int{}) })
		}
	}
}

func TestSeeds(t *testing.T) {
	totals := map[string]int{}
	defer report(t, totals)
	next, more := uint64(1), func() bool { return totals["runs"] < 20 }
	if until := time.Now().Add(*forFlag); *forFlag > 0 {
		next, more = rand.Uint64N(1e12), func() bool { return time.Now().Before(until) }
		t.Log("the first seed is", next)
	}
	for ; more(); next++ {
		seed := cmp.Or(*seedFlag, next)
		if p := newPlan(seed).withExtras(seed); *seedFlag != 0 || p.has(t, *withFlag) {
			simulate(t, seed, p, totals)
		}
	}
}

func (p plan) has(t *testing.T, wanted string) bool {
	features := map[string]bool{"": true, "erasure": p.erases, "migration": p.migrates, "loss": p.losesWrites, "groups": p.groups > 0}
	return !slices.ContainsFunc(strings.Split(wanted, ","), func(name string) bool {
		has, known := features[name]
		if !known {
			t.Fatalf("-with does not know %q", name)
		}
		return !has
	})
}

// Each store call of a short run fails in its turn, once before it takes effect and once after.
func TestEachStoreCallFails(t *testing.T) {
	failEachStoreCall(t, plan{hasSink: true, workers: 1, batchSize: 30, inFlight: 2, cacheSize: 1, journalSize: 1 << 30, lasts: 1200 * time.Millisecond})
}

func failEachStoreCall(t *testing.T, p plan) {
	if *seedFlag != 0 || *forFlag != 0 {
		t.Skip("only seeds were asked for")
	}
	totals := map[string]int{}
	defer report(t, totals)
	calls := simulate(t, 1, p, totals).storeCalls.Load()
	for p.onlyCall = 1; p.onlyCall <= calls; p.onlyCall++ {
		for _, p.onlyFate = range []fate{requestLost, replyLost} {
			simulate(t, 1, p, totals)
		}
	}
}
