//go:build unix

package replay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// binaries is the directory of the tine command.
var binaries string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if binaries, err = os.MkdirTemp("", "tine-replay"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(binaries) }()
	if out, err := exec.Command("go", "build", "-C", "../..", "-ldflags=-w", "-o", binaries+"/", "./cmd/tine").CombinedOutput(); err != nil {
		return fmt.Errorf("build tine: %w\n%s", err, out)
	}
	m.Run()
	return nil
}

const name = "billing"

var events = state.TableID{Kind: state.Events, Name: "usage"}

// site is a store, and a directory in which commands run.
type site struct {
	*testing.T
	dir, location string
}

func onFile(t *testing.T) site {
	dir := t.TempDir()
	return site{t, dir, filepath.Join(dir, "state.db")}
}

func onRedis(t *testing.T) site {
	return site{t, t.TempDir(), redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always").URL()}
}

func onEachStore(t *testing.T, test func(site)) {
	t.Parallel()
	t.Run("bbolt", func(t *testing.T) { test(onFile(t)) })
	t.Run("redis", func(t *testing.T) { test(onRedis(t)) })
}

// with opens the store for the length of a call, since a command cannot change a state file that is open.
func (s site) with(use func(state.Store)) {
	s.Helper()
	store := must(stores.Open(s.location, false))(s.T)
	defer func() { check(s.T, store.Close()) }()
	use(store)
}

// run runs a build for the length of a call, and closes it.
func (s site) run(b build, use func(running)) {
	s.Helper()
	s.with(func(store state.Store) { b.run(s.T, store, use) })
}

// fails returns the error with which a build stops.
func (s site) fails(b build) (err error) {
	s.with(func(store state.Store) {
		var r running
		b.options = append(slices.Clone(b.options), trident.WithDrain())
		if r, err = b.start(s.T, store); err == nil {
			err = r.Wait()
		}
	})
	return err
}

// output is what a command has printed.
type output struct {
	*testing.T
	stdout, stderr string
}

// exits runs a line of the shell, and wants an exit status.
func (s site) exits(status int, line string) output {
	s.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(s.Context(), "sh", "-c", line)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, &stdout, &stderr
	cmd.Env = []string{"PATH=" + binaries, "TINE_STATE=" + s.location}
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status {
		s.Fatalf("%s: got %v, want the status %d\n%s%s", line, err, status, &stdout, &stderr)
	}
	return output{s.T, stdout.String(), stderr.String()}
}

func (s site) sh(line string) output {
	s.Helper()
	return s.exits(0, line)
}

func (o output) says(phrases ...string) output {
	o.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(o.stdout+o.stderr, phrase) {
			o.Fatalf("want %q in:\n%s%s", phrase, o.stdout, o.stderr)
		}
	}
	return o
}

// restore runs the command, and wants it to report these outcomes.
func (s site) restore(args string, want ...state.InboxOutcome) output {
	s.Helper()
	out := s.sh("tine state restore --yes --json " + args)
	var result struct{ Replaced state.Preview }
	check(s.T, json.Unmarshal([]byte(out.stdout), &result))
	if !slices.Equal(result.Replaced.Inboxes, want) {
		s.Fatalf("the restore reports %+v, want %+v", result.Replaced.Inboxes, want)
	}
	return out
}

func replayed(n uint64) state.InboxOutcome { return state.InboxOutcome{Name: events.Name, Replayed: n} }

// commandIn returns the command that an error suggests.
func commandIn(t *testing.T, err error) string {
	t.Helper()
	return find(t, "`(tine [^`]*)`", err.Error())[0]
}

func find(t *testing.T, pattern, text string) []string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("want %s in: %s", pattern, text)
	}
	return match[1:]
}

type usage struct {
	ID    string
	Units int64
}

// usageOf returns event number n.
func usageOf(n int) usage { return usage{fmt.Sprint(n), int64(n)} }

func rightPrice(u usage) int64 { return 3 * u.Units }
func wrongPrice(u usage) int64 { return 30 * u.Units }

// build is a version of the program, and how it is run. It has a row for each event, so one that is lost or counted twice shows.
type build struct {
	price func(usage) int64 // By default the right one.
	inbox string
	keep  *time.Duration
	// later is how far the clock is from the time at which it otherwise stands.
	later   time.Duration
	more    func(*trident.Topology, trident.Stream[usage])
	options []trident.Option
}

var (
	buggy  = build{price: wrongPrice}
	mended = build{}
)

// hourly keeps events for an hour, and runs after so many.
func hourly(hours int) build {
	return build{keep: new(time.Hour), later: time.Duration(hours) * time.Hour}
}

func (b build) with(options ...trident.Option) build {
	b.options = slices.Concat(b.options, options)
	return b
}

// running is a build that has been started.
type running struct {
	*trident.Handle
	t       *testing.T
	store   state.Store
	inbox   trident.Inbox[usage]
	charged trident.Table[string, int64]
}

