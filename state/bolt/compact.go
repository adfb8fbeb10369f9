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

// Compact rewrites a state file without its free pages, and returns its size before and after. It needs room for
// the copy beside the file. It leaves alone a file that is in use, whose pages are damaged, or that would not
// shrink.
//
// The copy is renamed over the file only once it is complete and synced, so the path always leads to all the data.
// Both files stay locked until the rename is synced too. A process that was waiting for the old file's lock then
// opens the new file.
func Compact(ctx context.Context, path string) (before, after int64, err error) {
	var layout Layout
	var old fs.FileInfo
	var written bool
	s, err := open(path, true, func(s *Store, file *os.File) (err error) {
		if written, err = s.lockForCompaction(ctx, file); err != nil {
			return err
		}
		if old, err = file.Stat(); err != nil {
			return err
		}
		layout, err = s.checkPages(ctx, file)
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if !written { // A copy would have a write but no format bucket, and so look like another program's file.
		return old.Size(), old.Size(), nil
	}
	if linkCount(old) > 1 {
		return 0, 0, batch.Errorf(batch.ErrInvalid,
			"state file %s has hard links, which would be left with the old state: remove them first", path)
	}
	after, err = s.rewrite(ctx, old, len(layout.Flaws) > 0)
	if err != nil && isFull(err) {
		err = fmt.Errorf("no room for a copy of state file %s, which is unchanged: free about %d MiB beside it: %w",
			path, layout.Used>>20+1, err)
	}
	return old.Size(), after, err
}

// lockForCompaction upgrades the shared lock to an exclusive one, and reports whether the file has ever been
// written. Opening the file for writing would also lock it, but bbolt would then trust its list of free pages.
func (s *Store) lockForCompaction(ctx context.Context, file *os.File) (written bool, err error) {
	var before, after int
	lockErr := s.view(ctx, func(tx *bbolt.Tx) error {
		before = tx.ID()
		return lockExclusive(file)
	})
	viewErr := s.view(ctx, func(tx *bbolt.Tx) error {
		after = tx.ID()
		return nil
	})
	err = cmp.Or(lockErr, viewErr)
	// The upgrade releases the lock briefly, so another process may have written or replaced the file.
	if err == nil && (before != after || s.wasReplaced(file)) {
		err = s.wrapError(bolterrors.ErrTimeout)
	}
	return after > 1, err
}

// wasReplaced reports whether the store's path no longer leads to the file that it has open.
func (s *Store) wasReplaced(file *os.File) bool {
	opened, err := file.Stat()
	named, _ := os.Stat(s.path)
	return err == nil && !os.SameFile(opened, named)
}

func (s *Store) rewrite(ctx context.Context, old fs.FileInfo, flawed bool) (size int64, err error) {
	path, err := filepath.EvalSymlinks(s.path)
	if err != nil {
		return 0, err
	}
	// Only the holder of the lock uses this name, so an existing file was left by a crash.
	name := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".compacting")
	_ = os.Remove(name)
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	renamed := false
	defer func() {
		_ = file.Close()
		if !renamed { // After the rename, another compaction may be using the name.
			_ = os.Remove(name)
		}
	}()
	if err := cmp.Or(copyOwner(file, old), file.Chmod(old.Mode())); err != nil {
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
	err = s.recoverDamage(func() error {
		if err := bbolt.Compact(to, s.db, copyBytes); err != nil {
			return err
		}
		return to.View(func(tx *bbolt.Tx) error { size = tx.Size(); return nil })
	})
	if !stop() {
		return 0, context.Cause(ctx)
	}
	if err != nil && isFull(err) {
		return 0, errors.Unwrap(err) // Drop wrapError's advice, which is meant for a running topology.
	}
	return size, err
}
