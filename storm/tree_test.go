package storm_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident"
)

// forest knows, apart from the acker, how many tuples of each message's tree are not yet acked.
type forest struct {
	t      *testing.T
	open   []atomic.Int64
	doomed []atomic.Bool
	*numbers
}

func (f *forest) Ack(ctx context.Context, root int) error {
	if open := f.open[root].Load(); open != 0 {
		f.t.Errorf("message %d is acked with %d tuples open", root, open)
	}
	return f.numbers.Ack(ctx, root)
}

// brancher puts its tuples by. Then, in any order, it anchors new ones to some, and acks or fails them.
type brancher struct {
	*forest
	random *rand.Rand
	out    *storm.Output[[]int] // A tuple lists the messages in whose trees it is.
	copies int64                // How many tasks get each.
	held   []storm.Tuple[[]int]
}

func (b *brancher) Execute(_ context.Context, tuple storm.Tuple[[]int]) error {
	b.held = append(b.held, tuple)
	return nil
}

func (b *brancher) Tick(context.Context) error {
	b.random.Shuffle(len(b.held), func(i, j int) { b.held[i], b.held[j] = b.held[j], b.held[i] })
	for n := (len(b.held) + 1) / 2; n > 0; n-- {
		for range b.random.IntN(3) {
			b.emit(b.held[:min(len(b.held), 1+b.random.IntN(8)/3)])
		}
		tuple, fails := b.held[0], b.random.IntN(400) == 0
		for _, root := range tuple.Value {
			if fails {
				b.doomed[root].Store(true)
			} else {
				b.open[root].Add(-1)
			}
		}
		if b.held = b.held[1:]; fails {
			b.out.Fail(tuple.Anchor, errors.New("by chance"))
		} else {
			b.out.Ack(tuple.Anchor)
		}
	}
	return nil
}

func (b *brancher) emit(parents []storm.Tuple[[]int]) {
	var roots []int
	var anchors []storm.Anchor
	for _, p := range parents {
		roots, anchors = append(roots, p.Value...), append(anchors, p.Anchor)
	}
	slices.Sort(roots)
	roots = slices.Compact(roots)
	for _, root := range roots {
		b.open[root].Add(b.copies)
	}
	b.out.Emit(roots, anchors...)
}

func TestAMessageIsAckedExactlyWhenItsWholeTreeIs(t *testing.T) {
	const messages, layers = 300, 4
	var acked, failed int
	for seed := range uint64(12) {
		topology, random := storm.New("test"), rand.New(rand.NewPCG(seed, 0))
		f := &forest{t: t, open: make([]atomic.Int64, messages+1), doomed: make([]atomic.Bool, messages+1)}
		f.numbers = &numbers{n: messages, emit: func(out *storm.SpoutOutput[int, int], n int) {
			for message, tuples := out.Track(n), random.IntN(4); tuples > 0; tuples-- {
				f.open[n].Add(1)
				out.Emit(n, message)
			}
		}}
		spout := storm.AddSpout(topology, "numbers", func(_ context.Context, _ storm.Task, out *storm.SpoutOutput[int, int]) (storm.Spout[int], error) {
			f.out = out
			return f, nil
		}).MaxPending(8 + random.IntN(300)).Timeout(time.Hour)
		input := storm.As(spout.Shuffle(), func(n int) []int { return []int{n} })
		for layer := range layers {
			next := random.IntN(3)
			copies := []int64{1, 2, 1}[next]
			if layer == layers-1 {
				copies = 0
			}
			node := storm.AddBolt(topology, fmt.Sprint("layer", layer), func(_ context.Context, task storm.Task, out *storm.Output[[]int]) (storm.Bolt[[]int], error) {
				return &brancher{forest: f, random: rand.New(rand.NewPCG(seed, uint64(task.ID))), out: out, copies: copies}, nil
			}, input).TickEvery(time.Millisecond)
			input = []storm.Input[[]int]{node.Shuffle(), node.All(), node.None()}[next]
		}
		h, _ := start(t, topology, newStore(t), trident.WithDrain(), trident.WithParallelism(2))
		must(t, h.Wait())
		equal(t, slices.Sorted(slices.Values(append(f.acked.all(), f.failed.all()...))), upTo(messages))
		for root := 1; root <= messages; root++ {
			if doomed := f.doomed[root].Load(); doomed != slices.Contains(f.failed.items, root) {
				t.Fatalf("seed %d: message %d has a failed tuple: %t, but the spout heard otherwise", seed, root, doomed)
			}
		}
		acked, failed = acked+f.acked.len(), failed+f.failed.len()
	}
	if acked < messages || failed < 10 {
		t.Errorf("%d acked and %d failed: the test lacks cases", acked, failed)
	}
}
