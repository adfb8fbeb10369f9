package trident_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// edit changes a row of a base table: 0 is the orders, whose values name customers, and 1 the customers.
type edit struct {
	Number, Table, Key int
	Change             ops.Change[int]
}

type (
	numbers     = map[int]int
	numberTable = trident.Table[int, int]
)

// tableChange is a change of any table of a graph. Table -1 has the number of edits so far.
type tableChange struct {
	Table, Key int
	Change     ops.Change[int]
}

const customers = 12

// derivedGraph is a random graph of tables, each with a function that computes it from scratch.
type derivedGraph struct {
	*rand.Rand
	topology  *trident.Topology
	tables    []numberTable
	recompute []func(earlier []numbers) numbers
}

func newDerivedGraph(seed uint64, size int, feed batch.Source[edit], sink batch.Sink[tableChange]) *derivedGraph {
	g := &derivedGraph{Rand: rand.New(rand.NewPCG(seed, 2)), topology: trident.New("test")}
	edits := trident.From(g.topology, "in", feed)
	for base := range 2 {
		own := trident.GroupBy(edits.Filter(func(e edit) bool { return e.Table == base }), func(e edit) int { return e.Key })
		g.add(trident.TableOf(trident.MapValues(own, func(e edit) ops.Change[int] { return e.Change }), fmt.Sprint("t", base)), nil)
	}
	g.addForeignKeyJoin("orders", 0, 1)
	for len(g.tables) < size {
		g.addAny(fmt.Sprint("t", len(g.tables)))
	}

	tagged := func(number int, table numberTable) trident.Stream[tableChange] {
		return trident.Map(trident.Changes(table), func(p trident.Pair[int, ops.Change[int]]) tableChange {
			return tableChange{number, p.Key, p.Value}
		})
	}
	byZero := trident.GroupBy(edits, func(edit) int { return 0 })
	all := tagged(-1, trident.PersistentAggregate(byZero, "edits", ops.On(func(e edit) int { return e.Number }, ops.Max[int]())))
	for i, table := range g.tables {
		all = trident.Merge(all, tagged(i, table))
	}
	all.To("changes", sink)
	return g
}

func (g *derivedGraph) add(table numberTable, recompute func([]numbers) numbers) {
	if g.IntN(5) == 0 {
		table.Parallelism(1 + g.IntN(3))
	}
	g.tables = append(g.tables, table)
	g.recompute = append(g.recompute, recompute)
}

// asNumbers lets a table of any values be an input in its turn.
func asNumbers[V any](table trident.Table[int, V], name string, number func(V) int) numberTable {
	return trident.MapRows(table, name+"-numbers", func(_ int, value V) int { return number(value) })
}

func joinedNumber(j ops.Joined[int, int]) int {
	return (j.Left*7 + j.Right*3 + map[bool]int{true: 1}[j.HasLeft] + map[bool]int{true: 2}[j.HasRight]) % 1000
}

func (g *derivedGraph) addAny(name string) {
	// Half take the orders, so that some groups are large.
	a, b := g.IntN(len(g.tables))*g.IntN(2), g.IntN(len(g.tables))
	switch kind := g.IntN(8); kind {
	case 0:
		keep := func(key, value int) bool { return (key+value)%3 > 0 }
		g.add(trident.FilterRows(g.tables[a], name, keep), func(t []numbers) numbers {
			kept := maps.Clone(t[a])
			maps.DeleteFunc(kept, func(key, value int) bool { return !keep(key, value) })
			return kept
		})
	case 1, 2:
		g.addJoin(name, a, b)
	case 3:
		g.addForeignKeyJoin(name, a, b)
	default:
		g.addGroups(name, a)
	}
}

func (g *derivedGraph) addJoin(name string, a, b int) {
	kind := g.IntN(3)
	join := []func(l, r numberTable, name string) trident.Table[int, ops.Joined[int, int]]{
		trident.JoinRows[int, int, int], trident.LeftJoinRows[int, int, int], trident.FullJoinRows[int, int, int],
	}[kind]
	g.add(asNumbers(join(g.tables[a], g.tables[b], name), name, joinedNumber), func(t []numbers) numbers {
		joined := numbers{}
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(t[a])), maps.Keys(t[b])) {
			var j ops.Joined[int, int]
			j.Left, j.HasLeft = t[a][key]
			j.Right, j.HasRight = t[b][key]
			if (j.HasLeft || kind == 2) && (j.HasRight || kind > 0) {
				joined[key] = joinedNumber(j)
			}
		}
		return joined
	})
}

