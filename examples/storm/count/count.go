// Package count has the bolt that the Storm word counts share.
package count

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/storm"
)

// Words counts a stream of words, and prints the counts that have changed each second, and at the end.
func Words(t *storm.Topology, words storm.Stream[string]) {
	storm.AddBolt(t, "count", open, storm.Fields(words, ops.Self)).TickEvery(time.Second)
}

type counter struct {
	out     *storm.Output[struct{}]
	counts  map[string]*int
	changed map[string]bool
}

func open(_ context.Context, _ storm.Task, out *storm.Output[struct{}]) (storm.Bolt[string], error) {
	return &counter{out, map[string]*int{}, map[string]bool{}}, nil
}

func (c *counter) Execute(_ context.Context, word storm.Tuple[string]) error {
	if c.counts[word.Value] == nil {
		c.counts[strings.Clone(word.Value)] = new(int) // A word would keep all the input around it.
	}
	*c.counts[word.Value]++
	c.changed[word.Value] = true
	c.out.Ack(word.Anchor)
	return nil
}

func (c *counter) Tick(context.Context) error {
	var lines []byte
	for _, word := range slices.Sorted(maps.Keys(c.changed)) {
		lines = fmt.Appendln(lines, word, *c.counts[word])
	}
	clear(c.changed)
	_, err := os.Stdout.Write(lines)
	return err
}

func (c *counter) Finish(ctx context.Context) error { return c.Tick(ctx) }
