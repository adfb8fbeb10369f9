package trident_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

var graphs = flag.Int("graphs", 100, "how many random graphs to try")

type record = trident.Pair[int, int]

// twin is a stream, with what a sequential evaluator makes of it.
type twin struct {
	stream  trident.Grouped[int, int]
	records []record // Those of the batch in hand.
	// ordered says that its records have one right order: that of their source.
	ordered bool
	all     []record
	sink    *tridenttest.Sink[record]
}

type twinTable struct {
	table trident.Table[int, int]
	rows  map[int]int
}

// randomGraph builds a topology and its evaluator side by side.
type randomGraph struct {
	*rand.Rand
	topology    *trident.Topology
	twins       []*twin
	tables      []*twinTable
	steps       []func() // They evaluate a batch, in order.
	outage      func() bool
	deadLetters int
	dead        *tridenttest.Sink[trident.DeadLetter]
}

func (g *randomGraph) add(stream trident.Grouped[int, int], ordered bool, evaluate func() []record) {
	w := &twin{stream: stream, ordered: ordered}
	g.twins = append(g.twins, w)
	g.steps = append(g.steps, func() {
		w.records = evaluate()
		w.all = append(w.all, w.records...)
	})
}

func (g *randomGraph) pick() *twin  { return g.twins[len(g.twins)-1-g.IntN(min(len(g.twins), 4))] }
func (g *randomGraph) name() string { return fmt.Sprint("n", len(g.twins)) }

func mapped(in []record, f func(record) record) (out []record) {
	for _, r := range in {
		out = append(out, f(r))
	}
	return out
}

// fold applies records to rows, and returns the new values.
func fold(rows map[int]int, in []record, add func(acc, n int) int) (news []record) {
	touched := map[int]bool{}
	for _, r := range in {
		rows[r.Key], touched[r.Key] = add(rows[r.Key], r.Value), true
	}
	for key := range touched {
		news = append(news, pair(key, rows[key]))
	}
	return news
}

const modulus = 1009

func plus(a, b int) int { return (a + b) % modulus }

// chain depends on the order of its terms.
func chain(a, b int) int { return (31*a + b) % modulus }

// aggregator picks a combiner or a reducer, which heeds order if the stream has one.
func (g *randomGraph) aggregator(in *twin) (ops.Aggregator[int, int], func(a, b int) int) {
	switch {
	case g.IntN(2) == 0:
		return ops.Combiner(ops.Self[int], plus), plus
	case in.ordered:
		return ops.Reducer(chain), chain
	}
	return ops.Reducer(plus), plus
}

func (g *randomGraph) stateless(in *twin) {
	switch salt := g.IntN(5) + 2; g.IntN(5) {
	case 0:
		rekey := func(r record) record { return pair(r.Value%salt, plus(r.Key, r.Value)) }
		g.add(trident.Map(in.stream, rekey), in.ordered, func() []record { return mapped(in.records, rekey) })
	case 1:
		keep := func(r record) bool { return r.Value%salt != 0 }
		g.add(in.stream.Filter(keep), in.ordered, func() []record {
			return slices.DeleteFunc(slices.Clone(in.records), func(r record) bool { return !keep(r) })
		})
	case 2:
		g.add(trident.MapValues(in.stream, func(n int) int { return chain(n, salt) }), in.ordered, func() []record {
			return mapped(in.records, func(r record) record { return pair(r.Key, chain(r.Value, salt)) })
		})
	case 3:
		g.add(trident.Each(in.stream, func(_ context.Context, r record, emit func(record)) error {
			emit(r)
			emit(r)
			if g.outage() {
				return errOutage
			} else if r.Value%salt == 0 {
				return trident.BadRecord(errors.New("bad"))
			}
			return nil
		}), in.ordered, func() (out []record) {
			for _, r := range in.records {
				if r.Value%salt == 0 {
					g.deadLetters++
				} else {
					out = append(out, r, r)
				}
			}
			return out
		})
	case 4:
		other := g.pick()
		g.add(trident.Merge(in.stream, other.stream), false, func() []record { return slices.Concat(in.records, other.records) })
	}
}

