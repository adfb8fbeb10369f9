package file

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/tine/tine/batch"
)

// End is the line for a [Seek] past all that a file has now.
const End = math.MaxInt64

// Skip is what a seek has done to one file.
type Skip struct {
	// Partition is the file as the seek found it.
	Partition
	// Next is the line at which it goes on. It is zero for a file that was [Lost].
	Next int64
}

// String says what was skipped, as "tine source seek" prints it.
func (s Skip) String() string {
	switch first := s.Lines + 1; {
	case s.Status == Lost:
		return fmt.Sprintf("%s: gave up its lost lines, from %d on", s.Path, first)
	case s.Status == Edited && s.Next == 1:
		return fmt.Sprintf("%s: took it as a new file, all of whose lines count", s.Path)
	case s.Status == Edited:
		return fmt.Sprintf("%s: took the edited file as the known one, of which %d lines were counted; "+
			"skipped all before line %d, and goes on there", s.Path, s.Lines, s.Next)
	case s.Next == first:
		return fmt.Sprintf("%s: skipped the rest of line %d; goes on at line %d", s.Path, s.Lines, s.Next)
	case s.Next == first+1:
		return fmt.Sprintf("%s: skipped line %d; goes on at line %d", s.Path, first, s.Next)
	default:
		return fmt.Sprintf("%s: skipped lines %d to %d; goes on at line %d", s.Path, first, s.Next-1, s.Next)
	}
}

// GiveUpLost gives up the unread lines of every file that is [Lost]. It returns the
// positions that change, for state.Reposition.
func GiveUpLost(ctx context.Context, positions map[string][]byte) (changed map[string][]byte, skips []Skip, err error) {
	c, err := inspect(ctx, positions, "")
	if err != nil {
		return nil, nil, err
	}
	return c.giveUp(func(*trackedFile) bool { return true })
}

// Seek makes the source continue a file at a line, counted from 1, or at its [End]. It returns the positions that
// change, for state.Reposition: none if there is nothing to skip.
//
// If a file at that path is [Lost], End gives up its unread lines, and leaves alone any new file in its place. If
// it is [Edited], the edited file replaces the known one; with line 1 it becomes a new file instead. Any other
// line that is not after the counted ones is a [batch.ErrInvalid].
func Seek(ctx context.Context, positions map[string][]byte, path string, line int64) (changed map[string][]byte, skips []Skip, err error) {
	if path == "" || line < 1 {
		return nil, nil, batch.Errorf(batch.ErrInvalid, "a seek needs a path, and a line from 1 on")
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, nil, err
	}
	c, err := inspect(ctx, positions, path)
	if err != nil {
		return nil, nil, err
	}
	if line == End {
		changed, skips, err = c.giveUp(func(t *trackedFile) bool { return t.Path == path || t.stored.Path == path })
		if err != nil || len(skips) > 0 {
			return changed, skips, err
		}
	}
	named := func(t *trackedFile) bool { return t.Path == path }
	if i := slices.IndexFunc(c.files, func(t *trackedFile) bool { return named(t) && !c.isMissing(t) && !c.losses[t] && !t.Copy }); i >= 0 {
		return c.advance(ctx, c.files[i], line)
	}
	if i := slices.IndexFunc(c.files, func(t *trackedFile) bool { return t.stored.Path == path && !named(t) && !c.isMissing(t) }); i >= 0 {
		return nil, nil, batch.Errorf(batch.ErrInvalid, "%s is known as %s now: name that", c.name(path), c.name(c.files[i].Path))
	}
	switch {
	case !slices.ContainsFunc(c.files, named):
		return nil, nil, batch.Errorf(batch.ErrInvalid,
			"%s is no file that this source knows or could read: `tine source list` shows its files", c.name(path))
	case line != End:
		return nil, nil, batch.Errorf(batch.ErrInvalid,
			"%s is gone, so it cannot go on at a line: give up what was unread with --to end", c.name(path))
	}
	return nil, nil, nil
}

// giveUp clears the chosen lost files' record of unread lines, and nothing else. So if a file exists where the
// inspection could not see it, the reader still finds it and reads on.
func (c *catalog) giveUp(chosen func(*trackedFile) bool) (changed map[string][]byte, skips []Skip, err error) {
	changed = map[string][]byte{}
	for _, t := range c.files {
		if c.status(t) != Lost || !chosen(t) {
			continue
		}
		p := t.stored
		p.Unread = false
		p.Seen = 0
		p.Recalled = 0
		if changed[t.key], err = c.codec.Append(nil, &p); err != nil {
			return nil, nil, err
		}
		skips = append(skips, Skip{Partition: Partition{Path: c.name(t.Path), Lines: t.Lines, Status: Lost}})
	}
	return changed, skips, nil
}

// advance moves the position of an existing file forward to a line.
func (c *catalog) advance(ctx context.Context, t *trackedFile, line int64) (changed map[string][]byte, skips []Skip, err error) {
	changed = map[string][]byte{}
	was := Partition{Path: c.name(t.Path), Lines: t.Lines, Status: Present}
	stored := t.stored
	counted := t.Lines
	// The scan has added the edited file as a new one. Its position now replaces that of the original.
	if e, edited := c.edits[t]; edited {
		was.Status = Edited
		t.Follows = ""
		if line == 1 {
			line = t.Lines + 1
		} else {
			stored = e.of.stored
			counted = max(t.Lines, min(e.of.Lines, e.shared))
			was.Lines = e.of.Lines
			if changed[e.of.key], err = c.supersede(e.of); err != nil {
				return nil, nil, err
			}
		}
	}
	if line <= counted {
		return nil, nil, batch.Errorf(batch.ErrInvalid, "%s is counted up to line %d, so going on at line %d would count lines twice: "+
			"to go back, load a backup with `tine state restore`, or start from nothing with `tine state reset`", was.Path, counted, line)
	}
	if what := unsupportedFormat(t.Opening); what != "" && t.Lines == 0 {
		return nil, nil, batch.Errorf(batch.ErrInvalid, "%s is %s", was.Path, what)
	}
	reached, rest, err := t.content().readFingerprint(ctx, math.MaxInt64, line-1, 1, nil)
	switch {
	case err != nil:
		return nil, nil, err
	case line != End && reached.Lines < line-1:
		return nil, nil, batch.Errorf(batch.ErrInvalid,
			"%s ends at line %d, so it cannot go on at line %d: skip all of it with --to end", was.Path, reached.Lines, line)
	case reached.Offset == t.Offset && was.Status != Edited:
		return nil, nil, nil
	}
	t.fingerprint = reached
	t.Skipped = reached.Unended
	t.Unread = rest > 0
	t.Packed = 0
	// Unless the file has moved, keep the program's values. The operator may be in another directory, and may name
	// a rotated file that no pattern matches.
	if filepath.Dir(t.Listed) == filepath.Dir(stored.Listed) {
		t.Listed = stored.Listed
		t.WorkDir = stored.WorkDir
	}
	if changed[t.key], err = c.codec.Append(nil, &t.position); err != nil {
		return nil, nil, err
	}
	return changed, []Skip{{Partition: was, Next: t.Lines + 1}}, nil
}

// supersede returns the new position of a file that its edited version replaces, or nil to delete it. A file that
// is gone stays known, since other files may contain parts of it, as after a split.
func (c *catalog) supersede(old *trackedFile) ([]byte, error) {
	if !c.isMissing(old) && old.Path != old.Listed {
		return nil, nil
	}
	p := old.stored
	if c.isMissing(old) {
		p.Unread = false
		p.Replaced = true
	}
	return c.codec.Append(nil, &p)
}
