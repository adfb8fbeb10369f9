package file

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/shell"
)

const (
	// forgetAfter is how long the position of a file that is gone is kept.
	forgetAfter = 7 * 24 * time.Hour
	// returnWithin is how long a followed file with unread lines may be missing.
	returnWithin = time.Minute
	// quietAfter is how long the reader must see a rotated file unchanged before it considers the file finished.
	quietAfter = 5 * time.Second
	// writeGrace is how long a drain waits for a writer to end a file's last line.
	writeGrace = time.Second
)

// catalog holds the files that a source tracks, with their positions.
type catalog struct {
	batch.Resume
	patterns []*pattern
	codec    *codec.Codec[position]
	workDir  string

	files     []*trackedFile
	nextKey   int
	scanCount int
	unmatched []*pattern            // The patterns that matched no file in the last scan.
	reported  bool                  // A scan has finished, and has reported the unmatched patterns.
	dirty     map[*trackedFile]bool // The files whose position may have changed.
	forgotten []string

	deferred   map[identity]deferral
	lastCopied time.Time // When a copy in progress last changed.

	// edits and losses are non-nil only during an inspection. An inspection records here what would make a reader
	// fail, and never defers a file.
	edits  map[*trackedFile]edit
	losses map[*trackedFile]bool
}

func openCatalog(patterns []string, from batch.Resume) (*catalog, error) {
	codec, err := codec.New[position]()
	if err != nil {
		return nil, err
	}
	c := &catalog{Resume: from, codec: codec, dirty: map[*trackedFile]bool{}}
	c.workDir, _ = os.Getwd() // Without it, files are known by their full paths alone.
	for _, given := range patterns {
		p, err := newPattern(given)
		if err != nil {
			return nil, err
		}
		c.patterns = append(c.patterns, p)
	}
	for key, stored := range from.Positions {
		t := &trackedFile{key: key}
		number, err := strconv.Atoi(key)
		if err := cmp.Or(err, codec.Decode(stored, &t.position)); err != nil || t.Path == "" || t.Offset < 0 || t.Lines < 0 {
			return nil, batch.Errorf(batch.ErrMismatch, "its stored positions are not those of files: give this source a new name")
		}
		t.stored = t.position
		c.files = append(c.files, t)
		c.nextKey = max(c.nextKey, number+1)
		if t.Offset == 0 {
			t.Opening = strings.TrimLeft(t.Opening, "\x00") // Format 1 stored a file's leading NULs.
		}
		c.relocate(t)
	}
	if len(from.Reached) > 0 {
		reached, err := openCatalog(nil, batch.Resume{Positions: from.Reached})
		if err != nil {
			return nil, err
		}
		c.recall(reached)
	}
	slices.SortFunc(c.files, func(a, b *trackedFile) int { return cmp.Or(len(a.key)-len(b.key), cmp.Compare(a.key, b.key)) })
	return c, nil
}

// rebased maps a path from the working directory in which t was last seen to the current one.
func (c *catalog) rebased(t *trackedFile, path string) string {
	if rel, err := filepath.Rel(t.WorkDir, path); err == nil && t.WorkDir != c.workDir {
		return filepath.Join(c.workDir, rel)
	}
	return path
}

// relocate updates a file's stored paths if the whole project directory has moved.
func (c *catalog) relocate(t *trackedFile) {
	listed := c.rebased(t, t.Listed)
	if listed == t.Listed || c.covers(t) || !c.matches(listed) {
		return
	}
	if _, err := os.Stat(t.Path); isAbsent(err) {
		t.Path = c.rebased(t, t.Path)
		t.Listed = listed
		t.WorkDir = c.workDir
		c.dirty[t] = true
	}
}

func (c *catalog) forget(t *trackedFile) {
	t.close()
	t.Replaced = true
	c.forgotten = append(c.forgotten, t.key)
	delete(c.dirty, t)
}

