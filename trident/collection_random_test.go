package trident_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// script is one call of a keyed function. Its seed picks what it does to the key's map and list.
type script struct {
	Key  string
	Seed uint64
	Ends callEnd
}

type callEnd int

const (
	returns callEnd = iota
	refuses
	panics
	failsOnce
)

// The methods that a script calls, which the real collections and their models both have.
type (
	anyMap interface {
		Len() int
		Get(int) (string, bool)
		Set(int, string)
		Delete(int) bool
		DeleteRange(from, until int)
		DeleteBefore(int)
		Clear()
		First() (int, string, bool)
		Last() (int, string, bool)
		Range(from, until int) iter.Seq2[int, string]
		Before(int) iter.Seq2[int, string]
	}
	anyList interface {
		Len() int
		Append(string)
		At(int) string
		Set(int, string)
		PopFirst() (string, bool)
		PopLast() (string, bool)
		DropFirst(int)
		Clear()
		Backward() iter.Seq2[int, string]
	}
)

// play returns all that the script has seen.
func (s script) play(m anyMap, l anyList) string {
	r := rand.New(rand.NewPCG(s.Seed, 0))
	var seen strings.Builder
	see := func(things ...any) { fmt.Fprintf(&seen, "%.20v ", things) }
	entry := func() int { return r.IntN(2000) - 1000 }
	value := func() string { // Some are empty, and some larger than a page.
		return strings.Repeat(fmt.Sprint(r.IntN(1000)), []int{0, 1, 1, 1, 9, 9, 40, 500}[r.IntN(8)])
	}
	for range 1 + r.IntN(4) {
		from := entry()
		switch r.IntN(16) {
		case 0, 1, 2:
			for range r.IntN(60) {
				m.Set(entry(), value())
			}
		case 3:
			see(m.Get(from))
			see(m.Delete(from))
		case 4:
			m.DeleteRange(from, from+r.IntN(300)-20)
		case 5:
			see(m.First())
			see(m.Last())
		case 6: // A loop that changes what it walks.
			for e, v := range m.Range(from, from+r.IntN(200)) {
				see(e, v)
				m.Delete(e + r.IntN(9) - 4)
				m.Set(e-r.IntN(500), value())
			}
		case 7:
			for e, v := range m.Before(from) {
				if see(e, v); r.IntN(40) == 0 {
					break
				}
			}
		case 8, 9, 10:
			for range r.IntN(60) {
				l.Append(value())
			}
		case 11:
			see(l.PopFirst())
			see(l.PopLast())
		case 12:
			l.DropFirst(r.IntN(90) - 10)
		case 13:
			if l.Len() > 0 {
				see(l.At(r.IntN(l.Len())))
				l.Set(r.IntN(l.Len()), value())
			}
		case 14:
			for i, v := range l.Backward() {
				if see(i, v); r.IntN(40) == 0 {
					break
				}
			}
		default:
			map[int]func(){0: m.Clear, 1: l.Clear, 2: func() { m.DeleteBefore(from) }, 3: func() {}}[min(3, r.IntN(10))]()
		}
		see(m.Len(), l.Len())
	}
	return seen.String()
}

type modelMap map[int]string

func (m modelMap) Len() int             { return len(m) }
func (m modelMap) Set(e int, v string)  { m[e] = v }
func (m modelMap) Clear()               { clear(m) }
func (m modelMap) DeleteBefore(end int) { m.DeleteRange(-1e9, end) }
func (m modelMap) keys() []int          { return slices.Sorted(maps.Keys(m)) }

func (m modelMap) Get(e int) (string, bool) {
	v, ok := m[e]
	return v, ok
}

func (m modelMap) Delete(e int) bool {
	_, ok := m[e]
	delete(m, e)
	return ok
}

func (m modelMap) DeleteRange(from, until int) {
	maps.DeleteFunc(m, func(e int, _ string) bool { return e >= from && e < until })
}

func (m modelMap) First() (int, string, bool) { return m.at(0) }
func (m modelMap) Last() (int, string, bool)  { return m.at(len(m) - 1) }

func (m modelMap) at(i int) (int, string, bool) {
	if len(m) == 0 {
		return 0, "", false
	}
	e := m.keys()[i]
	return e, m[e], true
}

func (m modelMap) Range(from, until int) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for e := from; e < until; e++ {
			if v, ok := m[e]; ok && !yield(e, v) {
				return
			}
		}
	}
}

