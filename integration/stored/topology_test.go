package stored

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/generate"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// The fixtures hold this file's names, types and input. Add to it, but change nothing.

const name = "stored"

// A fixture has the events up to folded in its tables, and those up to journaled in its journal.
const folded, journaled, last = 40, 80, 120

var start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

type event struct {
	N    int64
	User string `json:"user"`
	At   time.Time
}

func eventOf(n int64) event {
	return event{N: n, User: []string{"ann", "bo", "", "zoë"}[n/3%4], At: start.Add(time.Duration(n) * time.Second)}
}

type place struct {
	Long  string
	Addr  netip.Addr
	Port  uint16
	Pair  [2]int8
	Token [3]byte
	Odd   bool
}

type profile struct {
	Name   string `cbor:"name"`
	Seen   time.Time
	Took   time.Duration
	Tags   []string
	Scores map[string]float32
	Raw    []byte
	Addr   netip.Addr
	Next   *profile
}

// program keeps something of every kind that Tine stores. Its tables and output do not
// depend on where batches are cut, but for recent and strict.
type program struct {
	*trident.Topology
	format   int
	notes    trident.Inbox[event]
	total    trident.Table[trident.All, int64]
	recent   trident.Table[int64, int64]
	outputs  []trident.Stream[line]
	scanners []func(context.Context, *trident.Handle, map[string]string) error
}

// newProgram returns the program that has written a format's fixtures.
func newProgram(format int, upTo int64, out *sink) *program {
	p := &program{Topology: trident.New(name), format: format}
	events := trident.From(p.Topology, "events", generate.Records(eventOf).UpTo(upTo))
	p.notes = trident.NewInbox[event](p.Topology, "notes").Remember(200 * 365 * 24 * time.Hour)
	aggregate(p, "noted", trident.GroupBy(p.notes.Events(), user), ops.On(number, ops.Sum[int64]()))
	aggregate(p, "letters", trident.GroupAll(trident.Map(p.DeadLetters(), func(batch.DeadLetter) event { return event{} })), ops.Count[event]())
	p.addTypes(events)
	p.addAggregators(events)
	p.addTime(events)
	if format >= 2 {
		p.addFormat2(events)
	}
	emit(p, refusedStep, events.Filter(func(e event) bool { return e.N == folded+1 }))
	trident.Merge(p.outputs[0], p.outputs[1:]...).To("out", out)
	return p
}

func user(e event) string     { return e.User }
func number(e event) int64    { return e.N }
func byNumber(a, b event) int { return cmp.Compare(a.N, b.N) }

func (p *program) addTypes(events trident.Stream[event]) {
	addr := func(e event) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(e.N % 3)}) }
	aggregate(p, "int-key", trident.GroupBy(events, func(e event) int64 { return e.N%5 - 2 }), ops.Count[event]())
	aggregate(p, "text-key", trident.GroupBy(events, addr), ops.Count[event]())
	aggregate(p, "struct-key", trident.GroupBy(events, func(e event) place {
		return place{strings.Repeat(e.User, 70), addr(e), 443, [2]int8{-1, int8(e.N % 2)}, [3]byte{0, 0xff, 7}, e.N%2 == 1}
	}), ops.Count[event]())
	aggregate(p, "struct-value", trident.GroupBy(events, number), ops.On(func(e event) profile {
		seen := e.At.Add(123).In(time.FixedZone("", 2*60*60))
		return profile{e.User, seen, time.Duration(e.N), []string{"a", e.User}, map[string]float32{"x": 0.1}, []byte{0, byte(e.N)}, addr(e), &profile{Name: "next"}}
	}, ops.Last[profile]()))
	// Its journal entry has several parts in either store.
	large := events.Filter(func(e event) bool { return e.N == journaled })
	aggregate(p, "large", trident.GroupBy(large, user), ops.On(func(event) string { return strings.Repeat("0123456", 80_000) }, ops.Last[string]()))

	// The journal deletes rows that the table has.
	kept := aggregate(p, "kept", trident.GroupBy(events, number), ops.Count[event]())
	trident.Delete(kept, trident.GroupBy(events.Filter(func(e event) bool { return e.N > folded && e.N%2 == 0 }), func(e event) int64 { return e.N - folded }))
}

