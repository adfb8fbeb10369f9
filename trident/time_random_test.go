package trident_test

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// timeGraph has every kind of window and join over two shuffled streams, with a brute-force check of each.
type timeGraph struct {
	*rand.Rand
	topology    *trident.Topology
	left, right []hit
	lefts       trident.Grouped[string, hit]
	rights      trident.Grouped[string, hit]
	// No record arrives after one that is more than disorder seconds later.
	disorder   int64
	keys, most int // Of each stream's records.
	names      int
	checks     []func(*testing.T, *trident.Handle)
}

type windowKey = trident.WindowKey[string]

func newTimeGraph(seed uint64) *timeGraph {
	g := &timeGraph{Rand: rand.New(rand.NewPCG(seed, 0)), topology: trident.New("test")}
	g.disorder = []int64{0, 5, 40, 300}[g.IntN(4)]
	g.keys, g.most = 4, 80
	if seed%3 == 2 { // A key's sessions, slices and waiting records then outgrow its row.
		g.keys, g.most = 1, 280
	}
	g.left, g.right = g.hits(0), g.hits(1000)
	g.lefts = byKey(trident.From(g.topology, "left", tridenttest.NewFeed(g.left...)))
	g.rights = byKey(trident.From(g.topology, "right", tridenttest.NewFeed(g.right...)))
	for _, add := range []func(){
		g.tumbling, g.sliding, g.sessions, g.counted, g.intervalJoin, g.asOfJoin, g.dedup,
		g.streamJoin, g.distinct, g.collected, g.inOrder,
	} {
		add()
	}
	return g
}

// hits have different times, and an N that tells them apart.
func (g *timeGraph) hits(firstN int) (all []hit) {
	arrival := map[hit]int64{}
	for i, t := range g.Perm(300)[:g.most-g.IntN(80)] {
		all = append(all, hit{Key: fmt.Sprint("k", g.IntN(g.keys)), At: int64(t) - 50, N: firstN + i + 1})
		arrival[all[i]] = all[i].At + g.Int64N(g.disorder+1)
	}
	slices.SortStableFunc(all, func(a, b hit) int { return cmp.Compare(arrival[a], arrival[b]) })
	return all
}

func (g *timeGraph) name() string {
	g.names++
	return fmt.Sprint("n", g.names)
}

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }

func (g *timeGraph) patient() trident.Clock[hit] { return hitTime.Lag(seconds(g.disorder)) }

// hasty may make records late.
func (g *timeGraph) hasty() trident.Clock[hit] { return hitTime.Lag(seconds(g.Int64N(g.disorder + 1))) }

func (g *timeGraph) sum() ops.Aggregator[hit, int] {
	if g.IntN(2) == 0 {
		return ops.Reducer(func(sum int, h hit) int { return sum + h.N })
	}
	return ops.On(func(h hit) int { return h.N }, ops.Sum[int]())
}

func (g *timeGraph) keep() (_ trident.Keep, forever bool) {
	if g.IntN(2) == 0 {
		return trident.KeepForever(), true
	}
	return trident.KeepFor(seconds(g.Int64N(30))), false
}

func without(all, late []hit) []hit {
	return slices.DeleteFunc(slices.Clone(all), func(h hit) bool { return slices.Contains(late, h) })
}

func inWindows(hits []hit, size, slide int64) map[windowKey]int {
	sums := map[windowKey]int{}
	for start := -100 * slide; start < 300; start += slide {
		for _, h := range hits {
			if h.At >= start && h.At < start+size {
				sums[windowKey{Key: h.Key, Window: span(start, start+size)}] += h.N
			}
		}
	}
	return sums
}

// expect demands that each revision replaces what stood, and that what stands in the end is as wanted.
func (g *timeGraph) expect(what string, s trident.Grouped[string, ops.Result[int]], want func() map[windowKey]int) {
	sink := collect(s, g.name())
	g.checks = append(g.checks, func(t *testing.T, _ *trident.Handle) {
		standing := map[windowKey]int{}
		for _, r := range sink.Records() {
			for _, old := range r.Value.Replaces {
				if key := (windowKey{Key: r.Key, Window: old.Window}); standing[key] != old.Value {
					t.Errorf("%s: %v replaces %d", what, r, standing[key])
				}
				delete(standing, windowKey{Key: r.Key, Window: old.Window})
			}
			standing[windowKey{Key: r.Key, Window: r.Value.Window}] += r.Value.Value
		}
		if !maps.Equal(standing, want()) {
			t.Errorf("%s:\n got %v\nwant %v", what, standing, want())
		}
	})
}

