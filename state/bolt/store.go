package bolt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

const (
	// format is what is written. A file of an earlier one needs no change but its number: its tables have one level.
	format         = 2
	formatBucket   = "tine"
	formatKey      = "format"
	topologyPrefix = "topology/"

	// lockWait gives a process that is exiting time to release the file.
	lockWait = 500 * time.Millisecond
)

// Store is a state file. It can hold any number of topologies.
type Store struct {
	db    *bbolt.DB
	path  string
	holds map[hold]time.Time // When each hold expires.

	scratch scratch
}

// ErrInUse means that another process, or another Store of this one, has the file open.
var ErrInUse = batch.Mark(batch.ErrInvalid, errors.New("the state file is in use"))

// Open opens a state file, and creates it and its directory if need be. It
// leaves alone a file that is in use, damaged, of a newer format, or not Tine's.
func Open(path string) (*Store, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		// bbolt trusts a file that it opens for writing, so check it read-only first.
		s, err := open(path, true, (*Store).checkHeaders)
		if err != nil {
			return nil, err
		}
		if err := s.Close(); err != nil {
			return nil, err
		}
		return open(path, false, nil)
	}
	if err := create(path); err != nil {
		return nil, (&Store{path: path}).wrapError(err)
	}
	return open(path, false, nil)
}

// checkHeaders refuses a file with a bad header page, since bbolt would silently fall back to the other header and
// lose the last write. A header fits in one sector, so an interrupted write leaves it either old or new. A bad
// checksum therefore means damage.
func (s *Store) checkHeaders(file *os.File) error {
	for id := range uint64(2) {
		_, intact, err := readHeader(file, id, uint64(s.db.Info().PageSize))
		if err != nil {
			return s.wrapError(err)
		}
		if !intact {
			return batch.Errorf(batch.ErrCorrupt, "state file %[1]s is damaged: %[2]s. Restore a backup, "+
				"or run `tine state compact --state %[1]s` to go on without that write", s.path, brokenHeader(id))
		}
	}
	return nil
}

// create builds the file under another name, so that a full disk or a crash
// never leaves half of one.
func create(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	tmp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(tmp.Name())
	db, err := bbolt.Open(tmp.Name(), 0, &bbolt.Options{OpenFile: func(string, int, os.FileMode) (*os.File, error) { return tmp, nil }})
	if err != nil {
		return err
	}
	if err := db.Close(); err != nil {
		return err
	}
	// A link never replaces a file that another process has made meanwhile. If
	// it fails for any reason, bbolt sets the file up in place.
	_ = os.Link(tmp.Name(), path)
	if d, err := os.Open(dir); err == nil {
		_ = d.Sync() // Not every system can sync a directory.
		return d.Close()
	}
	return nil
}

// OpenReadOnly opens an existing state file for reading.
func OpenReadOnly(path string) (*Store, error) { return open(path, true, nil) }

// open opens and locks a file. If precheck is not nil, it runs before any pointer in the file is followed.
func open(path string, readOnly bool, precheck func(*Store, *os.File) error) (*Store, error) {
	s := &Store{path: path, holds: map[hold]time.Time{}}
	if info, err := os.Stat(path); err == nil && (info.IsDir() || readOnly && info.Size() == 0) {
		return nil, s.notStateFile()
	}
	var file *os.File
	// Keep bbolt's default free list, which allocates the lowest pages and so keeps tables together. The hash map
	// variant scatters them until no gap fits a part of a journal entry, and the file grows to many times its
	// data.
	options := &bbolt.Options{Timeout: lockWait, ReadOnly: readOnly}
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}
	err := s.recoverDamage(func() (err error) {
		s.db, err = bbolt.Open(path, 0o600, options)
		return err
	})
	if err != nil {
		// bbolt leaves the file open if it panics. Otherwise these two do nothing.
		unlock(file)
		_ = file.Close()
		return nil, err
	}
	if s.wasReplaced(file) { // A compaction replaced it while we waited for the lock.
		_ = s.db.Close() // The old file is no longer used.
		return open(path, readOnly, precheck)
	}
	if precheck != nil {
		err = precheck(s, file)
	}
	if err == nil {
		err = s.view(context.Background(), s.check)
	}
	if err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	return s, nil
}

