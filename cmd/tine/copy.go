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

// ownerFlags is the flags that reach the topology that has a state file open.
type ownerFlags struct {
	remoteFlags `group:"A state file that is in use is read through the topology that has it open:"`
}

// fetch asks the topology that has a state file open for a backup.
func (h ownerFlags) fetch(ctx context.Context, location, topology string, to *os.File) (info state.BackupInfo, err error) {
	if err := h.use(func(client *drpc.Client) error { return client.Backup(ctx, to) }); err != nil {
		// Do not wrap the cause: it may be a usageError, but a --grpc of "off" is not a mistake in this command
		// line.
		return info, fmt.Errorf("state file %s is in use by another process, "+
			"and reading it through the topology at --grpc has failed: %s", location, err.Error())
	}
	if _, err := to.Seek(0, io.SeekStart); err != nil {
		return info, err
	}
	if info, err = state.Inspect(to); err != nil {
		return info, err
	}
	// In a container the same file has another path. So report a mismatch only if the topology's path exists here
	// and is a different file.
	wanted, _ := os.Stat(location)
	if got, err := os.Stat(info.Store); err == nil && !os.SameFile(wanted, got) || cmp.Or(topology, info.Topology) != info.Topology {
		return info, fmt.Errorf("%s is topology %s on %s, and not the one that has %s open: give that one's address with --grpc",
			h.GRPC, info.Topology, info.Store, location)
	}
	return info, nil
}

// readCopy fetches a backup from the topology that has a state file open, restores it to a temporary store, and
// calls use with that.
func (h ownerFlags) readCopy(ctx context.Context, location, topology string, use func(state.Store) error) (err error) {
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
	_ = os.RemoveAll(dir) // Remove it now where the system allows, so that a signal cannot leave it behind.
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