func (c *catalog) add() *trackedFile {
	t := &trackedFile{key: strconv.Itoa(c.nextKey)}
	c.files = append(c.files, t)
	c.nextKey++
	return t
}

// covers reports whether this program's patterns include a file. A file that only an earlier run's patterns
// included keeps its position, and is otherwise ignored.
func (c *catalog) covers(t *trackedFile) bool { return c.edits != nil || c.matches(t.Listed) }

func (c *catalog) matches(path string) bool {
	return slices.ContainsFunc(c.patterns, func(p *pattern) bool { return p.covers(path) })
}

// name returns a path for messages: relative if it is below the working directory.
func (c *catalog) name(path string) string {
	if rel, err := filepath.Rel(c.workDir, path); err == nil && filepath.IsLocal(rel) {
		return rel
	}
	return path
}

// noteMissing handles a file that the scan did not find, and reports whether to forget it.
func (c *catalog) noteMissing(t *trackedFile, now time.Time) (forget bool, err error) {
	t.close()
	t.info = nil
	if t.Gone == 0 {
		t.Gone = now.UnixNano()
		c.dirty[t] = true
	}
	if !t.Unread || !c.covers(t) {
		return t.Offset == 0 && !t.Unread || now.Sub(time.Unix(0, t.Gone)) > forgetAfter, nil
	}
	switch {
	case c.Drain && len(c.deferred) > 0: // One of the deferred files may turn out to be this one.
	case c.Drain || !t.missed.IsZero() && now.Sub(t.missed) > returnWithin:
		return false, c.reportLoss(t)
	case t.missed.IsZero():
		c.Logger.Warn("waiting for a file to come back", "cause", c.describeLoss(t))
		t.missed = now
	}
	return false, nil
}

// reportLoss returns the error for a file whose unread lines are gone. An inspection records the loss instead.
func (c *catalog) reportLoss(t *trackedFile) error {
	if c.losses != nil {
		c.losses[t] = true
		return nil
	}
	return batch.Errorf(batch.ErrLostInput, "%s: put it back, or give those lines up with `%s`",
		c.describeLoss(t), c.seekCommand(t.Path, "end"))
}

// seekCommand returns the command line that seeks in a file. It uses the absolute path, which works from any
// directory and never looks like a flag.
func (c *catalog) seekCommand(path, to string) string {
	return fmt.Sprintf("tine source seek %s --partition %s --to %s", c.SeekFlags, shell.Quote(path), to)
}

func (c *catalog) describeLoss(t *trackedFile) string {
	return fmt.Sprintf("%s was deleted, moved away or overwritten with its lines from %d on unread", c.name(t.Path), t.Lines+1)
}

// changedPositions returns the positions that have changed since the last call. For each file in which new lines
// have appeared, seen holds its previous position, marked as having unread lines: see [batch.Cut.Seen].
func (c *catalog) changedPositions() (positions, seen map[string][]byte, err error) {
	positions = map[string][]byte{}
	seen = map[string][]byte{}
	for t := range c.dirty {
		if t.position == t.stored {
			continue
		}
		if positions[t.key], err = c.codec.Append(nil, &t.position); err != nil {
			return nil, nil, err
		}
		if was := t.stored; !was.Unread && (t.Lines > was.Lines || t.Unread) {
			unread := t.unreadFrom(was.fingerprint)
			unread.Failed = true
			if seen[t.key], err = c.codec.Append(nil, &unread); err != nil {
				return nil, nil, err
			}
		}
		t.stored = t.position
	}
	for _, key := range c.forgotten {
		positions[key] = nil
	}
	clear(c.dirty)
	c.forgotten = nil
	return positions, seen, nil
}

// unreadFrom returns p rewound to an earlier fingerprint, with everything after that marked as unread.
func (p position) unreadFrom(earlier fingerprint) position {
	if earlier.Offset == 0 {
		earlier.Opening = p.Opening
	}
	p.Seen = max(p.Seen, p.Offset)
	p.Unread = true
	p.Packed = 0
	p.fingerprint = earlier
	return p
}
