package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

type backupCommand struct {
	File string `arg:"" help:"The file to write."`
	target
	consent
	remote `group:"A state file that is in use is read through the topology that has it open:"`
}

// Run writes under another name, so that a file of the right name is always whole.
func (c backupCommand) Run(ctx context.Context) error {
	if err := c.checkFile(); err != nil {
		return err
	}
	ctx, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	partial, err := os.CreateTemp(filepath.Dir(c.File), "."+filepath.Base(c.File)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	info, err := c.write(ctx, partial)
	if err := cmp.Or(err, partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), c.File); err != nil {
		return err
	}
	fmt.Printf("backed up topology %s at txid %d to %s\n", info.Topology, info.Commit.TxID, c.File)
	return nil
}

func (c backupCommand) checkFile() error {
	if c.File == "-" || stores.Scheme(c.File) != "" {
		return usageError{errors.New("a backup goes to a file; the store is --state")}
	}
	if _, err := os.Stat(filepath.Dir(c.File)); err != nil {
		return err
	}
	old, err := os.Open(c.File)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer old.Close()
	info, err := state.Inspect(old)
	if err != nil {
		return fmt.Errorf("%s exists, and is no whole backup: choose another name, or remove it", c.File)
	}
	return c.ask(fmt.Sprintf("This replaces %s, a backup of topology %s at txid %d.", c.File, info.Topology, info.Commit.TxID))
}

func (c backupCommand) write(ctx context.Context, to *os.File) (info state.BackupInfo, err error) {
	err = c.read(ctx, func(_ string, s stored) (err error) {
		info, err = state.Backup(ctx, s.store, s.name, to)
		return err
	})
	if !errors.Is(err, bolt.ErrInUse) {
		return info, err
	}
	location, _ := c.location() // It has just been found.
	if err := c.use(func(client *drpc.Client) error { return client.Backup(ctx, to) }); err != nil {
		return info, fmt.Errorf("%s is in use, so the topology that has it open must make the backup; give its address with --grpc: %w", location, err)
	}
	if _, err := to.Seek(0, io.SeekStart); err != nil {
		return info, err
	}
	if info, err = state.Inspect(to); err != nil {
		return info, err
	}
	// In a container the same file has another path, so only another file here shows a mistake.
	wanted, _ := os.Stat(location)
	if got, err := os.Stat(info.Store); err == nil && !os.SameFile(wanted, got) || cmp.Or(c.Topology, info.Topology) != info.Topology {
		return info, fmt.Errorf("%s is topology %s on %s, and not the one that has %s open: give that one's address with --grpc", c.GRPC, info.Topology, info.Store, location)
	}
	return info, nil
}