func (g *derivedGraph) addForeignKeyJoin(name string, a, b int) {
	foreignKey := func(_, value int) (int, bool) { return value % customers, value%17 > 0 }
	join, keepsLeft := trident.JoinRowsOn[int, int, int, int], g.IntN(2) == 0
	if keepsLeft {
		join = trident.LeftJoinRowsOn[int, int, int, int]
	}
	g.add(asNumbers(join(g.tables[a], g.tables[b], name, foreignKey), name, joinedNumber), func(t []numbers) numbers {
		joined := numbers{}
		for key, value := range t[a] {
			j := ops.Joined[int, int]{Left: value, HasLeft: true}
			if foreign, ok := foreignKey(key, value); ok {
				j.Right, j.HasRight = t[b][foreign]
			}
			if j.HasRight || keepsLeft {
				joined[key] = joinedNumber(j)
			}
		}
		return joined
	})
}

func (g *derivedGraph) addGroups(name string, a int) {
	type row = trident.Pair[int, int]
	groups := []int{1, 1, 3, 40}[g.IntN(4)]
	groupOf := func(key, value int) int { return (key/4 + value/300) % groups }
	group := func(key, value int) (int, int) { return groupOf(key, value), value }
	digest := func(top []row) (n int) {
		for _, r := range top {
			n = (n*31 + r.Key*5 + r.Value) % 1000
		}
		return n
	}
	sum := func(rows []row) (sum int) {
		for _, r := range rows {
			sum += r.Value
		}
		return sum
	}

	in := g.tables[a]
	var table numberTable
	var result func(best []row) int
	switch g.IntN(7) {
	case 0:
		table, result = trident.AggregateRows(in, name, group, ops.Sum[int]()), sum
	case 1:
		table = asNumbers(trident.AggregateRows(in, name, group, ops.Both(ops.Count[int](), ops.Sum[int]())), name,
			func(both ops.Two[int64, int]) int { return int(both.First) + both.Second })
		result = func(rows []row) int { return len(rows) + sum(rows) }
	case 2:
		table, result = trident.AggregateRows(in, name, group, ops.Max[int]()), func(rows []row) int { return rows[0].Value }
	case 3:
		table, result = trident.AggregateRows(in, name, group, ops.Min[int]()), func(rows []row) int { return rows[len(rows)-1].Value }
	case 4:
		table = asNumbers(trident.AggregateRows(in, name, group, ops.Mean[int]()), name,
			func(mean ops.Average) int { return int(mean.Sum) + int(mean.Count) })
		result = func(rows []row) int { return len(rows) + sum(rows) }
	case 5:
		table = asNumbers(trident.CountDistinctRows(in, name, group), name, func(n int64) int { return int(n) })
		result = func(rows []row) int {
			return len(slices.CompactFunc(rows, func(a, b row) bool { return a.Value == b.Value }))
		}
	default:
		table = asNumbers(trident.TopRows(in, name, 3, groupOf, cmp.Compare[int]), name, digest)
		result = func(rows []row) int { return digest(rows[:min(3, len(rows))]) }
	}
	g.add(table, func(t []numbers) numbers {
		members, results := map[int][]row{}, numbers{}
		for key, value := range t[a] {
			members[groupOf(key, value)] = append(members[groupOf(key, value)], pair(key, value))
		}
		for group, rows := range members {
			slices.SortFunc(rows, func(a, b row) int { return cmp.Or(b.Value-a.Value, a.Key-b.Key) })
			results[group] = result(rows)
		}
		return results
	})
}

// randomEdits lets the orders grow and shrink by turns. Orders change their customers, and customers go and come back.
func randomEdits(r *rand.Rand, n int) (edits []edit) {
	keys := []int{60, 200, 900}[r.IntN(3)]
	for i := range n {
		e := edit{Number: i + 1, Key: r.IntN(keys), Change: ops.Upsert(r.IntN(1000))}
		shrinking := i >= n*7/10 && i < n*9/10
		switch {
		case r.IntN(12) == 0:
			e.Table, e.Key = 1, r.IntN(customers)
		case shrinking:
			e.Key = i % keys
		}
		if shrinking && e.Table == 0 || r.IntN(5) == 0 {
			e.Change = ops.Deletion[int]()
		}
		edits = append(edits, e)
	}
	return edits
}

// commitLog is a sink that keeps each commit's output apart.
type commitLog[T any] struct {
	hookedSink[T]
	mu      sync.Mutex
	commits [][]T
}