func (p *program) addAggregators(events trident.Stream[event]) {
	users := trident.GroupBy(events, user)
	p.total = aggregate(p, "total", trident.GroupAll(events), ops.On(number, ops.Sum[int64]()))
	aggregate(p, "float-sum", users, ops.On(func(e event) float64 { return float64(e.N) / 8 }, ops.Sum[float64]()))
	// These share a table, since each type of table is slow to compile.
	numbers := ops.Both(ops.Both(ops.Min[int64](), ops.Max[int64]()), ops.Both(ops.Mean[int64](), ops.Quantiles[int64]()))
	collections := ops.Both(ops.Top(25, cmp.Compare[int64]), ops.Distinct[int64]())
	aggregate(p, "summary", users, ops.Both(ops.On(number, ops.Both(numbers, collections)), ops.Both(ops.MinBy(byNumber), ops.MaxBy(byNumber))))
	sketch := ops.On(func(e event) string { return fmt.Sprint(e.N % 50_000) }, ops.ApproxDistinct[string]())
	aggregate(p, "sparse-sketch", users, sketch)
	aggregate(p, "dense-sketch", trident.GroupBy(trident.FlatMap(events, func(e event) iter.Seq[event] {
		many := make([]event, 500)
		for i := range many {
			many[i].N = e.N*500 + int64(i)
		}
		return slices.Values(many)
	}), user), sketch)
}

func (p *program) addTime(events trident.Stream[event]) {
	users, clock := trident.GroupBy(events, user), trident.EventTime(func(e event) time.Time { return e.At }).Lag(5*time.Second)
	keep, sum := trident.KeepFor(30*time.Second), ops.On(number, ops.Sum[int64]())
	list := ops.Reducer(func(all []int64, e event) []int64 { return append(all, e.N) })
	for table, windows := range map[string]ops.Windows{"tumbling": ops.Tumbling(14 * time.Second), "sliding": ops.Sliding(21*time.Second, 7*time.Second), "days": ops.Days(time.UTC)} {
		w := trident.Window(users, table, clock, windows, keep, sum)
		compare(p, table, w.Table)
		emit(p, table, w.Results)
	}
	emit(p, "sliding-list", trident.Window(users, "sliding-list", clock, ops.Sliding(21*time.Second, 7*time.Second), keep, list).Results)
	sessions := trident.SessionWindow(users, "sessions", clock, 4*time.Second, keep, sum)
	compare(p, "sessions", sessions.Table)
	emit(p, "sessions", sessions.Results)
	emit(p, "session-list", trident.SessionWindow(users, "session-list", clock, 4*time.Second, keep, list).Results)
	counted, tallies := trident.CountWindow(users, "counted", 6, 4, sum)
	compare(p, "counted", tallies)
	emit(p, "counted", counted)

	rung, _ := trident.EachWithTimer(trident.GroupBy(events, number), "timers", clock,
		func(_ context.Context, s trident.TimedState[int64, string], e event, _ func(string)) error {
			s.Set(e.User)
			s.SetTimer(e.At.Add(50 * time.Second))
			return nil
		},
		func(_ context.Context, s trident.TimedState[int64, string], emit func(string)) error {
			who, _ := s.Get()
			s.Delete()
			emit(who + " at " + s.Time().Format(time.TimeOnly))
			return nil
		})
	emit(p, "timers", rung)
	emit(p, "dedup", trident.Dedup(users, "dedup", clock, 50*time.Second))

	left := trident.By(trident.GroupBy(events.Filter(func(e event) bool { return e.N%5 != 0 }), user), clock)
	right := trident.By(trident.GroupBy(events.Filter(func(e event) bool { return e.N%5 == 0 }), user), clock)
	emit(p, "interval", trident.IntervalJoin(left.Outer(), right, "interval", 12*time.Second, 12*time.Second).Results)
	emit(p, "as-of", trident.AsOfJoin(left, right, "as-of").Results)

	p.recent = trident.PersistentAggregate(trident.GroupBy(events, number), "recent", ops.Count[event]()).ExpireAfter(time.Hour)
	// The first new event is late here, which only the stored watermark can tell.
	trident.Window(users, "strict", trident.EventTime(func(e event) time.Time {
		if e.N == journaled+1 {
			return start
		}
		return e.At
	}), ops.Tumbling(time.Second), trident.KeepFor(0), sum)
}

func aggregate[K comparable, T, A any](p *program, table string, s trident.Grouped[K, T], agg ops.Aggregator[T, A]) trident.Table[K, A] {
	t := trident.PersistentAggregate(s, table, agg)
	compare(p, table, t)
	return t
}

// compare makes a table's rows a part of the results.
func compare[K comparable, V any](p *program, table string, t trident.Table[K, V]) {
	p.scanners = append(p.scanners, func(ctx context.Context, h *trident.Handle, rows map[string]string) error {
		_, err := t.Scan(ctx, h, func(key K, value V) error {
			text, err := json.Marshal(value)
			rows[fmt.Sprint(table, " ", key)] = string(text)
			return err
		})
		return err
	})
}

// emit sends a stream to the sink.
func emit[T any](p *program, step string, s trident.Stream[T]) {
	p.outputs = append(p.outputs, trident.Each(s, func(_ context.Context, record T, emit func(line)) error {
		text, err := json.Marshal(record)
		emit(line{step, string(text)})
		return err
	}))
}