func (s *Store) check(tx *bbolt.Tx) error {
	info, err := os.Stat(s.path)
	if err != nil {
		return err
	}
	if info.Size() < tx.Size() {
		return s.damaged(fmt.Sprintf("it is cut off at %d of %d bytes", info.Size(), tx.Size()))
	}
	if tx.ID() <= 1 {
		return nil // Nothing has been written yet.
	}
	meta := tx.Bucket([]byte(formatBucket))
	if meta == nil {
		return s.notStateFile()
	}
	version, _ := strconv.Atoi(string(meta.Get([]byte(formatKey))))
	switch {
	case version > format:
		return batch.Errorf(batch.ErrMismatch, "state file %s has format %d, and this release of Tine reads up to %d: upgrade Tine",
			s.path, version, format)
	case version < 1:
		return s.damaged("its format version is unreadable")
	}
	missing := meta.Sequence()
	err = tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
		if string(name) == formatBucket || bucket == nil {
			return nil
		}
		missing--
		_, err := (&ledger{store: s, name: name}).load(tx)
		return err
	})
	if err == nil && missing != 0 {
		return s.damaged("a topology is missing")
	}
	return err
}

// Ledger implements [state.Store].
func (s *Store) Ledger(topology string) state.Ledger {
	return &ledger{store: s, name: []byte(topologyPrefix + topology)}
}

// Topologies implements [state.Store].
func (s *Store) Topologies(ctx context.Context) (names []string, err error) {
	err = s.view(ctx, func(tx *bbolt.Tx) error {
		return tx.ForEach(func(bucket []byte, _ *bbolt.Bucket) error {
			if name, ok := strings.CutPrefix(string(bucket), topologyPrefix); ok {
				names = append(names, name)
			}
			return nil
		})
	})
	return names, err
}

// String implements [state.Store].
func (s *Store) String() string {
	path, _ := filepath.Abs(s.path)
	return cmp.Or(path, s.path)
}

// Close releases the file. Stop the topologies that use it first.
func (s *Store) Close() error { return s.db.Close() }

func (s *Store) view(ctx context.Context, read func(*bbolt.Tx) error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return s.recoverDamage(func() error { return s.db.View(read) })
}

func (s *Store) update(ctx context.Context, write func(*bbolt.Tx) error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return s.recoverDamage(func() error { return s.db.Update(write) })
}

// recoverDamage runs call, and turns the panic or memory fault that a damaged page causes in bbolt into an error.
func (s *Store) recoverDamage(call func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = s.damaged(fmt.Sprint(r))
		}
	}()
	return s.wrapError(call())
}

func (s *Store) wrapError(err error) error {
	switch {
	case err == nil, batch.Permanent(err), errors.Is(err, batch.ErrTransient):
		return err
	case errors.Is(err, bolterrors.ErrTimeout):
		return batch.Errorf(ErrInUse, "state file %s is in use by another process: stop that one, or choose another file", s.path)
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrVersionMismatch),
		strings.Contains(err.Error(), "file size too small"):
		return s.notStateFile()
	case errors.Is(err, bolterrors.ErrChecksum), errors.Is(err, bolterrors.ErrKeyRequired):
		return s.damaged(err.Error())
	case errors.Is(err, fs.ErrNotExist):
		return batch.Errorf(batch.ErrInvalid, "there is no state file %s", s.path)
	case isFull(err):
		return fmt.Errorf("no room to write state file %s: "+
			"free some disk space and start again; nothing that was committed is lost: %w", s.path, err)
	default:
		return fmt.Errorf("state file %s: %w", s.path, err)
	}
}

// isFull reports whether err means that there is no room. It matches the text, since bbolt does not wrap the
// errors from growing a file.
func isFull(err error) bool {
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		if strings.Contains(err.Error(), errno.Error()) {
			return true
		}
	}
	return false
}

func (s *Store) notStateFile() error {
	return batch.Errorf(batch.ErrInvalid, "%s is no Tine state file, or its start is damaged: check the path", s.path)
}

func (s *Store) damaged(how string) error {
	return batch.Errorf(batch.ErrCorrupt,
		"state file %s is damaged (%s): restore it from a copy, or remove it to compute everything again", s.path, how)
}