func (g *timeGraph) tumbling() {
	size := 1 + g.Int64N(30)
	keep, forever := g.keep()
	w := trident.Window(trident.Merge(g.lefts, g.rights), g.name(), g.hasty(), ops.Tumbling(seconds(size)), keep, g.sum())
	late := collect(trident.Values(w.Late), g.name())
	counted := func() []hit { return without(slices.Concat(g.left, g.right), late.Records()) }
	g.expect("tumbling", w.Results, func() map[windowKey]int { return inWindows(counted(), size, size) })

	ends := trident.EventTime(func(r ops.Result[int]) time.Time { return r.Window.Start })
	net := ops.On(func(r ops.Result[int]) int { return ops.Net(r, ops.Self) }, ops.Sum[int]())
	rolled := trident.Window(w.Results, g.name(), ends, ops.Tumbling(seconds(3*size)), trident.KeepForever(), net)
	g.expect("rolled up", rolled.Results, func() map[windowKey]int { return inWindows(counted(), 3*size, 3*size) })

	g.checks = append(g.checks, func(t *testing.T, h *trident.Handle) {
		if forever {
			has(t, late)
			equal(t, rows(t, h, w.Table), inWindows(counted(), size, size))
		}
	})
}

func (g *timeGraph) sliding() {
	slide, clock := 1+g.Int64N(10), g.hasty()
	size := slide + g.Int64N(25)
	keep, forever := g.keep()
	if !forever {
		clock = g.patient()
	}
	w := trident.Window(g.lefts, g.name(), clock, ops.Sliding(seconds(size), seconds(slide)), keep, g.sum())
	g.expect("sliding", w.Results, func() map[windowKey]int { return inWindows(g.left, size, slide) })
}

func (g *timeGraph) sessions() {
	gap := 1 + g.Int64N(25)
	if g.keys == 1 {
		gap = 1 + g.Int64N(2)
	}
	keep, forever := g.keep()
	w := trident.SessionWindow(g.lefts, g.name(), g.hasty(), seconds(gap), keep, g.sum())
	late := collect(trident.Values(w.Late), g.name())
	want := func() map[windowKey]int {
		hits, sums := g.left, map[windowKey]int{}
		if !forever {
			hits = without(hits, late.Records())
		}
		hits = slices.SortedFunc(slices.Values(hits), func(a, b hit) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.At, b.At)) })
		for first, sum, i := 0, 0, 0; i < len(hits); i++ {
			if sum += hits[i].N; i+1 == len(hits) || hits[i+1].Key != hits[i].Key || hits[i+1].At >= hits[i].At+gap {
				sums[windowKey{Key: hits[i].Key, Window: span(hits[first].At, hits[i].At+gap)}], first, sum = sum, i+1, 0
			}
		}
		return sums
	}
	g.expect("sessions", w.Results, want)
	g.checks = append(g.checks, func(t *testing.T, h *trident.Handle) {
		kept := map[windowKey]int{}
		for key, sessions := range rows(t, h, w.Table) {
			if !slices.IsSortedFunc(sessions, func(a, b ops.Session[int]) int { return a.Window.Start.Compare(b.Window.Start) }) {
				t.Errorf("the sessions of %s are out of order", key)
			}
			for _, s := range sessions {
				kept[windowKey{Key: key, Window: s.Window}] = s.Value
			}
		}
		if forever {
			equal(t, kept, want())
		}
	})
}

func (g *timeGraph) counted() {
	slide := 1 + g.IntN(4)
	size := slide + g.IntN(5)
	if g.keys == 1 {
		size += 20 + g.IntN(100)
	}
	results, _ := trident.CountWindow(g.lefts, g.name(), size, slide, g.sum())
	sink, seen := collect(results, g.name()), map[string][]int{}
	var want []trident.Pair[string, int]
	for _, h := range g.left {
		if seen[h.Key] = append(seen[h.Key], h.N); len(seen[h.Key]) == size {
			sum := 0
			for _, n := range seen[h.Key] {
				sum += n
			}
			want, seen[h.Key] = append(want, pair(h.Key, sum)), seen[h.Key][slide:]
		}
	}
	g.checks = append(g.checks, func(t *testing.T, _ *trident.Handle) { has(t, sink, want...) })
}

