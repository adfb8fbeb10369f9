//go:build interop

package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/trident"
)

const markup = `<img src=x onerror=console.error(1)>`

var longName = strings.Repeat("W", 100)

// With this time-out, a wait of a second counts as being stuck.
var impatient = trident.WithBatchTimeout(2 * time.Second)

type note struct {
	Key, Text string
	Amount    int64
}

// notes is a running topology that sums the amounts of each key, and keeps the texts.
// A negative amount makes a dead letter.
type notes struct {
	*trident.Handle
	t     *testing.T
	inbox trident.Inbox[note]
	sent  int
	// failing makes every batch fail, and a note with the key "slow" waits until goOn is closed.
	failing atomic.Bool
	goOn    chan struct{}
}

func start(t *testing.T, topology *trident.Topology, options ...trident.Option) *trident.Handle {
	return startOn(t, topology, must(bolt.Open(filepath.Join(t.TempDir(), "state.db"))), options...)
}

func startRedis(t *testing.T) *redistest.Server {
	return redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
}

func openRedis(server *redistest.Server) state.Store { return must(redis.Open(server.URL())) }

// startOn runs a topology until the test ends, and then closes its store.
func startOn(t *testing.T, topology *trident.Topology, store state.Store, options ...trident.Option) *trident.Handle {
	h := must(trident.Start(context.Background(), topology, store, append([]trident.Option{trident.WithLogger(quiet)}, options...)...))
	t.Cleanup(func() {
		if err := errors.Join(h.Close(), store.Close()); err != nil {
			t.Error(err)
		}
	})
	return h
}

func startNotes(t *testing.T) *notes {
	topology := trident.New("notes")
	n := &notes{t: t, inbox: trident.NewInbox[note](topology, "notes"), goOn: make(chan struct{})}
	checked := trident.Each(n.inbox.Events(), func(_ context.Context, record note, emit func(note)) error {
		if record.Key == "slow" {
			select {
			case <-n.goOn:
			case <-t.Context().Done():
			}
		}
		if n.failing.Load() {
			return trident.Transient(errors.New("down: " + markup))
		}
		if record.Amount < 0 {
			return trident.BadRecord(errors.New("negative: " + record.Text))
		}
		emit(record)
		return nil
	}).Named(longName)
	topology.DeadLetters().ToFunc("ignore", func(context.Context, string, trident.DeadLetter) error { return nil })

	byKey := trident.GroupBy(checked, func(n note) string { return n.Key })
	sums := trident.PersistentAggregate(byKey, "sums", ops.On(func(n note) int64 { return n.Amount }, ops.Sum[int64]()))
	trident.PersistentAggregate(byKey, "texts", ops.On(func(n note) string { return n.Text }, ops.Max[string]()))
	trident.NewQuery(topology, "sum", func(keys trident.Stream[string]) trident.Stream[int64] {
		return trident.Aggregate(trident.FoundValues(trident.StateQuery(trident.GroupBy(keys, ops.Self), sums)), ops.Sum[int64]())
	})
	trident.NewQuery(topology, "repeat", func(times trident.Stream[int]) trident.Stream[note] {
		return trident.Each(times, func(_ context.Context, times int, emit func(note)) error {
			for i := range times {
				emit(note{fmt.Sprint("row ", i), markup, 1<<53 + 1})
			}
			return nil
		})
	})
	n.Handle = start(t, topology)
	return n
}

func (n *notes) add(all ...note) {
	var events []trident.Pair[string, note]
	for _, one := range all {
		n.sent++
		events = append(events, trident.Pair[string, note]{Key: fmt.Sprint(n.sent), Value: one})
	}
	must(n.inbox.AppendAll(n.t.Context(), n.Handle, events))
}

// commit adds notes, and waits until queries see them.
func (n *notes) commit(all ...note) {
	n.add(all...)
	if err := n.CatchUp(n.t.Context()); err != nil {
		n.t.Fatal(err)
	}
}

// countLines counts the lines of some files in the table "counts".
func countLines(pattern string) (*trident.Topology, trident.Stream[string]) {
	topology := trident.New("lines")
	lines := trident.From(topology, "in", file.Lines(pattern))
	trident.PersistentAggregate(trident.GroupBy(lines, ops.Self), "counts", ops.Count[string]())
	return topology, lines
}

func writeFile(t *testing.T, path, content string) string {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// startStorm splits three lines into words, and fails the first at its first try.
func startStorm(t *testing.T) *trident.Handle {
	input := writeFile(t, filepath.Join(t.TempDir(), "lines.txt"), "the whale\nthe sea\nthe end\n")
	var tried atomic.Bool
	topology := storm.New("classic")
	words := storm.AddBasicBolt(topology, "split", func(_ context.Context, line string, emit func(string)) error {
		if !tried.Swap(true) {
			return errors.New(markup)
		}
		for word := range strings.FieldsSeq(line) {
			emit(word)
		}
		return nil
	}, storm.From(topology, "lines", file.Lines(input)).Shuffle())
	storm.AddBasicBolt(topology, "drop", func(context.Context, string, func(string)) error { return nil },
		storm.Fields(words.Stream, ops.Self))
	return start(t, trident.Storm(topology))
}

// serve returns the URL of a topology's dashboard.
func serve(t *testing.T, h *trident.Handle, access drpc.Access) string {
	ports := listen(t, "127.0.0.1:0", access)
	ports.Serve(h)
	return "http://" + ports.HTTP + "/"
}
