package file

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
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

// Partitions describes a source's stored positions, by a look at the files as they
// are now. Positions that are not those of files are a [batch.ErrMismatch].
func Partitions(ctx context.Context, positions map[string][]byte) ([]Partition, error) {
	in, err := inspect(ctx, positions, "")
	if err != nil {
		return nil, err
	}
	var all []Partition
	for _, t := range in.files {
		if positions[t.key] != nil {
			all = append(all, Partition{Path: in.name(t.Path), Lines: t.Lines, Status: in.status(t)})
		}
	}
	return all, nil
}

// inspection is a survey for an operator. Stored positions do not show a loss or
// an edit, since the batch that found it never committed. So it is found again by
// the reader's own rules, and noted where the reader would fail.
type inspection struct {
	*catalog
	// paths stands in for the program's patterns, which are not stored.
	paths  map[string]bool
	edited map[*tracked]bool
	// short holds the rotated copies that end before what was read.
	short map[*tracked]bool
}

// inspect looks at the known files, and at the one with the given absolute path, if any.
func inspect(ctx context.Context, positions map[string][]byte, path string) (*inspection, error) {
	c, err := openCatalog(nil, batch.Resume{Positions: positions, Drain: true, Logger: slog.New(slog.DiscardHandler)})
	if errors.Is(err, batch.ErrMismatch) {
		return nil, batch.Errorf(batch.ErrMismatch, "its positions are not those of files: move such a source from Go, with state.Reposition")
	} else if err != nil {
		return nil, err
	}
	in := &inspection{catalog: c, paths: map[string]bool{}, edited: map[*tracked]bool{}, short: map[*tracked]bool{}}
	c.inspection = in
	in.cover(path)
	for again := true; again; {
		if err := c.survey(); err != nil {
			return nil, err
		}
		if again, err = in.verify(ctx, path); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(c.files, func(a, b *tracked) int { return cmp.Compare(a.Path, b.Path) })
	return in, nil
}

// cover chooses the paths to look at. One that has no position may be where a known
// file is after a move, and must not then be taken for a file with nothing counted.
func (in *inspection) cover(path string) {
	unknown := path != "" && !slices.ContainsFunc(in.files, func(t *tracked) bool { return t.Path == path })
	for _, t := range in.files {
		if unknown {
			moved := t.position
			if moved.rebase(t.WorkDir, in.workDir); moved.Path == path {
				t.position, t.WorkDir = moved, in.workDir
			} else if _, err := os.Stat(t.Path); isAbsent(err) && filepath.Base(t.Path) == filepath.Base(path) {
				continue // Left uncovered, it is relocated if the content agrees.
			}
		}
		in.paths[t.Listed] = true
	}
	if path != "" {
		in.paths[path] = true
	}
}

// list returns the paths that lead to files.
func (in *inspection) list() (paths []string) {
	for path := range in.paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// verify makes the checks that a survey leaves to the reader, for the files where
// they matter. It reports whether that calls for another survey.
func (in *inspection) verify(ctx context.Context, path string) (again bool, err error) {
	for _, t := range in.files {
		if !in.found(t) || !t.Unread && t.Path != path {
			continue
		}
		s, err := openSkipper(ctx, t)
		switch {
		case err == nil:
			s.close()
		case errors.Is(err, errShort) && t.Copy:
			in.short[t] = true
		case errors.Is(err, errShort), errors.Is(err, errChanged):
			in.replace(t)
			t.seen, again = 0, true
		case errors.Is(err, batch.ErrCorrupt) && t.Path != path:
			// The reader reports it, and it must not stand in the way of a seek in another file.
		default:
			return false, err
		}
	}
	return again, nil
}

func (in *inspection) found(t *tracked) bool { return t.seen == in.surveys }

func (in *inspection) status(t *tracked) Status {
	switch {
	case in.found(t) && !(in.short[t] && t.Unread):
		return Present
	case in.edited[t]:
		return Edited
	case t.Unread:
		return Lost
	}
	return Gone
}