type joinedHits = ops.Joined[hit, hit]

func (g *timeGraph) intervalJoin() {
	before, after, outerLeft, outerRight := g.Int64N(20), g.Int64N(20), g.IntN(2) == 0, g.IntN(2) == 0
	left, right := trident.By(g.lefts, g.hasty()), trident.By(g.rights, g.hasty())
	if outerLeft {
		left = left.Outer()
	}
	if outerRight {
		right = right.Outer()
	}
	j := trident.IntervalJoin(left, right, g.name(), seconds(before), seconds(after))
	sink := collect(trident.Values(j.Results), g.name())
	late := collect(trident.Map(trident.Values(j.Late), func(j joinedHits) hit { return cmp.Or(j.Left, j.Right) }), g.name())
	g.checks = append(g.checks, func(t *testing.T, _ *trident.Handle) {
		lefts, rights := without(g.left, late.Records()), without(g.right, late.Records())
		var want []joinedHits
		var met []hit
		for _, l := range lefts {
			for _, r := range rights {
				if l.Key == r.Key && r.At >= l.At-before && r.At <= l.At+after {
					want, met = append(want, joinedHits{Left: l, Right: r, HasLeft: true, HasRight: true}), append(met, l, r)
				}
			}
		}
		for _, h := range without(slices.Concat(lefts, rights), met) {
			if h.N <= 1000 && outerLeft {
				want = append(want, joinedHits{Left: h, HasLeft: true})
			} else if h.N > 1000 && outerRight {
				want = append(want, joinedHits{Right: h, HasRight: true})
			}
		}
		sameRows(t, sink.Records(), want)
	})
}

func (g *timeGraph) asOfJoin() {
	sink := collect(trident.Values(trident.AsOfJoin(trident.By(g.lefts, g.patient()), trident.By(g.rights, g.patient()), g.name()).Results), g.name())
	var want []joinedHits
	for _, l := range g.left {
		j := joinedHits{Left: l, HasLeft: true}
		for _, r := range g.right {
			if r.Key == l.Key && r.At <= l.At && (!j.HasRight || r.At > j.Right.At) {
				j.Right, j.HasRight = r, true
			}
		}
		want = append(want, j)
	}
	g.checks = append(g.checks, func(t *testing.T, _ *trident.Handle) { sameRows(t, sink.Records(), want) })
}

func (g *timeGraph) dedup() {
	within := 1 + g.Int64N(30)
	sink := collect(trident.Values(trident.Dedup(g.lefts, g.name(), g.patient(), seconds(within))), g.name())
	var want []hit
	for _, h := range g.left {
		if !slices.ContainsFunc(want, func(seen hit) bool { return seen.Key == h.Key && max(seen.At-h.At, h.At-seen.At) < within }) {
			want = append(want, h)
		}
	}
	g.checks = append(g.checks, func(t *testing.T, _ *trident.Handle) { has(t, sink, want...) })
}

func (g *timeGraph) streamJoin() {
	some := func(p trident.Pair[string, hit]) bool { return p.Value.N%5 == 0 }
	sink := collect(trident.Values(trident.JoinStreams(g.lefts, g.rights.Filter(some), g.name(), trident.KeepForever())), g.name())
	var want []joinedHits
	for _, l := range g.left {
		for _, r := range g.right {
			if l.Key == r.Key && r.N%5 == 0 {
				want = append(want, joinedHits{Left: l, Right: r, HasLeft: true, HasRight: true})
			}
		}
	}
	g.checks = append(g.checks, func(t *testing.T, _ *trident.Handle) { sameRows(t, sink.Records(), want) })
}

// overWindows is inWindows for any function of a window's records, which it gets in the order of time.
func overWindows(hits []hit, size, slide int64, f func([]hit) int) map[windowKey]int {
	results := map[windowKey]int{}
	for w := range inWindows(hits, size, slide) {
		results[w] = f(slices.DeleteFunc(inTimeOrder(hits), func(h hit) bool {
			return h.Key != w.Key || h.At < w.Window.Start.Unix() || h.At >= w.Window.End.Unix()
		}))
	}
	return results
}

func inTimeOrder(hits []hit) []hit {
	return slices.SortedStableFunc(slices.Values(hits), func(a, b hit) int { return cmp.Compare(a.At, b.At) })
}

