package filesink

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// hooked is a disk that asks before each step. A write that is failed gets half done.
type hooked func(step, path string) error

func (h hooked) do(step, path string, call func() error) error {
	if err := h(step, path); err != nil {
		return &fs.PathError{Op: step, Path: path, Err: err}
	}
	return call()
}

func (h hooked) Mkdir(dir string) error {
	return h.do("mkdir", dir, func() error { return disk{}.Mkdir(dir) })
}

func (h hooked) Sync(dir string) error {
	return h.do("sync", dir, func() error { _, err := os.Stat(dir); return err })
}

func (h hooked) RemoveAll(path string) error {
	return h.do("remove", path, func() error { return disk{}.RemoveAll(path) })
}

// Rename asks afterwards too, since a file server's answer can get lost.
func (h hooked) Rename(from, to string) error {
	if err := h.do("rename", from, func() error { return disk{}.Rename(from, to) }); err != nil {
		return err
	}
	return h.do("renamed", to, func() error { return nil })
}

func (h hooked) List(dir string) (names []string, err error) {
	err = h.do("list", dir, func() error { names, err = disk{}.List(dir); return err })
	return names, err
}

func (h hooked) Create(path string) (f file, err error) {
	err = h.do("create", path, func() error { f, err = disk{}.Create(path); return err })
	return hookedFile{f, h, path}, err
}

type hookedFile struct {
	file
	hooked hooked
	path   string
}

func (f hookedFile) Sync() error { return f.hooked.do("sync", f.path, func() error { return nil }) }

func (f hookedFile) Write(data []byte) (int, error) {
	half, err := f.file.Write(data[:len(data)/2])
	if err == nil {
		err = f.hooked.do("write", f.path, func() error { _, err := f.file.Write(data[half:]); return err })
	}
	return len(data), err
}

func (s Sink[T]) on(h hooked) Sink[T] {
	s.volume = h
	return s
}

// liveFeed wakes its newest reader when it gets records.
type liveFeed struct {
	tridenttest.Feed[string]
	wake atomic.Pointer[func()]
}

func (f *liveFeed) Open(ctx context.Context, from batch.Resume) (batch.Reader[string], error) {
	f.wake.Store(&from.Wake)
	return f.Feed.Open(ctx, from)
}

func (f *liveFeed) Add(records ...string) {
	f.Feed.Add(records...)
	if wake := f.wake.Load(); wake != nil {
		(*wake)()
	}
}

// rig is a store, a feed and a directory that outlast the topologies of a test.
type rig struct {
	*testing.T
	store state.Store
	feed  *liveFeed
	dir   string
	fed   []string
	taken []string
}

func newRig(t *testing.T) *rig {
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return &rig{T: t, store: store, feed: &liveFeed{}, dir: filepath.Join(t.TempDir(), "out")}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) add(n int) {
	for range n {
		r.fed = append(r.fed, "record "+strconv.Itoa(len(r.fed)))
	}
	r.feed.Add(r.fed[len(r.fed)-n:]...)
}

type running struct {
	*trident.Handle
	crash func()
	// refusal is the error of a start that has failed, which leaves no handle.
	refusal error
}

func (r running) Wait() error {
	if r.refusal != nil {
		return r.refusal
	}
	return r.Handle.Wait()
}

func (r *rig) start(sink batch.Sink[string], options ...trident.Option) running {
	topology := trident.New("test")
	trident.From(topology, "in", r.feed).To("out", sink)
	return r.run(topology, options...)
}

func (r *rig) run(topology *trident.Topology, options ...trident.Option) running {
	ctx, cancel := context.WithCancel(context.Background())
	options = append([]trident.Option{trident.WithLogger(slog.New(slog.DiscardHandler))}, options...)
	h, err := trident.Start(ctx, topology, r.store, options...)
	crash := func() {
		cancel()
		if err == nil {
			_ = h.Wait()
		}
	}
	r.Cleanup(crash)
	return running{h, crash, err}
}

func (r *rig) drain(sink batch.Sink[string], options ...trident.Option) error {
	return r.start(sink, append(options, trident.WithDrain())...).Wait()
}

func (r *rig) await(what string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

func (r *rig) awaitTrouble(h running, text string) {
	r.Helper()
	r.await("trouble with "+text, func() bool {
		trouble := h.Health().Trouble
		return errors.Is(trouble, batch.ErrTransient) && strings.Contains(trouble.Error(), text)
	})
}

func (r *rig) glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(r.dir, pattern))
	must(r, err)
	return paths
}

func (r *rig) files() []string { return r.glob("[^.]*") }

// consume reads the files in the order of their names, deletes them, and returns all lines so far.
func (r *rig) consume() []string {
	r.Helper()
	for _, path := range r.files() {
		data, err := os.ReadFile(path)
		must(r, errors.Join(err, os.Remove(path)))
		text, whole := strings.CutSuffix(string(data), "\n")
		if !whole {
			r.Fatalf("%s is not whole: %q", path, data)
		}
		r.taken = append(r.taken, strings.Split(text, "\n")...)
	}
	return r.taken
}

func (r *rig) wantLines(want ...string) {
	r.Helper()
	if got := r.consume(); !slices.Equal(got, want) {
		r.Fatalf("the files had %q, want %q", got, want)
	}
}

// wantAll checks that each record has come once, in order, and that only the mark is left.
func (r *rig) wantAll() {
	r.Helper()
	r.wantLines(r.fed...)
	if left := r.glob("*/*"); len(left) != 1 || len(r.glob("*/mark/*")) != 2 {
		r.Fatalf("left behind: %q", left)
	}
}

func failsWith(t testing.TB, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %q of the kind %q", err, text, kind)
	}
}
