package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

type backupCommand struct {
	File string `arg:"" help:"The file to write."`
	target
	confirmFlag
	output
	ownerFlags
}

// Run writes to a temporary file and renames it, so that a file with the requested name is always complete.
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
	return show(c.output, backupResult{info.Topology, info.Store, info.Commit.TxID, info.Taken, c.File},
		fmt.Sprintf("backed up topology %s at txid %d to %s\n", info.Topology, info.Commit.TxID, c.File))
}

// backupResult describes a backup that was taken or restored.
type backupResult struct {
	Topology string     `json:"topology"`
	Store    string     `json:"store"`
	TxID     batch.TxID `json:"txid"`
	Taken    time.Time  `json:"taken"`
	File     string     `json:"file"`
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
	location, err := c.readOne(ctx, func(s storedTopology) (err error) {
		info, err = state.Backup(ctx, s.store, s.name, to)
		return err
	})
	if errors.Is(err, bolt.ErrInUse) {
		return c.fetch(ctx, location, c.Topology, to)
	}
	return info, err
}
