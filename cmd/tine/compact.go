package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/state/bolt"
)

type compactCommand struct {
	target
	output
}

func (c compactCommand) Run(ctx context.Context) error {
	location, err := c.location()
	if err != nil {
		return err
	}
	if stores.Scheme(location) != "" {
		return errors.New("only a state file can be compacted: Redis frees the memory of deleted rows by itself, and rewrites its own log")
	}
	if err := checkPath(location); err != nil {
		return err
	}
	ctx, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	before, after, err := bolt.Compact(ctx, location)
	if err != nil {
		return whileInUse(err, location, "a compaction replaces the file, so "+stopFirst)
	}
	text := fmt.Sprintf("compacted %s from %s to %s\n", location, size(before), size(after))
	if before == after {
		text = fmt.Sprintf("%s is at its least size, %s\n", location, size(after))
	}
	return show(c.output, struct {
		Store  string `json:"store"`
		Before int64  `json:"bytes_before"`
		After  int64  `json:"bytes_after"`
	}{location, before, after}, text)
}
