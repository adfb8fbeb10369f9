package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
)

const lettersTable = query.LettersTable

// weight is what an order adds to a sum. One that is counted twice does not make up for another that is lost.
func (o order) weight() int { return 1<<30 + o.N*o.N*o.N }

// addScreens adds three branches that each sum up the orders by partition. Until all has healed, two of them reject orders
// at random: one in a step with no state, and one after it has changed its state. It returns the table of the first.
func addScreens(p *process, t *trident.Topology, orders trident.Stream[order]) trident.Table[int, int] {
	t.KeepDeadLetters()
	screen := func() error {
		if !p.healed.Load() && p.roll(p.name+" screen", 10) == 0 {
			return trident.BadRecord(errors.New("a suspect order"))
		}
		return nil
	}
	byPartition := func(s trident.Stream[order]) trident.Grouped[int, order] {
		return trident.GroupBy(s, func(o order) int { return o.Partition })
	}
	sum := ops.On(order.weight, ops.Sum[int]())
	spread := orders.Shuffle()
	trident.PersistentAggregate(byPartition(spread), "unscreened", sum)
	trident.EachWithState(byPartition(orders), "keyed", func(_ context.Context, s trident.State[int, int], o order, _ func(int)) error {
		n, _ := s.Get()
		s.Set(n + o.weight())
		return screen()
	})
	passed := trident.Each(spread, func(_ context.Context, o order, emit func(order)) error {
		emit(o)
		return screen()
	}).Named("screen")
	return trident.PersistentAggregate(byPartition(passed), "screened", sum)
}

// auditLetters demands that each branch has each order that was read once: in its table, or else in a letter.
// It returns the table "screened".
func (w *world) auditLetters(read [partitions]int) map[int]int {
	passed := stored[int, int](w, "screened")
	byStep := map[string]map[int]int{
		"screen":      maps.Clone(passed),
		"table keyed": stored[int, int](w, "keyed"),
		"the sibling": stored[int, int](w, "unscreened"),
	}
	for id, letter := range stored[string, trident.KeptLetter](w, lettersTable) {
		var o order
		if sums := byStep[letter.Step]; sums != nil && json.Unmarshal([]byte(letter.Record), &o) == nil {
			sums[o.Partition] += o.weight()
		} else {
			w.demand(false, "letter %s is %+v", id, letter.DeadLetter)
		}
	}
	want := map[int]int{}
	for partition, last := range read {
		for n := 1; n <= last; n++ {
			want[partition] += order{partition, n}.weight()
		}
	}
	for step, sums := range byStep {
		w.demand(maps.Equal(sums, want), "once: with orders up to %v, %s and its letters add up to %v, and not %v", read, step, sums, want)
	}
	return passed
}

// redrive gives all letters, or those of one step, back to their steps, where they may fail again.
func (w *world) redrive(ctx context.Context, _ *process, h *trident.Handle) {
	steps := []string{"", "", "screen", "table keyed"}
	done, err := h.Redrive(ctx, query.Redrive{Step: steps[w.roll("redriven step", len(steps))]})
	if err != nil {
		w.checkRead("re-drive", 0, err, nil)
		w.count("re-drives that were cut short")
		return
	}
	w.demand(done.Left == 0, "a re-drive has left letters: %+v", done)
	for range done.Letters {
		w.count("letters re-driven")
	}
}

func (w *world) readScreened(ctx context.Context, p *process, h *trident.Handle) {
	reply, err := p.bank.screened.MultiGet(ctx, h, []int{0, 1, 2})
	w.checkSnapshot(fmt.Sprint("read of the screened orders ", reply.Result), reply.TxID, err, func(s snapshot) bool {
		return maps.Equal(reply.Result, s.passed)
	})
}
