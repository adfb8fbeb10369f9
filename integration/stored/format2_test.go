package stored

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
)

// The fixtures of format 2 also hold this file's names and types. Change nothing.

// noted is a value that CBOR alone would not bring back.
type noted struct {
	At    time.Time
	Empty []int `json:",omitempty"`
	Took  *durationpb.Duration
}

func (p *program) addFormat2(events trident.Stream[event]) {
	users, clock := trident.GroupBy(events, user), trident.EventTime(func(e event) time.Time { return e.At }).Lag(5*time.Second)
	p.addCollections(users)
	p.addDerived(events)

	zone, _ := time.LoadLocation("Europe/Paris")
	zoned := trident.PersistentAggregate(trident.GroupBy(events, number), "zoned", ops.On(func(e event) noted {
		return noted{e.At.In(zone), []int{}, durationpb.New(time.Duration(e.N))}
	}, ops.Last[noted]()))
	trident.SetVersion(zoned, 3)
	compare(p, "zoned", trident.MapRows(zoned, "zones", func(_ int64, n noted) string {
		return fmt.Sprint(n.At.AddDate(0, 6, 0), n.Empty != nil, n.Took.GetNanos())
	}))
	p.scanners = append(p.scanners, func(ctx context.Context, h *trident.Handle, rows map[string]string) error {
		_, err := zoned.Scan(ctx, h, func(n int64, v noted) error {
			rows[fmt.Sprint("read back ", n)] = fmt.Sprint(v.At.AddDate(0, 6, 0), v.Empty != nil, v.Took.GetNanos())
			return nil
		})
		return err
	})

	// So large a write goes to the bulk level of a state file.
	first := events.Filter(func(e event) bool { return e.N == 1 })
	aggregate(p, "bulk", trident.GroupBy(first, user), ops.On(func(event) string { return strings.Repeat("0123456", 10_000) }, ops.Last[string]()))

	tenths := func(rest int64) trident.Grouped[string, event] {
		return trident.GroupBy(events.Filter(func(e event) bool { return e.N%10 == rest }), user)
	}
	emit(p, "streams", trident.JoinStreams(tenths(0), tenths(1), "streams", trident.KeepForever()))
	compare(p, "distinct", trident.CountDistinct(trident.MapValues(users, func(e event) int64 { return e.N % 50 }), "distinct"))
	emit(p, "members", trident.WindowDistinct(users, "members", clock, ops.Tumbling(14*time.Second), trident.KeepFor(time.Minute), number).Results)
	long, _ := trident.CountWindow(trident.GroupAll(events), "long", 50, 1, ops.On(number, ops.Sum[int64]()))
	emit(p, "long", long)
	emit(p, "in-order", trident.EachInOrder(users, "in-order", clock,
		func(_ context.Context, s trident.TimedState[string, int64], e event, emit func(int64)) error {
			before, _ := s.Get()
			s.Set(e.N)
			emit(before)
			return nil
		}, nil).Results)

	letters := p.KeepDeadLetters()
	p.scanners = append(p.scanners, func(ctx context.Context, h *trident.Handle, rows map[string]string) error {
		_, err := letters.Scan(ctx, h, func(_ string, l trident.KeptLetter) error {
			rows["the letter of "+l.Step] += fmt.Sprint(l.Record, len(l.Input) > 0)
			return nil
		})
		return err
	})
}

// addCollections has lists of many pages, and maps that fit their roots.
func (p *program) addCollections(users trident.Grouped[string, event]) {
	lists := trident.NewListTable[string, string](p.Topology, "lists")
	maps := trident.NewMapTable[string, time.Time, int64](p.Topology, "maps").ExpireAfter(24 * time.Hour)
	trident.EachWithState(users, "collector", func(_ context.Context, s trident.State[string, int64], e event, _ func(int64)) error {
		list := lists.Of(s)
		list.Append(strings.Repeat(fmt.Sprint(e.N, " "), 100))
		list.DropFirst(list.Len() - 25)
		maps.Of(s).Set(e.At, e.N)
		return nil
	}, lists, maps)
	p.scanners = append(p.scanners, func(ctx context.Context, h *trident.Handle, rows map[string]string) error {
		for n := range int64(4) {
			who := eventOf(3 * n).User
			list, listErr := lists.Page(ctx, h, who, query.Entries[int64]{})
			entries, mapErr := maps.Page(ctx, h, who, query.Entries[time.Time]{})
			if err := cmp.Or(listErr, mapErr); err != nil {
				return err
			}
			rows["collected "+who] = fmt.Sprint(list.Rows, entries.Rows)
		}
		return nil
	})
}

func (p *program) addDerived(events trident.Stream[event]) {
	changes := trident.MapValues(trident.GroupBy(events, func(e event) int64 { return e.N % 70 }), func(e event) ops.Change[event] {
		if e.N > 70 && e.N%4 == 0 {
			return ops.Deletion[event]()
		}
		return ops.Upsert(e)
	})
	rows := trident.TableOf(changes, "rows")
	newest := trident.PersistentAggregate(trident.GroupBy(events, user), "newest", ops.On(number, ops.Max[int64]()))
	compare(p, "joined", trident.JoinRowsOn(rows, newest, "joined", func(_ int64, e event) (string, bool) { return e.User, true }))
	byUser := func(_ int64, e event) (string, int64) { return e.User, e.N }
	compare(p, "subtracted", trident.AggregateRows(rows, "subtracted", byUser, ops.Sum[int64]()))
	compare(p, "different", trident.CountDistinctRows(rows, "different", byUser))
	// One group has so many rows that it needs a tree of partial results.
	compare(p, "merged", trident.AggregateRows(rows, "merged", func(_ int64, e event) (string, int64) { return "", e.N }, ops.Min[int64]()))
}
