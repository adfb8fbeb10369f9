package trident_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func mustAtoi(s string) int {
	n, err := strconv.Atoi(s)
	if err != nil {
		panic("no number")
	}
	return n
}

// booms are ways to sum numbers in which the record "boom" fails, after it has done what harm it can.
var booms = map[string]func(trident.Stream[string]) trident.Table[trident.All, int]{
	"marked bad": func(in trident.Stream[string]) trident.Table[trident.All, int] {
		return total(trident.Each(in, func(_ context.Context, s string, emit func(int)) error {
			n, err := strconv.Atoi(s)
			if emit(n); err != nil {
				emit(100)
				return trident.BadRecord(errors.New("no number"))
			}
			return nil
		}).Named("culprit"))
	},
	"panics after much output": func(in trident.Stream[string]) trident.Table[trident.All, int] {
		return total(trident.Each(in, func(_ context.Context, s string, emit func(int)) error {
			for i := 0; s == "boom" && i < 5000; i++ {
				emit(100)
			}
			emit(mustAtoi(s))
			return nil
		}).Named("culprit"))
	},
	"map": func(in trident.Stream[string]) trident.Table[trident.All, int] {
		return total(trident.Map(in, mustAtoi).Named("culprit"))
	},
	"chunk": func(in trident.Stream[string]) trident.Table[trident.All, int] {
		return total(trident.MapChunk(in, func(_ context.Context, all []string) (numbers []int, _ error) {
			for _, s := range all {
				numbers = append(numbers, mustAtoi(s))
			}
			return numbers, nil
		}).Named("culprit"))
	},
	"combiner": func(in trident.Stream[string]) trident.Table[trident.All, int] {
		return trident.PersistentAggregate(trident.GroupAll(in), "culprit", ops.On(mustAtoi, ops.Sum[int]()))
	},
	"reducer": func(in trident.Stream[string]) trident.Table[trident.All, int] {
		return trident.PersistentAggregate(trident.GroupAll(in), "culprit", ops.Reducer(func(sum int, s string) int { return sum + mustAtoi(s) }))
	},
	"keyed function that changes its value in place": func(in trident.Stream[string]) trident.Table[trident.All, int] {
		added, _ := trident.EachWithState(trident.GroupAll(in), "culprit", func(_ context.Context, state trident.State[trident.All, map[string]int], s string, emit func(int)) error {
			seen, ok := state.Get()
			if !ok {
				seen = map[string]int{}
			}
			seen[s]++
			state.Set(seen)
			emit(100 * seen["boom"])
			emit(mustAtoi(s))
			return nil
		})
		return total(trident.Values(added))
	},
}

func TestBadRecordIsSetAsideOnceAndLeavesNoTrace(t *testing.T) {
	for name, sum := range booms {
		t.Run(name, func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				topology, feed, in := fed[string]()
				table, dead := sum(in), collect(topology.DeadLetters(), "dead")
				kit := tridenttest.Start(t, topology, trident.WithParallelism(1))
				feed.Add("1", "2", "boom", "4")
				kit.FailCommit()
				kit.Commit()
				kit.Restart()

				equal(t, tridenttest.Rows(kit, table)[trident.All{}], 7)
				letters := dead.Records()
				if len(letters) != 1 {
					t.Fatalf("got the letters %v, want one", letters)
				}
				l := letters[0]
				if l.Record != "boom" || l.Place != "feed:3" || !strings.Contains(l.Step, "culprit") || !strings.Contains(l.Error, "no number") {
					t.Errorf("got %+v", l)
				}
			})
		})
	}
}

func TestBadRecordWithoutDeadLettersStopsAndNamesItsPlace(t *testing.T) {
	for name, sum := range booms {
		t.Run(name, func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				topology, feed, in := fed[string]()
				table := sum(in)
				kit := tridenttest.Start(t, topology)
				feed.Add("1", "2", "boom", "4")
				failsWith(t, kit.TryCommit(), nil, "culprit", "failure_test.go:", "feed:3", "no number")
				equal(t, len(tridenttest.Rows(kit, table)), 0)
			})
		})
	}
}

func TestErrorsThatMayBeOutagesCostNoRecord(t *testing.T) {
	for name, c := range map[string]struct {
		fail  func() error
		heals bool
	}{
		"transient":       {func() error { return errOutage }, true},
		"transient panic": {func() error { panic(errOutage) }, true},
		"plain":           {func() error { return errors.New("connection refused") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				topology, _, in := fed(5)
				var calls atomic.Int64
				sum := total(trident.Each(in, func(_ context.Context, n int, emit func(int)) error {
					if emit(n); calls.Add(1) < 100 {
						return c.fail()
					}
					return nil
				}))
				dead := collect(topology.DeadLetters(), "dead")
				h := start(t.Context(), t, topology, newStore(t), trident.WithDrain())
				if c.heals {
					time.Sleep(2 * time.Second) // The call is first retried where it stands.
				}
				synctest.Wait()
				failsWith(t, h.Health().Trouble, nil, "feed:1")
				if err := h.Wait(); c.heals {
					must(t, err)
					equal(t, rows(t, h, sum)[trident.All{}], 5)
					equal(t, h.Health().Trouble, nil)
				} else {
					failsWith(t, err, nil, "after 4 attempts", "connection refused")
				}
				equal(t, len(dead.Records()), 0)
			})
		})
	}
}