func newCommitLog[T any]() *commitLog[T] {
	l := &commitLog[T]{}
	l.hookedSink = hookedSink[T]{tridenttest.NewSink[T](), func(out batch.Output[T], write func() error) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		err := write()
		if err == nil {
			l.commits = append(l.commits, slices.Clone(out.Records))
		}
		return err
	}}
	return l
}

// check replays the changes, and compares all tables with a recomputation after each commit. Those from number
// early on were added after so many edits. Until the next edit they may lack rows, but have none that is wrong.
func (g *derivedGraph) check(t *testing.T, h *trident.Handle, edits []edit, commits [][]tableChange, early, addedAt int) {
	got, want, applied := make([]numbers, len(g.tables)), make([]numbers, len(g.tables)), 0
	for i := range got {
		got[i], want[i] = numbers{}, numbers{}
	}
	apply := func(table numbers, key int, c ops.Change[int]) {
		if delete(table, key); c.HasNew {
			table[key] = c.New
		}
	}
	for n, changes := range commits {
		for _, c := range changes {
			if c.Table < 0 {
				for ; applied < c.Change.New; applied++ {
					apply(want[edits[applied].Table], edits[applied].Key, edits[applied].Change)
				}
				continue
			}
			if old, had := got[c.Table][c.Key]; c.Change.Old != old || c.Change.HasOld != had || had == c.Change.HasNew && old == c.Change.New {
				t.Fatalf("commit %d has the change %+v, of a row that was %d, %t", n, c, old, had)
			}
			apply(got[c.Table], c.Key, c.Change)
		}
		for i, recompute := range g.recompute {
			if recompute != nil {
				want[i] = recompute(want)
			}
			expected := maps.Clone(want[i])
			if i >= early && applied <= addedAt {
				maps.DeleteFunc(expected, func(key, _ int) bool { _, has := got[i][key]; return !has })
			}
			if !maps.Equal(got[i], expected) {
				t.Fatalf("after commit %d and %d edits, table %d is\n%v\nand should be\n%v", n, applied, i, got[i], expected)
			}
		}
	}
	equal(t, applied, len(edits))
	for i, table := range g.tables {
		equal(t, rows(t, h, table), want[i])
	}
}

// checkDerivedGraph runs a graph on some edits, and then one with more tables on the rest.
func checkDerivedGraph(t *testing.T, seed uint64, run func(*rand.Rand, *trident.Topology, func() []trident.Option) *trident.Handle) {
	const early, late, addedAt = 7, 11, 900
	r := rand.New(rand.NewPCG(seed, 3))
	options := func() []trident.Option {
		return []trident.Option{
			trident.WithDrain(), trident.WithBatchSize(8 << r.IntN(7)), trident.WithParallelism(1 + r.IntN(4)),
			trident.WithInFlight(1 + r.IntN(4)), trident.WithCacheSize(1 << (17 + r.IntN(8))),
		}
	}
	edits := randomEdits(r, 1800)
	feed, sink := tridenttest.NewFeed(edits[:addedAt]...), newCommitLog[tableChange]()
	run(r, newDerivedGraph(seed, early, feed, sink).topology, options)
	feed.Add(edits[addedAt:]...)
	g := newDerivedGraph(seed, late, feed, sink)
	g.check(t, run(r, g.topology, options), edits, sink.commits, early, addedAt)
}

func TestDerivedTablesAgreeWithARecomputationAtEachCommit(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*graphs / 8) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			store := newStore(t)
			if seed%6 == 5 {
				store = succeeds[*redis.Store](t)(redis.Open(redistest.Start(t).LossyURL()))
				t.Cleanup(func() { must(t, store.Close()) })
			}
			checkDerivedGraph(t, seed, func(r *rand.Rand, topology *trident.Topology, options func() []trident.Option) *trident.Handle {
				return drainThroughFaults(t, r, topology, store, options)
			})
			report, err := state.Check(t.Context(), store, "test", state.CheckOptions{})
			must(t, err)
			sameRows(t, report.Damage, nil)
		})
	}
}

func TestDerivedTablesAgreeWithARecomputationOnACluster(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for seed := range uint64(*graphs / 50) {
		checkDerivedGraph(t, seed, func(r *rand.Rand, topology *trident.Topology, options func() []trident.Option) *trident.Handle {
			workers := s.gather(t, 3, topology, fmt.Sprint("seed", seed), options)
			resume(t, workers[0])
			_ = workers[1].Await(t.Context(), workers[1].Health().TxID+3) // The drain may end sooner.
			crashed := r.IntN(2)
			workers[crashed].crash()
			must(t, workers[1-crashed].Wait())
			must(t, workers[2].Wait())
			return workers[2].Handle
		})
	}
}