func (m modelMap) Before(until int) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for _, e := range slices.Backward(m.keys()) {
			if e < until && !yield(e, m[e]) {
				return
			}
		}
	}
}

type modelList struct{ all []string }

func (l *modelList) Len() int                         { return len(l.all) }
func (l *modelList) Append(v string)                  { l.all = append(l.all, v) }
func (l *modelList) At(i int) string                  { return l.all[i] }
func (l *modelList) Set(i int, v string)              { l.all[i] = v }
func (l *modelList) DropFirst(n int)                  { l.all = l.all[min(max(n, 0), len(l.all)):] }
func (l *modelList) Clear()                           { l.all = nil }
func (l *modelList) Backward() iter.Seq2[int, string] { return slices.Backward(l.all) }
func (l *modelList) PopFirst() (string, bool)         { return l.pop(0) }
func (l *modelList) PopLast() (string, bool)          { return l.pop(len(l.all) - 1) }

func (l *modelList) pop(i int) (string, bool) {
	if len(l.all) == 0 {
		return "", false
	}
	v := l.all[i]
	l.all = slices.Delete(l.all, i, i+1)
	return v, true
}

// scripted is a topology that plays random scripts, and the models that have played the same.
type scripted struct {
	*rand.Rand
	topology *trident.Topology
	maps     trident.MapTable[string, int, string]
	lists    trident.ListTable[string, string]
	seen     *tridenttest.Sink[string]
	letters  *tridenttest.Sink[trident.DeadLetter]

	wantMaps    map[string]modelMap
	wantLists   map[string]*modelList
	wantSeen    []string
	wantLetters int
}

func newScripted(seed uint64) *scripted {
	g := &scripted{Rand: rand.New(rand.NewPCG(seed, 1)), wantMaps: map[string]modelMap{}, wantLists: map[string]*modelList{}}
	for k := range 5 {
		g.wantMaps[fmt.Sprint("k", k)] = modelMap{}
		g.wantLists[fmt.Sprint("k", k)] = &modelList{}
	}
	scripts := make([]script, 500)
	for i := range scripts {
		s := script{Key: fmt.Sprint("k", max(0, g.IntN(8)-3)), Seed: g.Uint64()}
		if g.IntN(6) == 0 {
			s.Ends = []callEnd{refuses, refuses, refuses, panics, panics, failsOnce}[g.IntN(6)]
		}
		if s.Ends == refuses || s.Ends == panics {
			g.wantLetters++
		} else {
			g.wantSeen = append(g.wantSeen, s.play(g.wantMaps[s.Key], g.wantLists[s.Key]))
		}
		scripts[i] = s
	}

	topology, _, in := fed(scripts...)
	g.topology = topology
	g.maps = trident.NewMapTable[string, int, string](topology, "maps")
	g.lists = trident.NewListTable[string, string](topology, "lists")
	var failed sync.Map
	seen, _ := trident.EachWithState(trident.GroupBy(in, func(s script) string { return s.Key }), "calls",
		func(_ context.Context, key trident.State[string, int], s script, emit func(string)) error {
			emit(s.play(g.maps.Of(key), g.lists.Of(key)))
			_, again := failed.LoadOrStore(s, true)
			switch {
			case s.Ends == refuses:
				return trident.BadRecord(errors.New("refused"))
			case s.Ends == panics:
				panic("on purpose")
			case s.Ends == failsOnce && !again:
				return errOutage
			}
			return nil
		}, g.maps, g.lists)
	g.seen = collect(trident.Values(seen), "seen")
	g.letters = collect(topology.DeadLetters(), "letters")
	return g
}

func (g *scripted) options() []trident.Option {
	return []trident.Option{
		trident.WithDrain(), trident.WithBatchSize(4 << g.IntN(5)), trident.WithParallelism(1 + g.IntN(4)),
		trident.WithInFlight(1 + g.IntN(4)), trident.WithCacheSize(1 << (15 + g.IntN(8))),
	}
}

// allEntries reads a key's entries in small pages.
func allEntries[E comparable, V any](t *testing.T, backward bool, read func(query.Entries[E]) (query.EntryPage[E, V], error)) (all []trident.Pair[E, V]) {
	t.Helper()
	for r := (query.Entries[E]{Limit: 37, Backward: backward}); ; {
		page, err := read(r)
		must(t, err)
		all = append(all, page.Rows...)
		if r.From = page.Next; r.From == "" {
			equal(t, page.Len, int64(len(all)))
			break
		}
	}
	if backward {
		slices.Reverse(all)
	}
	return all
}

