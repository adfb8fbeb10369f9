package stored

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
)

// The files of a format. The backup is of the state file, and so shares its sink.
const (
	boltFile, boltSink   = "state.db.gz", "state.sink.json.gz"
	redisFile, redisSink = "redis.txt.gz", "redis.sink.json.gz"
	backupFile           = "state.backup"
	// From format 2 on, there is also a Redis with several groups.
	groupsFile, groupsSink = "groups.txt.gz", "groups.sink.json.gz"
	fourGroups             = "&groups=4"
)

// A fixture's inbox has had so many notes, and the later half is unread.
const notes = 6

// uninterrupted returns the results of a run that never stopped.
func uninterrupted(t *testing.T, format int) map[string]string {
	out := &sink{}
	p := newProgram(format, last, out)
	h := p.start(t.Context(), t, openBolt(t, filepath.Join(t.TempDir(), "new.db")), 0)
	p.note(t, h, 1, notes+1)
	want := p.results(t, h, out)
	steps := map[string]bool{}
	for _, l := range out.Lines {
		steps[l.Step] = true
	}
	if len(steps) != len(p.outputs)-2 {
		t.Fatalf("%d of %d steps have output, and all should but the days and the refused one", len(steps), len(p.outputs))
	}
	return want
}

func TestStoredDataStaysReadable(t *testing.T) {
	for i, folder := range must(os.ReadDir("testdata"))(t) {
		format, dir := i+1, filepath.Join("testdata", folder.Name())
		want := uninterrupted(t, format)
		t.Run(folder.Name()+"/bbolt", func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "old.db")
			check(t, os.WriteFile(path, unzip(t, dir, boltFile), 0o600))
			goOn(t, format, unsettled(t, openBolt(t, path)), unzip(t, dir, boltSink), 1, want)
		})
		t.Run(folder.Name()+"/redis", func(t *testing.T) {
			server := redistest.Start(t)
			loadRedis(t, server, unzip(t, dir, redisFile))
			goOn(t, format, unsettled(t, openRedis(t, server)), unzip(t, dir, redisSink), 1, want)
		})
		t.Run(folder.Name()+"/backup", func(t *testing.T) {
			store, backup := openBolt(t, filepath.Join(t.TempDir(), "restored.db")), must(os.ReadFile(filepath.Join(dir, backupFile)))(t)
			must(state.Restore(t.Context(), store, name, bytes.NewReader(backup), state.RestoreOptions{}))(t)
			goOn(t, format, store, unzip(t, dir, boltSink), 1, want)
		})
		if format < 2 {
			continue
		}
		t.Run(folder.Name()+"/groups", func(t *testing.T) {
			server := redistest.Start(t)
			loadRedis(t, server, unzip(t, dir, groupsFile))
			goOn(t, format, unsettled(t, openRedis(t, server, fourGroups)), unzip(t, dir, groupsSink), 1, want)
		})
	}
}

func TestOldBackupIsRestoredOverItsOwnStore(t *testing.T) {
	want, dir := uninterrupted(t, 1), filepath.Join("testdata", "v1")
	backup := must(os.ReadFile(filepath.Join(dir, backupFile)))(t)
	restore := func(t *testing.T, store state.Store) {
		must(state.Restore(t.Context(), store, name, bytes.NewReader(backup), state.RestoreOptions{Overwrite: true}))(t)
	}
	stores := map[string]func(*testing.T) state.Store{
		"bbolt": func(t *testing.T) state.Store {
			path := filepath.Join(t.TempDir(), "old.db")
			check(t, os.WriteFile(path, unzip(t, dir, boltFile), 0o600))
			return openBolt(t, path)
		},
		"moved to redis": func(t *testing.T) state.Store {
			store := openRedis(t, redistest.Start(t))
			restore(t, store)
			return store
		},
	}
	for kind, open := range stores {
		for appended := range 2 {
			t.Run(fmt.Sprintf("%s/after %d more notes", kind, appended), func(t *testing.T) {
				store := open(t)
				if appended > 0 {
					out := &sink{}
					check(t, json.Unmarshal(unzip(t, dir, boltSink), out))
					p := newProgram(1, last, out)
					h := p.start(t.Context(), t, store, 65*time.Minute)
					p.note(t, h, notes+1, notes+1)
					must(h.Resume(t.Context()))(t)
					p.results(t, h, out)
				}
				restore(t, store)
				goOn(t, 1, store, unzip(t, dir, boltSink), 1-appended, want)
				if report := must(state.Check(t.Context(), store, name, state.CheckOptions{}))(t); len(report.Damage) > 0 {
					t.Errorf("the check finds %v", report.Damage)
				}
			})
		}
	}
}

