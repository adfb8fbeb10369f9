package storm_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident"
)

// sentences is a spout that sends each of its lines until it is acked.
type sentences struct {
	out    *storm.SpoutOutput[string, string]
	unsent []string
}

func (s *sentences) Next(context.Context) error {
	for ; len(s.unsent) > 0 && s.out.Room() > 0; s.unsent = s.unsent[1:] {
		s.out.Emit(s.unsent[0], s.out.Track(s.unsent[0]))
	}
	return nil
}

func (s *sentences) Ack(context.Context, string) error { return nil }

func (s *sentences) Fail(_ context.Context, line string) error {
	s.unsent = append(s.unsent, line)
	return nil
}

// tally is a bolt that acks its tuples only at a tick, as one that writes them out in bulk would.
type tally struct {
	out    *storm.Output[struct{}]
	counts map[string]int
	held   []storm.Anchor
}

func (b *tally) Execute(_ context.Context, word storm.Tuple[string]) error {
	b.counts[word.Value]++
	b.held = append(b.held, word.Anchor)
	return nil
}

func (b *tally) Tick(context.Context) error {
	for _, anchor := range b.held {
		b.out.Ack(anchor)
	}
	b.held = nil
	return nil
}

func (b *tally) Finish(context.Context) error {
	for word, n := range b.counts {
		fmt.Println(word, n)
	}
	return nil
}

func Example() {
	t := storm.New("words")
	lines := storm.AddSpout(t, "lines", func(_ context.Context, _ storm.Task, out *storm.SpoutOutput[string, string]) (storm.Spout[string], error) {
		return &sentences{out, []string{"to be or", "not to be"}}, nil
	})
	words := storm.AddBasicBolt(t, "split", func(_ context.Context, line string, emit func(string)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word)
		}
		return nil
	}, lines.Shuffle())
	storm.AddBolt(t, "tally", func(_ context.Context, _ storm.Task, out *storm.Output[struct{}]) (storm.Bolt[string], error) {
		return &tally{out: out, counts: map[string]int{}}, nil
	}, storm.Fields(words.Stream, ops.Self)).Parallelism(2).TickEvery(10 * time.Millisecond)

	if err := runToEnd(t); err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// to 2
	// be 2
	// or 1
	// not 1
}

func runToEnd(t *storm.Topology) error {
	dir, err := os.MkdirTemp("", "storm")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := bolt.Open(filepath.Join(dir, "state.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	h, err := trident.Start(context.Background(), trident.Storm(t), store, trident.WithDrain())
	if err != nil {
		return err
	}
	return h.Wait()
}
