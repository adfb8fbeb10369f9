//go:build unix

package bolt_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state/bolt"
)

// bloated returns a file that is mostly free pages, with folded and unfolded rows.
func bloated(t *testing.T) (path string, want map[string][]byte) {
	f := newFile(t)
	want = map[string][]byte{}
	for i := range 80 {
		want[fmt.Sprint("key ", i)] = fmt.Append(nil, i)
	}
	f.commit(map[string][]byte{"key 1": make([]byte, 2<<20)})
	f.commit(want)
	f.fold()
	want["late"] = []byte("1")
	f.commit(map[string][]byte{"late": want["late"]})
	return f.close(), want
}

func wantAlone(t *testing.T, path string) {
	t.Helper()
	if entries, err := os.ReadDir(filepath.Dir(path)); err != nil || len(entries) != 1 {
		t.Errorf("the directory has %v: error %v", entries, err)
	}
}

func TestCompactKeepsDataModeOwnerAndSymlink(t *testing.T) {
	path, want := bloated(t)
	link := filepath.Join(t.TempDir(), "link.db")
	owner := os.Getuid()
	if owner == 0 {
		owner = 1234
	}
	leftover := filepath.Join(filepath.Dir(path), ".state.db.compacting")
	ok(t, errors.Join(os.Symlink(path, link), os.Chmod(path, 0o664), os.Chown(path, owner, -1), os.WriteFile(leftover, []byte("of a crash"), 0o600)))

	before, after, err := bolt.Compact(t.Context(), link)
	ok(t, err)
	info, err := os.Lstat(path)
	ok(t, err)
	if before < 2<<20 || after > before/4 || info.Size() != after || info.Mode() != 0o664 || int(info.Sys().(*syscall.Stat_t).Uid) != owner {
		t.Errorf("from %d to %d bytes, the file is %+v", before, after, info)
	}
	_, err = os.Readlink(link)
	ok(t, errors.Join(err, readBack(t, link, want)))
	wantAlone(t, path)
	if before, again, err := bolt.Compact(t.Context(), path); err != nil || before != after || again != after {
		t.Errorf("a second time, from %d to %d bytes: error %v", before, again, err)
	}
}

func TestCompactOfAnUnwrittenFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	for range 2 {
		store, err := bolt.Open(path)
		ok(t, err)
		ok(t, store.Close())
		_, _, err = bolt.Compact(t.Context(), path)
		ok(t, err)
	}
}

func TestCompactRefusals(t *testing.T) {
	path, _ := bloated(t)
	whole := read(t, path)
	refuses := func(ctx context.Context, kind error, says string) {
		t.Helper()
		_, _, err := bolt.Compact(ctx, path)
		wantError(t, err, kind, says)
		if !bytes.Equal(read(t, path), whole) {
			t.Error("the file was changed")
		}
		wantAlone(t, path)
	}
	for _, open := range []func(string) (*bolt.Store, error){bolt.Open, bolt.OpenReadOnly} {
		store, err := open(path)
		ok(t, err)
		refuses(t.Context(), bolt.ErrInUse, "in use")
		ok(t, store.Close())
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	refuses(ended, context.Canceled, "")
	ok(t, os.Link(path, filepath.Join(t.TempDir(), "twin.db")))
	refuses(t.Context(), batch.ErrInvalid, "hard links")
}

func TestCompactMendsBookkeeping(t *testing.T) {
	for _, kind := range []string{"freelist", "meta"} {
		path, want := sample(t)
		whole := read(t, path)
		ids := pagesOf(t, path, kind)
		clear(whole[ids[len(ids)-1]*pageSize:][:pageSize]) // Of this sample's headers, the second is the older.
		ok(t, os.WriteFile(path, whole, 0o600))
		if layout, err := survey(t, path); err != nil || len(layout.Flaws) != 1 {
			t.Fatalf("with no %s page: got %+v and error %v", kind, layout, err)
		}
		_, _, err := bolt.Compact(t.Context(), path)
		ok(t, errors.Join(err, readBack(t, path, want)))
		if layout, err := survey(t, path); err != nil || len(layout.Flaws) > 0 {
			t.Errorf("after a compaction: got %+v and error %v", layout, err)
		}
	}
}

func TestNoWriteIsLostToACompaction(t *testing.T) {
	t.Parallel()
	path, _ := bloated(t)
	for round := uint64(1); round <= 10; round++ {
		bloat := make([]byte, 1<<20)
		var racing sync.WaitGroup
		for range 2 {
			racing.Go(func() {
				if _, _, err := bolt.Compact(t.Context(), path); err != nil && !errors.Is(err, bolt.ErrInUse) {
					t.Error(err)
				}
			})
		}
		// Most often this opens the old file, and has its lock only once that is replaced.
		name := filepath.Join(filepath.Dir(path), ".state.db.compacting")
		done := wait(&racing)
		for !exists(name) && !done() {
			runtime.Gosched()
		}
		store, err := bolt.Open(path)
		for errors.Is(err, bolt.ErrInUse) {
			store, err = bolt.Open(path)
		}
		ok(t, err)
		head, err := store.Ledger("main").Fence(t.Context(), round)
		ok(t, errors.Join(err, store.Ledger("main").Alter(t.Context(), head.Epoch, bloat, nil), store.Ledger("main").Alter(t.Context(), head.Epoch, nil, nil), store.Close()))
		racing.Wait()
		if head.Epoch.Count != round+1 {
			t.Fatalf("round %d took epoch %d", round, head.Epoch.Count)
		}
	}
}

func wait(group *sync.WaitGroup) (done func() bool) {
	var ended atomic.Bool
	go func() { group.Wait(); ended.Store(true) }()
	return ended.Load
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