// unsettled checks that a store has both rows and a journal, and owes its sink some of that.
func unsettled(t *testing.T, store state.Store) state.Store {
	t.Helper()
	head := must(store.Ledger(name).Head(t.Context()))(t)
	if mark := head.Marks["out"].TxID; head.Fold.Done == 0 || head.Fold.Begun >= head.Commit.TxID || mark == 0 || mark >= head.Commit.TxID {
		t.Fatalf("it is at %s, with the fold at %+v and the marks %v", head.Commit, head.Fold, head.Marks)
	}
	return store
}

// goOn runs the rest of the input, and wants the results of a run that never stopped.
func goOn(t *testing.T, format int, store state.Store, storedSink []byte, newNotes int, want map[string]string) {
	out := &sink{}
	check(t, json.Unmarshal(storedSink, out))
	p := newProgram(format, last, out)
	h := p.start(t.Context(), t, store, 65*time.Minute)
	if added := p.note(t, h, 1, notes+1); added != newNotes {
		t.Errorf("the inbox took %d notes for new, want %d", added, newNotes)
	}
	must(h.Resume(t.Context()))(t)
	check(t, h.CatchUp(t.Context()))

	if total, _, err := p.total.Get(t.Context(), h, trident.All{}); total != last*(last+1)/2 {
		t.Errorf("the total is %d: %v", total, err)
	}
	if late := h.Health().Late; late != 1 {
		t.Errorf("%d events were late, and one is behind the stored watermark", late)
	}
	for n := int64(1); n <= last; n++ { // The folded ones are over an hour old.
		if _, found, err := p.recent.Get(t.Context(), h, n); found != (n > folded) || err != nil {
			t.Errorf("event %d is recent: %t, %v", n, found, err)
		}
	}
	got := p.results(t, h, out)
	for key, value := range want {
		if got[key] != value {
			t.Errorf("%.200s is %.200q, and should be %.200q", key, got[key], value)
		}
		delete(got, key)
	}
	for key := range got {
		t.Errorf("%.200s should not be there", key)
	}
}

// start runs the program with a clock that stands still. No event is in its future, so watermarks move.
func (p *program) start(ctx context.Context, t *testing.T, store state.Store, after time.Duration) *trident.Handle {
	t.Helper()
	h := must(trident.Start(ctx, p.Topology, store, trident.WithParallelism(2), trident.WithBatchSize(25),
		trident.WithClock(func() time.Time { return start.Add(time.Hour + after) }), trident.WithLogger(slog.New(slog.DiscardHandler))))(t)
	t.Cleanup(func() { _ = h.Wait() }) // Its context has ended.
	return h
}

// note appends a range of notes, and returns how many were new.
func (p *program) note(t *testing.T, h *trident.Handle, from, to int64) int {
	t.Helper()
	var all []trident.Pair[string, event]
	for n := from; n <= to; n++ {
		e := eventOf(n)
		if p.format >= 2 && n == notes { // A state file keeps so large an event apart.
			e.User = strings.Repeat("long", 2500)
		}
		all = append(all, trident.Pair[string, event]{Key: fmt.Sprint("note-", n), Value: e})
	}
	return must(p.notes.AppendAll(t.Context(), h, all))(t).Added
}

// results ends a run, and returns each row, and an x for each time that the sink got a line.
func (p *program) results(t *testing.T, h *trident.Handle, out *sink) map[string]string {
	t.Helper()
	check(t, h.CatchUp(t.Context()))
	check(t, h.CatchUp(t.Context())) // A delivery may have made a dead letter.
	results := map[string]string{}
	for _, scan := range p.scanners {
		check(t, scan(t.Context(), h, results))
	}
	check(t, h.Close())
	for _, l := range out.Lines {
		results["the line "+l.Step+" "+l.Text] += "x"
	}
	return results
}

func openBolt(t *testing.T, path string) state.Store {
	store := must(bolt.Open(path))(t)
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

func openRedis(t *testing.T, server *redistest.Server, parameters ...string) state.Store {
	store := must(redis.Open(server.LossyURL() + strings.Join(parameters, "")))(t)
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

func unzip(t *testing.T, dir, file string) []byte {
	zipped := must(os.ReadFile(filepath.Join(dir, file)))(t)
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(zipped)))(t)))(t)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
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
