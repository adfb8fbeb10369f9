package bolt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/tine/tine/batch"
)

// copyBytes is how much a compaction holds in memory before it writes.
const copyBytes = 16 << 20

// Compact rewrites a state file without its free pages, and returns its size before
// and after. It needs room for the copy beside the file, and leaves alone a file that
// is in use, whose pages are damaged, or that would not shrink.
//
// The copy takes the file's name in one step, once it is whole and synced, so the name
// always leads to all the data. Both stay locked until that step is synced too, and
// whoever has waited for the old file's lock opens the new one.
func Compact(ctx context.Context, path string) (before, after int64, err error) {
	var layout Layout
	var old fs.FileInfo
	var written bool
	s, err := open(path, true, func(s *Store, file *os.File) (err error) {
		if written, err = s.monopolize(ctx, file); err != nil {
			return err
		}
		if old, err = file.Stat(); err != nil {
			return err
		}
		layout, err = s.survey(ctx, file)
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if !written { // A copy counts as a write, and would be taken for another program's file.
		return old.Size(), old.Size(), nil
	}
	if links(old) > 1 {
		return 0, 0, batch.Errorf(batch.ErrInvalid, "state file %s has hard links, which would be left with the old state: remove them first", path)
	}
	after, err = s.rewrite(ctx, old, len(layout.Flaws) > 0)
	if err != nil && isFull(err) {
		err = fmt.Errorf("no room for a copy of state file %s, which is unchanged: free about %d MiB beside it: %w", path, layout.Used>>20+1, err)
	}
	return old.Size(), after, err
}

// monopolize turns a reader's lock into the only one, and reports whether the file has ever
// been written. To open it for writing would do as well, but that trusts its list of free pages.
func (s *Store) monopolize(ctx context.Context, file *os.File) (written bool, err error) {
	var txids [2]int
	err = cmp.Or(
		s.view(ctx, func(tx *bbolt.Tx) error { txids[0] = tx.ID(); return lockAlone(file) }),
		s.view(ctx, func(tx *bbolt.Tx) error { txids[1] = tx.ID(); return nil }))
	if err == nil && (txids[0] != txids[1] || s.replaced(file)) { // The lock is let go for a moment.
		err = s.explain(bolterrors.ErrTimeout)
	}
	return txids[1] > 1, err
}

// replaced reports whether the store's path no longer leads to the file that it has open.
func (s *Store) replaced(file *os.File) bool {
	opened, err := file.Stat()
	named, _ := os.Stat(s.path)
	return err == nil && !os.SameFile(opened, named)
}

func (s *Store) rewrite(ctx context.Context, old fs.FileInfo, flawed bool) (size int64, err error) {
	path, err := filepath.EvalSymlinks(s.path)
	if err != nil {
		return 0, err
	}
	// The lock makes this name ours, so what has it was left by a crash.
	name := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".compacting")
	_ = os.Remove(name)
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	renamed := false
	defer func() {
		_ = file.Close()
		if !renamed { // Afterwards the name may be another compaction's.
			_ = os.Remove(name)
		}
	}()
	if err := cmp.Or(giveOwner(file, old), file.Chmod(old.Mode())); err != nil {
		return 0, fmt.Errorf("a copy of %s cannot have its owner and mode, so run this as its owner: %w", s.path, err)
	}
	same := func(string, int, os.FileMode) (*os.File, error) { return file, nil }
	copied, err := bbolt.Open(name, 0, &bbolt.Options{OpenFile: same, NoSync: true, NoGrowSync: true, PageSize: s.db.Info().PageSize})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, copied.Close()) }()
	if size, err = s.copyTo(ctx, copied); err != nil {
		return 0, err
	}
	if size >= old.Size() && !flawed {
		return old.Size(), nil
	}
	if err := cmp.Or(file.Truncate(size), file.Sync(), context.Cause(ctx)); err != nil {
		return 0, err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	if err := os.Rename(name, path); err != nil {
		return 0, err
	}
	renamed = true
	return size, dir.Sync()
}

func (s *Store) copyTo(ctx context.Context, to *bbolt.DB) (size int64, err error) {
	stop := context.AfterFunc(ctx, func() { _ = to.Close() }) // Nothing else interrupts the copy.
	err = s.guard(func() error {
		if err := bbolt.Compact(to, s.db, copyBytes); err != nil {
			return err
		}
		return to.View(func(tx *bbolt.Tx) error { size = tx.Size(); return nil })
	})
	if !stop() {
		return 0, context.Cause(ctx)
	}
	if err != nil && isFull(err) {
		return 0, errors.Unwrap(err) // Without the advice that is meant for a topology.
	}
	return size, err
}