func (g *randomGraph) move(in *twin) {
	var moved trident.Grouped[int, int]
	switch g.IntN(5) {
	case 0:
		moved = in.stream.Shuffle()
	case 1:
		moved = in.stream.Shuffle().Peek(func(record) {}).Parallelism(1 + g.IntN(5))
	case 2:
		moved = in.stream.Global()
	case 3:
		moved = in.stream.Partition(func(r record) int { return r.Value })
	case 4:
		moved = trident.MapValues(trident.PartitionBy(in.stream, func(r record) int { return r.Key }), func(r record) int { return r.Value })
	}
	g.add(moved, in.ordered, func() []record { return in.records })
}

func (g *randomGraph) withinBatch(in *twin) {
	switch agg, add := g.aggregator(in); g.IntN(4) {
	case 0:
		g.add(trident.AggregateByKey(in.stream, agg), false, func() []record { return fold(map[int]int{}, in.records, add) })
	case 1:
		g.add(trident.GroupBy(trident.Aggregate(trident.Values(in.stream), agg), func(int) int { return 0 }), false, func() []record {
			return fold(map[int]int{}, mapped(in.records, func(r record) record { return pair(0, r.Value) }), add)
		})
	case 2:
		sum := ops.Combiner(ops.Self[int], plus)
		g.add(trident.AggregateByKey(trident.PartitionAggregateByKey(in.stream, sum), sum), false, func() []record { return fold(map[int]int{}, in.records, plus) })
	case 3:
		g.join(in, g.pick())
	}
}

// join sums the rows of a full join by key, so that joins of joins stay small.
func (g *randomGraph) join(left, right *twin) {
	rows := trident.MapValues(trident.FullJoin(left.stream, right.stream), func(j ops.Joined[int, int]) int { return chain(j.Left, j.Right) })
	g.add(trident.AggregateByKey(rows, ops.Combiner(ops.Self[int], plus)), false, func() []record {
		var rows []record
		matched := map[int]bool{}
		for _, l := range left.records {
			for _, r := range right.records {
				if l.Key == r.Key {
					rows, matched[l.Key] = append(rows, pair(l.Key, chain(l.Value, r.Value))), true
				}
			}
		}
		for _, r := range slices.Concat(mapped(left.records, func(l record) record { return pair(l.Key, chain(l.Value, 0)) }), right.records) {
			if !matched[r.Key] {
				rows = append(rows, r)
			}
		}
		return fold(map[int]int{}, rows, plus)
	})
}

func (g *randomGraph) stateful(in *twin) {
	w := &twinTable{rows: map[int]int{}}
	switch kind := g.IntN(4); {
	case kind < 2 && len(g.tables) > 0:
		w = g.tables[g.IntN(len(g.tables))]
		found := trident.MapValues(trident.StateQuery(in.stream, w.table), func(f ops.Found[int, int]) int { return chain(f.Record, f.Value) })
		g.add(found, in.ordered, func() []record {
			return mapped(in.records, func(r record) record { return pair(r.Key, chain(r.Value, w.rows[r.Key])) })
		})
		return
	case kind == 2 && in.ordered:
		g.keyedFunction(in, w)
	default:
		agg, add := g.aggregator(in)
		if w.table = trident.PersistentAggregate(in.stream, g.name(), agg); g.IntN(3) == 0 {
			w.table.Parallelism(1 + g.IntN(5))
		}
		g.add(w.table.NewValues(), false, func() []record { return fold(w.rows, in.records, add) })
	}
	g.tables = append(g.tables, w)
}

func (g *randomGraph) keyedFunction(in *twin, w *twinTable) {
	var out trident.Grouped[int, int]
	out, w.table = trident.EachWithState(in.stream, g.name(), func(_ context.Context, state trident.State[int, int], n int, emit func(int)) error {
		old, _ := state.Get()
		state.Set(chain(old, n))
		if emit(old); n%7 == 0 {
			panic("bad")
		} else if n%5 == 0 {
			state.Delete()
		}
		return nil
	})
	g.add(out, false, func() (out []record) {
		for _, r := range in.records {
			if r.Value%7 == 0 {
				g.deadLetters++
				continue
			}
			out = append(out, pair(r.Key, w.rows[r.Key]))
			if w.rows[r.Key] = chain(w.rows[r.Key], r.Value); r.Value%5 == 0 {
				delete(w.rows, r.Key)
			}
		}
		return out
	})
}