func TestOverflowStopsATopologyWithNoDeadLetters(t *testing.T) {
	for name, batches := range map[string][][]int{"in a batch": {{math.MaxInt, 1}}, "over batches": {{math.MaxInt}, {1}}} {
		t.Run(name, func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				topology, feed, in := fed[int]()
				total(in)
				kit := tridenttest.Start(t, topology)
				var err error
				for _, records := range batches {
					feed.Add(records...)
					err = kit.TryCommit()
				}
				failsWith(t, err, ops.ErrOverflow, "table total")
			})
		})
	}
}

func TestKeysWorkFromEmptyUpToTheLimit(t *testing.T) {
	longest := strings.Repeat("k", batch.MaxKeySize)
	for name, agg := range map[string]ops.Aggregator[string, int64]{
		"combiner": ops.Count[string](),
		"reducer":  ops.Reducer(func(n int64, _ string) int64 { return n + 1 }),
	} {
		t.Run(name, func(t *testing.T) {
			topology, _, in := fed("", longest, longest+"k", "")
			counts, store := trident.PersistentAggregate(trident.GroupBy(in, ops.Self), "counts", agg), newStore(t)
			failsWith(t, start(t.Context(), t, topology, store).Wait(), batch.ErrTooLarge, "feed:3", "16 KiB")

			dead := collect(topology.DeadLetters(), "dead")
			equal(t, rows(t, drain(t, topology, store), counts), map[string]int64{"": 2, longest: 1})
			equal(t, len(dead.Records()), 1)
		})
	}
}

func TestFailureAmongTheDeadLettersStopsTheTopology(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		topology, _, in := fed("boom")
		trident.Map(in, mustAtoi)
		collect(topology.DeadLetters().Peek(func(trident.DeadLetter) { panic("again") }), "dead")
		failsWith(t, start(t.Context(), t, topology, newStore(t)).Wait(), nil, "Peek", "again")
	})
}

func TestEachTaskSetsUpAndTearsDownItsOwnValue(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		type client struct{ uses int }
		var tries, opened, closed, uses atomic.Int64
		perTask := trident.PerTask(func(context.Context) (*client, error) {
			if tries.Add(1) == 1 {
				return nil, errors.New("no route")
			}
			opened.Add(1)
			return &client{}, nil
		}, func(c *client) error {
			closed.Add(1)
			uses.Add(int64(c.uses))
			return nil
		})
		topology, _, in := fed(upTo(90)...)
		out := collect(trident.Each(in, func(ctx context.Context, n int, emit func(int)) error {
			c, err := perTask.Get(ctx)
			if err != nil {
				return trident.BadRecord(err) // Even this must not cost the record.
			}
			c.uses++
			emit(n)
			return nil
		}), "out")
		dead := collect(topology.DeadLetters(), "dead")
		drain(t, topology, newStore(t))

		equal(t, slices.Equal(out.Records(), upTo(90)), true)
		equal(t, len(dead.Records()), 0)
		if opened.Load() != closed.Load() || opened.Load() < 3 || opened.Load() > 5 || uses.Load() < 90 {
			t.Errorf("%d opened, %d closed, %d uses", opened.Load(), closed.Load(), uses.Load())
		}
	})
}

type textKey struct{ text string }

func (k textKey) MarshalText() ([]byte, error) {
	if k.text == "" {
		return nil, errors.New("it is empty")
	}
	return []byte(k.text), nil
}

func (k *textKey) UnmarshalText(text []byte) error {
	k.text = string(text)
	return nil
}

func TestKeyThatDoesNotEncodeIsSetAsideAtAnyParallelism(t *testing.T) {
	for _, count := range []ops.Aggregator[textKey, int64]{ops.Reducer(func(n int64, _ textKey) int64 { return n + 1 }), ops.Count[textKey]()} {
		for _, tasks := range []int{1, 3} {
			topology, _, in := fed(textKey{"a"}, textKey{}, textKey{"b"})
			counts := trident.PersistentAggregate(trident.GroupBy(in, ops.Self), "counts", count)
			dead := collect(topology.DeadLetters(), "dead")
			equal(t, rows(t, drain(t, topology, newStore(t), trident.WithParallelism(tasks)), counts), map[textKey]int64{{"a"}: 1, {"b"}: 1})
			equal(t, len(dead.Records()), 1)
		}
	}
}

// careless is a source that gives one block, and one cut.
type careless struct {
	block batch.Block[int]
	cut   batch.Cut
}

func (c careless) Open(context.Context, batch.Resume) (batch.Reader[int], error) { return c, nil }
func (careless) Close() error                                                    { return nil }

func (c careless) Read(_ context.Context, _ batch.Limit, emit func(batch.Block[int]) error) (batch.Cut, error) {
	return c.cut, emit(c.block)
}

func TestSourceThatWouldLoseOrRepeatRecordsIsStopped(t *testing.T) {
	one, moved := func(into []int) ([]int, error) { return append(into, 1), nil }, batch.Cut{Positions: map[string][]byte{"p": {1}}}
	for missing, source := range map[string]careless{
		"Len":       {batch.Block[int]{Decode: one}, moved},
		"Decode":    {batch.Block[int]{Len: 1}, moved},
		"Positions": {batch.Block[int]{Len: 1, Decode: one}, batch.Cut{}},
	} {
		topology := trident.New("test")
		total(trident.From(topology, "in", source))
		failsWith(t, start(t.Context(), t, topology, newStore(t), trident.WithDrain()).Wait(), batch.ErrInvalid, missing)
	}
}