func (g *scripted) check(t *testing.T, h *trident.Handle) {
	seen := g.seen.Records()
	for i := range min(len(seen), len(g.wantSeen)) {
		if seen[i] != g.wantSeen[i] {
			t.Fatalf("call %d saw\n%s\nand should have seen\n%s", i, seen[i], g.wantSeen[i])
		}
	}
	equal(t, len(seen), len(g.wantSeen))
	equal(t, len(g.letters.Records()), g.wantLetters)

	for key, want := range g.wantMaps {
		entries := allEntries(t, key < "k2", func(r query.Entries[int]) (query.EntryPage[int, string], error) {
			return g.maps.Page(t.Context(), h, key, r)
		})
		if !slices.EqualFunc(entries, want.keys(), func(p trident.Pair[int, string], e int) bool { return p == pair(e, want[e]) }) {
			t.Errorf("the map of %s differs: it has %d entries, and should have %d", key, len(entries), len(want))
		}
		elements := allEntries(t, key > "k2", func(r query.Entries[int64]) (query.EntryPage[int64, string], error) {
			return g.lists.Page(t.Context(), h, key, r)
		})
		if !slices.EqualFunc(elements, g.wantLists[key].all, func(p trident.Pair[int64, string], v string) bool { return p.Value == v }) {
			t.Errorf("the list of %s differs: it has %d elements, and should have %d", key, len(elements), g.wantLists[key].Len())
		}
	}
}

// drainThroughFaults fails and kills commits at random, and starts again with other options each time.
// Each reader is called over and over meanwhile.
func drainThroughFaults(
	t *testing.T, r *rand.Rand, topology *trident.Topology, store state.Store, options func() []trident.Option, readers ...func(*trident.Handle),
) *trident.Handle {
	t.Helper()
	for {
		ctx, kill := context.WithCancel(t.Context())
		t.Cleanup(kill)
		commits, fails := 1+r.IntN(12), r.IntN(12)
		h := start(ctx, t, topology, hooked{store, func(op string, write func() error) error {
			err := write()
			if op != "commit" {
				return err
			}
			if commits--; commits == 0 {
				kill()
			} else if commits == fails {
				return errOutage
			}
			return err
		}}, options()...)
		var reading sync.WaitGroup
		for _, read := range readers {
			reading.Go(func() {
				for !h.Health().Stopped {
					read(h)
				}
			})
		}
		err := h.Wait()
		reading.Wait()
		if !errors.Is(err, context.Canceled) {
			must(t, err)
			return h
		}
	}
}

func TestCollectionsAgreeWithMapsAndSlices(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) state.Store{
		"bbolt": newStore,
		"redis": func(t *testing.T) state.Store {
			store := succeeds[*redis.Store](t)(redis.Open(redistest.Start(t).LossyURL()))
			t.Cleanup(func() { must(t, store.Close()) })
			return store
		},
	} {
		for seed := range uint64(*graphs / 25) {
			t.Run(fmt.Sprint(name, "/seed=", seed), func(t *testing.T) {
				t.Parallel()
				g, store := newScripted(seed), open(t)
				g.check(t, drainThroughFaults(t, g.Rand, g.topology, store, g.options))
				wantNoLostPages(t, store, "maps")
				wantNoLostPages(t, store, "lists")
			})
		}
	}
}

func TestCollectionsAgreeWithMapsAndSlicesOnACluster(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for seed := range uint64(*graphs / 50) {
		g := newScripted(seed)
		workers := s.gather(t, 3, g.topology, fmt.Sprint("seed", seed), g.options)
		resume(t, workers[0])
		_ = workers[1].Await(t.Context(), 4) // The drain may end sooner.
		workers[seed%2].crash()
		must(t, workers[2].Wait())
		g.check(t, workers[2].Handle)
	}
}

// wantNoLostPages demands that every stored page belongs to some key's tree.
func wantNoLostPages(t *testing.T, store state.Store, table string) {
	t.Helper()
	pages, reached := storedRows(t, store, state.Pages, table), map[string]bool{}
	for key, root := range storedRows(t, store, state.Values, table) {
		tree := paged.Tree{Read: func(id paged.ID) ([]byte, error) {
			row := string(id.Key(batch.ShardOf([]byte(key))))
			reached[row] = true
			return pages[row], nil
		}}
		tree.Open(root)
		tree.Walk(nil, nil, false, func(_, _ []byte) bool { return true })
		must(t, tree.Err())
	}
	equal(t, len(pages), len(reached))
}
