package file

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"

	"github.com/tine/tine/batch"
)

// Status says what has become of a file since its position was stored.
type Status string

// The statuses of a file. [Lost] and [Edited] stop a topology.
const (
	Present Status = "present"
	Gone    Status = "gone"
	Lost    Status = "gone with lines unread"
	Edited  Status = "edited"
)

// Partition is a file that a source has a position for.
type Partition struct {
	// Path is where the file is, or was last seen.
	Path string
	// Lines is how many of its lines are counted or skipped.
	Lines  int64
	Status Status
}

// Partitions describes a source's stored positions, by comparing them with the files as they are now. Positions
// that are not those of files are a [batch.ErrMismatch].
func Partitions(ctx context.Context, positions map[string][]byte) ([]Partition, error) {
	c, err := inspect(ctx, positions, "")
	if err != nil {
		return nil, err
	}
	var all []Partition
	for _, t := range c.files {
		if positions[t.key] != nil {
			all = append(all, Partition{Path: c.name(t.Path), Lines: t.Lines, Status: c.status(t)})
		}
	}
	return all, nil
}

// inspect scans the known files on behalf of an operator, and also the file at the given absolute path, if any.
//
// Stored positions do not show a loss or an edit, because the batch that found it never committed. So inspect
// finds it again by the reader's own rules. The program's patterns are not stored, so it uses the stored paths as
// patterns.
func inspect(ctx context.Context, positions map[string][]byte, path string) (*catalog, error) {
	c, err := openCatalog(nil, batch.Resume{Positions: positions, Drain: true, Logger: slog.New(slog.DiscardHandler)})
	if errors.Is(err, batch.ErrMismatch) {
		return nil, batch.Errorf(batch.ErrMismatch,
			"its positions are not those of files: move such a source from Go, with state.Reposition")
	} else if err != nil {
		return nil, err
	}
	c.edits = map[*trackedFile]edit{}
	c.losses = map[*trackedFile]bool{}
	paths := []string{path}
	for _, t := range c.files {
		if c.rebased(t, t.Path) == path { // The project has been copied or moved here.
			t.Path = path
			t.Listed = c.rebased(t, t.Listed)
		}
		paths = append(paths, t.Listed)
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			c.patterns = append(c.patterns, &pattern{given: path, literal: path})
		}
	}
	if err := c.scan(ctx); err != nil {
		return nil, err
	}
	slices.SortStableFunc(c.files, func(a, b *trackedFile) int { return cmp.Compare(a.Path, b.Path) })
	return c, nil
}

func (c *catalog) status(t *trackedFile) Status {
	for _, e := range c.edits {
		if e.of == t {
			return Edited
		}
	}
	switch {
	case c.losses[t] || c.isMissing(t) && t.Unread || t.lostRecalledLines():
		return Lost
	case c.isMissing(t):
		return Gone
	}
	return Present
}
