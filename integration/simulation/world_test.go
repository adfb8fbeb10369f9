package simulation

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/trident/tridenttest"
)

const patience, batchTimeout = 2 * time.Second, 5 * time.Second

// plan is what a seed decides before its run.
type plan struct {
	extras
	clustered, divides, hasSink, losesWrites    bool
	workers, groups                             int
	batchSize, inFlight, cacheSize, journalSize int
	// The chances that a call fails, that a message is dropped, and that either is very slow.
	failRate, dropRate, stallRate float64
	// One call in so many of a step fails, unless that is zero. This never heals.
	flaky int
	// A worker that is cut off is behind a firewall that refuses connections, and so looks dead.
	refuses bool
	// Orders come for so long, and so many faults of other kinds.
	lasts  time.Duration
	faults int
	// If onlyCall is set, the store call of that number has onlyFate.
	onlyCall int64
	onlyFate fate
}

func newPlan(seed uint64) plan {
	r := rand.New(rand.NewPCG(seed, 0))
	pick := func(of ...int) int { return of[r.IntN(len(of))] }
	rate := func() float64 { return float64(pick(0, 0, 1, 5, 20)) / 2000 }
	p := plan{
		clustered: r.IntN(4) > 0, divides: r.IntN(2) == 0, losesWrites: r.IntN(3) == 0, workers: 1,
		batchSize: pick(2, 7, 30), inFlight: pick(1, 2, 4), cacheSize: pick(1, 150<<10, 1<<30), journalSize: pick(2<<10, 1<<30),
		failRate: rate(), dropRate: rate() / 10, stallRate: rate() / 5, lasts: 20 * time.Second, faults: pick(0, 3, 8, 16),
	}
	if p.hasSink = !p.losesWrites || r.IntN(3) == 0; p.clustered {
		p.workers = pick(1, 2, 3, 3, 4)
	}
	p.flaky = pick(0, 0, 100, 3)
	p.refuses = pick(0, 0, 1) == 1
	p.groups = pick(0, 0, 2, 5)
	return p
}

// withExtras adds those that a seed picks.
func (p plan) withExtras(seed uint64) plan {
	p.extras = pickExtras(rand.New(rand.NewPCG(seed, 1)))
	if p.extras != (extras{}) { // Each second of such a run costs more.
		p.lasts /= 2
		p.faults /= 2
	}
	if p.shortInbox {
		p.cacheSize = 1
		p.losesWrites = false // Such a store gets no events.
	}
	return p
}

// world is all that is outside the processes.
type world struct {
	plan
	seed    uint64
	began   time.Time
	running sync.WaitGroup
	log     transcript

	ledger              *memory
	registry            registry
	sink                *tridenttest.Sink[transfer]
	storeDown, sinkDown spell
	serial              sync.Mutex // Makes a write and its check one step.
	seen                witness
	catalogs            sync.Map

	groupLedgers  []*simulatedGroup
	lostConfirmed bool // serial guards it.
	// These are faults that wait for the next such write to a group.
	atNextPart, atNextPiece atomic.Pointer[func()]

	healed, stranded         atomic.Bool
	refused                  atomic.Bool  // A migration has been, and no process has started since.
	rollOutPause             atomic.Int64 // Seconds for which the old program is left to run, as the refusal asks.
	storeCalls, build, wants atomic.Int64
	durableEvents            atomic.Int64
	leap                     atomic.Int64 // How far ahead the clocks of the processes are, in a seed with a short inbox.

	mu        sync.Mutex
	dice      map[string]*rand.Rand
	processes []*process
	counts    map[string]int
	broken    []string
}

func newWorld(seed uint64, p plan) *world {
	w := &world{plan: p, seed: seed, began: time.Now(), ledger: newMemory(), sink: tridenttest.NewSink[transfer](), dice: map[string]*rand.Rand{}, counts: map[string]int{}}
	w.registry.leases = map[cluster.Member]time.Time{}
	w.seen = witness{commits: map[batch.Commit]books{}, byTxID: map[batch.TxID][]books{0: {{}}}, orders: map[order]bool{}}
	w.seen.snapshots = map[batch.Commit]snapshot{}
	for range p.groups {
		w.groupLedgers = append(w.groupLedgers, &simulatedGroup{memory: newMemory()})
	}
	w.wants.Store(int64(p.workers))
	return w
}

// roll has dice for each site, so that a call more at one changes nothing at the others.
func (w *world) roll(site string, n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dice[site] == nil {
		w.dice[site] = rand.New(rand.NewPCG(w.seed, xxh3.HashString(site)))
	}
	return w.dice[site].IntN(n)
}

func (w *world) happens(site, fault string, chance float64) bool {
	if chance == 0 || w.healed.Load() || float64(w.roll(site, 1e9)) >= chance*1e9 {
		return false
	}
	w.note(fault, site)
	return true
}

func (w *world) delay(site string) time.Duration {
	if w.happens(site, "a long delay", w.stallRate) {
		return time.Duration(w.roll(site, int(8*time.Second)))
	}
	return time.Duration(1 + w.roll(site, int(time.Millisecond)<<w.roll(site, 4)))
}

type fate int

const (
	answered fate = iota
	requestLost
	replyLost
)

func (w *world) fateOf(site string) fate {
	switch {
	case strings.Contains(site, " store ") && w.storeCalls.Add(1) == w.onlyCall:
		w.note("a store call failed in its turn", site)
		return w.onlyFate
	case w.happens(site, "a call that fails", w.failRate):
		return requestLost
	case w.happens(site, "a call that succeeds and reports failure", w.failRate):
		return replyLost
	}
	return answered
}

// ordered returns how many orders each partition has by now.
func (w *world) ordered() int {
	return int(min(time.Since(w.began), w.lasts) / (200 * time.Millisecond))
}

func (w *world) count(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[what]++
}

func (w *world) note(fault, detail string) {
	w.count(fault)
	w.log.add(fault + ": " + detail)
}

func (w *world) demand(holds bool, format string, args ...any) {
	if holds {
		return
	}
	w.note("BROKEN", fmt.Sprintf(format, args...))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.broken = append(w.broken, fmt.Sprintf(format, args...))
}

func (w *world) find(name string) *process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.processes[slices.IndexFunc(w.processes, func(p *process) bool { return p.name == name })]
}

func (w *world) alive() []*process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.ctx.Err() != nil })
}

// any returns a process that is alive, or nil.
func (w *world) any(site string) *process {
	if all := w.alive(); len(all) > 0 {
		return all[w.roll(site, len(all))]
	}
	return nil
}

func (w *world) start(ctx context.Context) {
	p := &process{world: w, version: w.versionToStart()}
	p.ctx, p.crash = context.WithCancel(ctx)
	w.mu.Lock()
	p.name, w.processes = fmt.Sprint("p", len(w.processes)+1), append(w.processes, p)
	p.bank = newBank(p)
	w.mu.Unlock()
	w.running.Go(func() {
		defer p.crash()
		err := p.run()
		w.log.add(fmt.Sprint(p.name, " has ended: ", err))
		w.checkExit(p, err)
	})
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) add(line string) {
	_, _ = fmt.Fprintf(t, "time=%s %s\n", time.Now().Format("15:04:05.000"), line)
}

func (t *transcript) Write(line []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(line)
}