func (g *timeGraph) distinct() {
	members := 1 + g.IntN(200)
	member := func(h hit) string { return fmt.Sprint("member ", h.N%members) }
	count := func(hits []hit) int {
		set := map[string]bool{}
		for _, h := range hits {
			set[member(h)] = true
		}
		return len(set)
	}
	slide := 10 + g.Int64N(100)
	size := slide * (1 + g.Int64N(3))
	w := trident.WindowDistinct(g.lefts, g.name(), g.hasty(), ops.Sliding(seconds(size), seconds(slide)), trident.KeepForever(), member)
	results := trident.MapValues(w.Results, func(r ops.Result[int64]) ops.Result[int] {
		as := ops.Result[int]{Window: r.Window, Value: int(r.Value)}
		for _, old := range r.Replaces {
			as.Replaces = append(as.Replaces, ops.Replaced[int]{Window: old.Window, Value: int(old.Value)})
		}
		return as
	})
	g.expect("distinct", results, func() map[windowKey]int { return overWindows(g.left, size, slide, count) })

	table := trident.CountDistinct(trident.MapValues(g.lefts, member), g.name())
	want := map[string]int64{}
	for w, n := range overWindows(g.left, 1000, 100, count) {
		want[w.Key] = max(want[w.Key], int64(n))
	}
	g.checks = append(g.checks, func(t *testing.T, h *trident.Handle) { equal(t, rows(t, h, table), want) })
}

// digest depends on the order of the records.
func digest(hits []hit) (sum int) {
	for _, h := range hits {
		sum = (sum*31 + h.N) % 1_000_003
	}
	return sum
}

func (g *timeGraph) collected() {
	slide, clock := 5+g.Int64N(50), g.hasty()
	size := slide + g.Int64N(100)
	keep, forever := g.keep()
	if !forever {
		clock = g.patient()
	}
	w := trident.WindowRecords(g.lefts, g.name(), clock, ops.Sliding(seconds(size), seconds(slide)), keep,
		func(_ string, _ ops.Window, records iter.Seq[hit]) (int, error) {
			return digest(slices.Collect(records)), nil
		})
	g.expect("collected", w.Results, func() map[windowKey]int { return overWindows(g.left, size, slide, digest) })
}

func (g *timeGraph) inOrder() {
	step := trident.EachInOrder(g.lefts, g.name(), g.hasty(), func(_ context.Context, s trident.TimedState[string, []hit], h hit, _ func(int)) error {
		before, _ := s.Get()
		s.Set(append(before, h))
		return nil
	}, nil)
	late := collect(trident.Values(step.Late), g.name())
	patient := trident.EachInOrder(g.lefts, g.name(), g.patient(), func(context.Context, trident.TimedState[string, int], hit, func(int)) error { return nil }, nil)
	noneLate := collect(trident.Values(patient.Late), g.name())
	g.checks = append(g.checks, func(t *testing.T, h *trident.Handle) {
		want := map[string][]hit{}
		for _, h := range inTimeOrder(without(g.left, late.Records())) {
			want[h.Key] = append(want[h.Key], h)
		}
		equal(t, rows(t, h, step.Table), want)
		has(t, noneLate)
	})
}

func (g *timeGraph) options() []trident.Option {
	return []trident.Option{
		trident.WithDrain(), trident.WithBatchSize(2 << g.IntN(7)), trident.WithParallelism(1 + g.IntN(4)),
		trident.WithInFlight(1 + g.IntN(4)), trident.WithCacheSize(1 << (14 + g.IntN(10))),
	}
}

func (g *timeGraph) check(t *testing.T, h *trident.Handle) {
	for _, check := range g.checks {
		check(t, h)
	}
}

func TestWindowsAndJoinsAgreeWithBruteForce(t *testing.T) {
	for seed := range uint64(*graphs / 4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				g := newTimeGraph(seed)
				g.check(t, drainThroughFaults(t, g.Rand, g.topology, newStore(t), g.options))
			})
		})
	}
}

func TestWindowsAndJoinsAgreeWithBruteForceOnACluster(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for seed := range uint64(*graphs / 25) {
		g := newTimeGraph(seed)
		workers := s.gather(t, 3, g.topology, fmt.Sprint("seed", seed), g.options)
		resume(t, workers[0])
		_ = workers[1].Await(t.Context(), 2) // The drain may end sooner.
		workers[seed%2].crash()
		must(t, workers[2].Wait())
		g.check(t, workers[2].Handle)
	}
}
