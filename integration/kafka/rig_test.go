package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// A story runs on kfake, and with the tag interop on a real broker too, which it shares with the others.
type story func(*testing.T, *kafkatest.Broker)

func TestOnFake(t *testing.T) {
	t.Parallel()
	for _, stories := range []map[string]story{sourceStories, topicStories, lossStories, sinkStories, outageStories} {
		for name, story := range stories {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				story(t, kafkatest.Fake(t))
			})
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t *testing.T, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d: %.500s\nwant %d: %.500s", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }

func wantError(t *testing.T, err, kind error, texts ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got %v, want the kind %v", err, kind)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("the error lacks %q: %v", text, err)
		}
	}
}

func numbered(from, to int) (texts []string) {
	for i := from; i < to; i++ {
		texts = append(texts, fmt.Sprintf("r%05d", i))
	}
	return texts
}

func logger(t *testing.T) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// rig is a topology that copies a source to a sink, on a store that outlasts its runs.
type rig struct {
	t        *testing.T
	store    state.Store
	topology *trident.Topology
	got      *tridenttest.Sink[string]
	handle   *trident.Handle
	crash    func()
	log      *os.File
	trouble  error // What awaitTrouble last found.
}

func newRig(t *testing.T, build func(*trident.Topology, batch.Sink[string])) *rig {
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state"))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	r := &rig{t: t, store: store, topology: trident.New("copy"), got: tridenttest.NewSink[string]()}
	r.log, err = os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	t.Cleanup(func() { must(t, r.log.Close()) })
	build(r.topology, r.got)
	return r
}

func reading(t *testing.T, url string, options ...kgo.Opt) *rig {
	return newRig(t, func(top *trident.Topology, got batch.Sink[string]) {
		trident.From(top, "in", kafka.Values(url, options...)).To("out", got)
	})
}

func decodingWith(t *testing.T, url string, decode func(kafka.Record) (string, error)) *rig {
	return newRig(t, func(top *trident.Topology, got batch.Sink[string]) {
		trident.From(top, "in", kafka.Source(url, decode)).To("out", got)
	})
}

func (r *rig) start(options ...trident.Option) *rig {
	must(r.t, r.tryStart(options...))
	return r
}

func (r *rig) tryStart(options ...trident.Option) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	log := slog.New(slog.NewTextHandler(io.MultiWriter(r.log, r.t.Output()), nil))
	handle, err := trident.Start(ctx, r.topology, r.store, append(options, trident.WithLogger(log))...)
	r.handle, r.crash = handle, func() {
		cancel()
		if handle != nil {
			_ = handle.Wait() // That it was cancelled is no news.
		}
	}
	r.t.Cleanup(r.crash)
	return err
}

func (r *rig) drain() error {
	if err := r.tryStart(trident.WithDrain()); err != nil {
		return err
	}
	return r.handle.Wait()
}

func (r *rig) hasLogged(texts ...string) {
	r.t.Helper()
	log, err := os.ReadFile(r.log.Name())
	must(r.t, err)
	for _, text := range texts {
		if !strings.Contains(string(log), text) {
			r.t.Errorf("the log lacks %q", text)
		}
	}
}

func (r *rig) catchUp() {
	r.t.Helper()
	must(r.t, r.handle.CatchUp(r.t.Context()))
}

// await asks nothing of the topology, so the source has to wake it.
func (r *rig) await(records int) []string {
	r.t.Helper()
	r.until(func(trident.Health) bool { return len(r.got.Records()) >= records })
	return r.got.Records()
}

func (r *rig) awaitTrouble(texts ...string) {
	r.t.Helper()
	r.until(func(h trident.Health) bool {
		r.trouble = h.Trouble
		return errors.Is(h.Trouble, batch.ErrTransient) &&
			!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(h.Trouble.Error(), text) })
	})
}

func (r *rig) until(done func(trident.Health) bool) {
	r.t.Helper()
	kafkatest.Eventually(r.t, func(context.Context) error {
		h := r.handle.Health()
		if h.Stopped {
			r.t.Fatalf("the topology has stopped: %v", h.Trouble)
		}
		if !done(h) {
			return fmt.Errorf("it has %d records, and the health %+v", len(r.got.Records()), h)
		}
		return nil
	})
}

func (r *rig) seek(partition, to string) {
	r.t.Helper()
	ledger := r.store.Ledger("copy")
	must(r.t, state.Reposition(r.t.Context(), ledger, 1, "in", func(positions map[string][]byte) (map[string][]byte, error) {
		return kafka.Seek(positions, partition, to)
	}))
}

// takeWayOut makes the seek that an error names.
func (r *rig) takeWayOut(err error) {
	r.t.Helper()
	pattern := regexp.MustCompile("`tine source seek --partition (\\S+) --to (\\S+) --state .+ --topology copy --source in`")
	command := pattern.FindStringSubmatch(err.Error())
	if command == nil {
		r.t.Fatalf("no way out is named in: %v", err)
	}
	r.seek(command[1], command[2])
}

// drained is what a reader gives with no topology around it.
type drained struct {
	values    []string
	offsets   []int64
	lags      []int64
	positions map[string][]byte
}

func drain(t *testing.T, url string, from batch.Resume, records int) (d drained, _ error) {
	d.positions = map[string][]byte{}
	maps.Copy(d.positions, from.Positions)
	from.Drain, from.Logger = true, logger(t)
	reader, err := kafka.Values(url).Open(t.Context(), from)
	if err != nil {
		return d, err
	}
	defer reader.Close()
	for cut := (batch.Cut{More: true}); cut.More; {
		cut, err = reader.Read(t.Context(), batch.Limit{Records: records, Bytes: 1 << 20}, func(b batch.Block[string]) (err error) {
			d.values, err = b.Decode(d.values)
			d.offsets = append(d.offsets, b.Numbers...)
			return err
		})
		if err != nil {
			return d, err
		}
		maps.Copy(d.positions, cut.Positions)
		d.lags = append(d.lags, cut.Lag)
		cut.Committed()
	}
	return d, nil
}
