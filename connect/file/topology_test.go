package file_test

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

// counter is a topology that counts equal lines, on a store that outlasts its runs.
type counter struct {
	*driver
	store  *bolt.Store
	counts trident.Table[string, int64]
	handle *trident.Handle
}

func newCounter(t *testing.T, pattern string) *counter {
	t.Helper()
	d := &driver{T: t, dir: t.TempDir()}
	d.source = file.Lines(d.path(pattern))
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state"))
	d.must(err)
	t.Cleanup(func() { d.must(store.Close()) })
	return &counter{driver: d, store: store}
}

func (c *counter) start(options ...trident.Option) *trident.Handle {
	t := trident.New("lines")
	c.counts = trident.PersistentAggregate(trident.GroupBy(trident.From(t, "lines", c.source), ops.Self), "counts", ops.Count[string]())
	var err error
	c.handle, err = trident.Start(c.Context(), t, c.store, options...)
	c.must(err)
	return c.handle
}

func (c *counter) expectCounted(lines ...string) {
	c.Helper()
	got, want := map[string]int64{}, map[string]int64{}
	for _, line := range lines {
		want[line]++
	}
	_, err := c.counts.Scan(c.Context(), c.handle, func(line string, n int64) error {
		got[line] = n
		return nil
	})
	if c.must(err); !maps.Equal(got, want) {
		c.Fatalf("got the counts %v, want %v", got, want)
	}
}

func TestATopologyCountsEveryFormOnceAcrossRuns(t *testing.T) {
	c := newCounter(t, "*")
	lines := slices.Concat(awkward, numbered("a", 100))
	for name, form := range forms {
		c.write(name, form(text(lines)))
	}
	all := slices.Repeat(lines, len(forms))
	c.must(c.start(trident.WithDrain(), trident.WithBatchSize(70), trident.WithParallelism(3)).Wait())
	c.expectCounted(all...)
	c.append("plain", "added")
	c.must(c.start(trident.WithDrain()).Wait())
	c.expectCounted(append(all, "added")...)
}

func TestATopologyFollowsALogThroughARotationAndARestart(t *testing.T) {
	c := newCounter(t, "app.log")
	c.write("app.log", "a\n")
	h := c.start()
	c.must(h.CatchUp(c.Context()))
	c.rename("app.log", "app.log.1")
	c.write("app.log", "b\nhel")
	c.must(h.CatchUp(c.Context()))
	c.expectCounted("a", "b")
	c.must(h.Close())

	c.append("app.log", "lo\n")
	h = c.start()
	c.must(h.CatchUp(c.Context()))
	c.expectCounted("a", "b", "hello")
	c.must(h.Close())
}

func TestATopologyStopsAtALongLineAndLosesNothing(t *testing.T) {
	c := newCounter(t, "in")
	c.source = c.source.MaxLine(4)
	c.write("in", "a\nb\nlonger\nc\n")
	c.expectError(c.start(trident.WithDrain(), trident.WithBatchSize(1)).Wait(), batch.ErrTooLarge, "in:3")
	c.source = c.source.MaxLine(6)
	c.must(c.start(trident.WithDrain()).Wait())
	c.expectCounted("a", "b", "longer", "c")
}