func TestRandomGraphsAgreeWithASequentialEvaluator(t *testing.T) {
	for seed := range uint64(*graphs) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) { tryRandomGraph(t, seed) })
		})
	}
}

func tryRandomGraph(t *testing.T, seed uint64) {
	var mu sync.Mutex
	faults, budget := rand.New(rand.NewPCG(seed, 1)), 0
	roll := func(n int) int {
		mu.Lock()
		defer mu.Unlock()
		if rolled := faults.IntN(n); rolled < 2 && budget > 0 {
			budget--
			return rolled
		}
		return n
	}
	g := newRandomGraph(seed, func() bool { return roll(200) == 0 })
	store := newStore(t)
	var h *trident.Handle
	for last := false; !last; {
		last = g.IntN(2) == 0
		options := []trident.Option{
			trident.WithDrain(), trident.WithParallelism(1 + g.IntN(5)), trident.WithInFlight(1 + g.IntN(5)), trident.WithCacheSize(1 << (10 + g.IntN(15))),
		}
		if plan, err := g.topology.Plan(options...); err == nil {
			t.Log(plan)
		}
		budget = 6
		ctx, kill := context.WithCancel(t.Context())
		dying := hooked{flaky(store, func() int { return roll(10) }), func(op string, write func() error) error {
			err := write()
			if op == "commit" && !last {
				kill()
			}
			return err
		}}
		h = start(ctx, t, g.topology, dying, options...)
		if err := h.Wait(); last || !errors.Is(err, context.Canceled) {
			must(t, err)
		}
		kill()
	}

	g.check(t, h)
}

func newRandomGraph(seed uint64, outage func() bool) *randomGraph {
	g := &randomGraph{Rand: rand.New(rand.NewPCG(seed, 0)), topology: trident.New("random"), outage: outage}

	// Both sources give as many records to each batch, so the batches are the same
	// in the engine and the evaluator, whatever is retried.
	perBatch, batches := 1+g.IntN(40), 1+g.IntN(6)
	var current int
	for _, name := range []string{"a", "b"} {
		records := make([]record, perBatch*batches)
		for i := range records {
			records[i] = pair(g.IntN(12), g.IntN(modulus))
		}
		source := watched[record]{tridenttest.NewFeed(records...), func(l batch.Limit) batch.Limit { return batch.Limit{Records: perBatch, Bytes: l.Bytes} }}
		g.add(trident.From(g.topology, name, source), true, func() []record { return records[current*perBatch:][:perBatch] })
	}
	for range 3 + g.IntN(12) {
		[]func(*twin){g.stateless, g.move, g.withinBatch, g.stateful, g.stateful}[g.IntN(5)](g.pick())
	}
	for i, w := range g.twins {
		if i == len(g.twins)-1 || g.IntN(3) == 0 {
			w.sink = collect(w.stream, fmt.Sprint("out", i))
		}
	}
	g.dead = collect(g.topology.DeadLetters(), "dead")
	for current = range batches {
		for _, step := range g.steps {
			step()
		}
	}
	return g
}

func (g *randomGraph) check(t *testing.T, h *trident.Handle) {
	for _, w := range g.tables {
		if got := rows(t, h, w.table); !maps.Equal(got, w.rows) {
			t.Errorf("table: got %v, want %v", got, w.rows)
		}
	}
	for _, w := range g.twins {
		if w.sink != nil && w.ordered {
			equal(t, w.sink.Records(), w.all)
		} else if w.sink != nil {
			sameRows(t, w.sink.Records(), w.all)
		}
	}
	equal(t, len(g.dead.Records()), g.deadLetters)
}
