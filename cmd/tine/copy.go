package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

// holder is the flags that reach the topology that has a state file open.
type holder struct {
	remote `group:"A state file that is in use is read through the topology that has it open:"`
}

// fetch asks the topology that has a state file open for a backup.
func (h holder) fetch(ctx context.Context, location, topology string, to *os.File) (info state.BackupInfo, err error) {
	if err := h.use(func(client *drpc.Client) error { return client.Backup(ctx, to) }); err != nil {
		// The cause is only quoted, since a --grpc of "off" is no mistake in this command line.
		return info, fmt.Errorf("state file %s is in use by another process, and reading it through the topology at --grpc has failed: %s", location, err.Error())
	}
	if _, err := to.Seek(0, io.SeekStart); err != nil {
		return info, err
	}
	if info, err = state.Inspect(to); err != nil {
		return info, err
	}
	// In a container the same file has another path, so only another file here shows a mistake.
	wanted, _ := os.Stat(location)
	if got, err := os.Stat(info.Store); err == nil && !os.SameFile(wanted, got) || cmp.Or(topology, info.Topology) != info.Topology {
		return info, fmt.Errorf("%s is topology %s on %s, and not the one that has %s open: give that one's address with --grpc", h.GRPC, info.Topology, info.Store, location)
	}
	return info, nil
}

// readCopy passes to use a temporary store with the topology that has a state file open.
func (h holder) readCopy(ctx context.Context, location, topology string, use func(state.Store) error) (err error) {
	dir, err := os.MkdirTemp("", "tine-copy")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	backup, err := os.Create(filepath.Join(dir, "backup"))
	if err != nil {
		return err
	}
	defer backup.Close()
	store, err := bolt.Open(filepath.Join(dir, "state.db"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	_ = os.RemoveAll(dir) // At once where the system allows, so that no signal leaves it behind.
	info, err := h.fetch(ctx, location, topology, backup)
	if err != nil {
		return err
	}
	if _, err := state.Restore(ctx, store, info.Topology, backup, state.RestoreOptions{}); err != nil {
		return fmt.Errorf("cannot keep a copy of %s in %s, or $TMPDIR: %w", location, os.TempDir(), err)
	}
	return use(store)
}

// whileInUse says what to do about a state file that a topology has open.
func whileInUse(err error, location, advice string) error {
	if errors.Is(err, bolt.ErrInUse) {
		return fmt.Errorf("state file %s is in use by another process: %s", location, advice)
	}
	return err
}

const stopFirst = "stop the topology first, with `tine stop`"
