package file_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

// counter is a topology that counts equal lines, on a store that outlasts its runs.
type counter struct {
	*driver
	store  *bolt.Store
	counts trident.Table[string, int64]
	handle *trident.Handle
	step   func(line string) error
}

func newCounter(t *testing.T, pattern string) *counter {
	t.Helper()
	d := &driver{T: t, dir: t.TempDir()}
	d.source = file.Lines(d.path(pattern))
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state"))
	d.must(err)
	t.Cleanup(func() { d.must(store.Close()) })
	return &counter{driver: d, store: store, step: func(string) error { return nil }}
}

func (c *counter) tryStart(options ...trident.Option) (err error) {
	t := trident.New("lines")
	lines := trident.Each(trident.From(t, "lines", c.source), func(_ context.Context, line string, emit func(string)) error {
		emit(line)
		return c.step(line)
	})
	c.counts = trident.PersistentAggregate(trident.GroupBy(lines, ops.Self), "counts", ops.Count[string]())
	c.handle, err = trident.Start(c.Context(), t, c.store, options...)
	return err
}

func (c *counter) start(options ...trident.Option) *trident.Handle {
	c.must(c.tryStart(options...))
	return c.handle
}

func (c *counter) drain() error {
	if err := c.tryStart(trident.WithDrain()); err != nil {
		return err
	}
	return c.handle.Wait()
}

func (c *counter) expectCounted(lines ...string) {
	c.Helper()
	got := map[string]int64{}
	want := map[string]int64{}
	for _, line := range lines {
		want[line]++
	}
	_, err := c.counts.Scan(c.Context(), c.handle, func(line string, n int64) error {
		got[line] = n
		return nil
	})
	c.must(err)
	if !maps.Equal(got, want) {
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

// failingCounter counts the lines of a.log, and fails on those that begin with "bad" while it has an error.
func failingCounter(t *testing.T, failure error) (c *counter, failed chan struct{}) {
	c = newCounter(t, "a.log")
	failed = make(chan struct{}, 1)
	c.step = func(line string) error {
		if !strings.HasPrefix(line, "bad") {
			return nil
		}
		select {
		case failed <- struct{}{}:
		default:
		}
		return failure
	}
	return c, failed
}

func TestLinesOfAFailedBatchAreLostWithTheirFile(t *testing.T) {
	for name, failure := range map[string]error{"retried": trident.Transient(errors.New("an outage")), "stopped": trident.BadRecord(errors.New("it is bad"))} {
		for _, before := range []int{0, 1000} {
			t.Run(fmt.Sprint(name, "/after ", before), func(t *testing.T) {
				c, failed := failingCounter(t, failure)
				lines := numbered("a", before)
				c.write("a.log", text(lines))
				h := c.start()
				c.must(h.CatchUp(c.Context()))
				c.append("a.log", text(numbered("bad", 4)))
				<-failed
				if name == "stopped" {
					c.expectError(h.Wait(), batch.ErrBadRecord)
				}
				c.remove("a.log")
				if name == "retried" {
					c.must(h.CatchUp(c.Context())) // It now waits for the file to come back.
					c.must(h.Close())
				}
				c.write("a.log", "")
				c.expectError(c.drain(), batch.ErrLostInput, "a.log", fmt.Sprint("from ", before+1, " on"))

				c.must(state.Reposition(c.Context(), c.store.Ledger("lines"), 1, "lines", func(positions map[string][]byte) (map[string][]byte, error) {
					changed, _, err := file.GiveUpLost(c.Context(), positions)
					return changed, err
				}))
				c.write("a.log", "next\n")
				c.must(c.drain())
				c.expectCounted(append(lines, "next")...)
			})
		}
	}
}

func TestLinesAreLostWithTheirFileIfABatchFailsWhileItIsRead(t *testing.T) {
	c, _ := failingCounter(t, trident.BadRecord(errors.New("it is bad")))
	c.write("a.log", "one\n")
	c.must(c.drain())
	c.append("a.log", "bad\n"+strings.Repeat("one of many more\n", 1_000_000))
	c.expectError(c.drain(), batch.ErrBadRecord)
	c.remove("a.log")
	c.write("a.log", "")
	c.expectError(c.drain(), batch.ErrLostInput, "a.log", "from 2 on")
}

func TestAFileThatStoppedTheTopologyMayBeMended(t *testing.T) {
	for how, save := range rewrites {
		for _, before := range []int{0, 1000} {
			t.Run(fmt.Sprint(how, "/after ", before), func(t *testing.T) {
				c, _ := failingCounter(t, trident.BadRecord(errors.New("it is bad")))
				lines := numbered("a", before)
				c.write("a.log", text(lines))
				c.must(c.drain())
				c.append("a.log", "bad line\nlast\n")
				c.expectError(c.drain(), batch.ErrBadRecord)
				lines = append(lines, "good", "last")
				save(c.driver, "a.log", text(lines))
				c.must(c.drain())
				c.expectCounted(lines...)
			})
		}
	}
}

func TestASourceThatIsDroppedAfterAFailedBatchStartsFromNothing(t *testing.T) {
	c, _ := failingCounter(t, trident.BadRecord(errors.New("it is bad")))
	c.write("a.log", "one\n")
	c.must(c.drain())
	c.append("a.log", "bad\n")
	c.expectError(c.drain(), batch.ErrBadRecord)
	moves := []state.Move{{From: state.TableID{Kind: state.Positions, Name: "lines"}}, {From: state.TableID{Kind: state.Values, Name: "counts"}}}
	c.must(journal.Alter(c.Context(), c.store.Ledger("lines"), 1, moves...))
	c.step = func(string) error { return nil }
	c.must(c.drain())
	c.expectCounted("one", "bad")
}