func (b build) start(t *testing.T, store state.Store) (r running, err error) {
	topology := trident.New(name)
	r = running{t: t, store: store, inbox: trident.NewInbox[usage](topology, cmp.Or(b.inbox, events.Name))}
	if b.keep != nil {
		r.inbox.Keep(*b.keep)
	}
	if b.price == nil {
		b.price = rightPrice
	}
	byID := trident.GroupBy(r.inbox.Events(), func(u usage) string { return u.ID })
	r.charged = trident.PersistentAggregate(byID, "charged", ops.On(b.price, ops.Sum[int64]()))
	if b.more != nil {
		b.more(topology, r.inbox.Events())
	}
	r.Handle, err = trident.Start(t.Context(), topology, store, b.allOptions()...)
	return r, err
}

func (b build) allOptions() []trident.Option {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC).Add(b.later)
	return append([]trident.Option{
		trident.WithLogger(slog.New(slog.DiscardHandler)), trident.WithParallelism(2), trident.WithClock(func() time.Time { return now }),
	}, b.options...)
}

func (b build) run(t *testing.T, store state.Store, use func(running)) {
	t.Helper()
	r := must(b.start(t, store))(t)
	defer func() { _ = r.Close() }() // For a test that fails.
	use(r)
	check(t, r.Close())
}

// send appends a range of events, each in a write of its own. It returns the last receipt, and how many were new.
func (r running) send(first, last int) (receipt query.Receipt, added int) {
	r.t.Helper()
	for n := first; n <= last; n++ {
		event := []trident.Pair[string, usage]{{Key: usageOf(n).ID, Value: usageOf(n)}}
		posted := must(r.inbox.AppendAll(r.t.Context(), r.Handle, event))(r.t)
		receipt = posted.Receipt
		added += posted.Added
	}
	return receipt, added
}

// count appends a range of events, and returns the last receipt once they are committed.
func (r running) count(first, last int) query.Receipt {
	r.t.Helper()
	receipt, _ := r.send(first, last)
	check(r.t, r.AwaitReceipt(r.t.Context(), receipt))
	return receipt
}

func counting(first, last int) func(running) { return func(r running) { r.count(first, last) } }

// adds sends a range of events, and wants so many to be new.
func (r running) adds(want, first, last int) {
	r.t.Helper()
	if _, added := r.send(first, last); added != want {
		r.t.Fatalf("%d of the events %d to %d were new, want %d", added, first, last, want)
	}
}

// has catches up, and wants the right price for just the events of some ranges, each given by its first and last.
func (r running) has(ranges ...int) {
	r.t.Helper()
	want := map[string]int64{}
	for bounds := range slices.Chunk(ranges, 2) {
		for n := bounds[0]; n <= bounds[1]; n++ {
			want[usageOf(n).ID] = rightPrice(usageOf(n))
		}
	}
	if got := r.rows(r.charged); !maps.Equal(got, want) {
		r.t.Fatalf("the table has %v, want %v", got, want)
	}
}

func having(ranges ...int) func(running) { return func(r running) { r.has(ranges...) } }

func (r running) rows(table trident.Table[string, int64]) map[string]int64 {
	r.t.Helper()
	check(r.t, r.CatchUp(r.t.Context()))
	all := map[string]int64{}
	must(table.Scan(r.t.Context(), r.Handle, func(key string, value int64) error {
		all[key] = value
		return nil
	}))(r.t)
	return all
}

// awaitSweep waits until the store has so many writes of events left. A topology sweeps as soon as it starts.
func (r running) awaitSweep(left int) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	for found := -1; found != left; time.Sleep(time.Millisecond) {
		check(r.t, ctx.Err())
		found = 0
		for key := range must(r.store.Ledger(name).Scan(ctx, events, nil, 1000))(r.t).Rows.All() {
			if _, ok := inboxrow.GroupOf(inboxrow.Events, key); ok {
				found++
			}
		}
	}
}

// serve answers over gRPC as a program would, and returns the address.
func serve(r running) string {
	ports := must(drpc.Listen("", "127.0.0.1:0", drpc.Access{}))(r.t)
	r.t.Cleanup(ports.Close)
	ports.Open(slog.New(slog.DiscardHandler))
	ports.Serve(r.Handle)
	return ports.GRPC
}

func backUp(t *testing.T, store state.Store) []byte {
	t.Helper()
	var backup bytes.Buffer
	must(state.Backup(t.Context(), store, name, &backup))(t)
	return backup.Bytes()
}

func restore(t *testing.T, store state.Store, backup []byte) error {
	_, err := state.Restore(t.Context(), store, name, bytes.NewReader(backup), state.RestoreOptions{Overwrite: true})
	return err
}

func isSound(t *testing.T, store state.Store) {
	t.Helper()
	if report := must(state.Check(t.Context(), store, name, state.CheckOptions{}))(t); len(report.Damage) > 0 {
		t.Fatalf("the check finds %v", report.Damage)
	}
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
