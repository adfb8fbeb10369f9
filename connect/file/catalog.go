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
	"github.com/tine/tine/internal/shell"
)

const (
	// forgetAfter is how long the position of a file that is gone is kept.
	forgetAfter = 7 * 24 * time.Hour
	// returnWithin is how long a followed file with unread lines may be missing.
	returnWithin = time.Minute
	// quietAfter is how long a rotated file must be seen to lie unchanged to count as finished.
	quietAfter = 5 * time.Second
	// moment is how long a drain gives a file that is being written to end its last line.
	moment = time.Second
)

// catalog is the files that a source knows of, with their positions.
type catalog struct {
	batch.Resume
	patterns []*pattern
	codec    *batch.Codec[position]
	workDir  string

	files     []*tracked
	nextKey   int
	surveys   int
	unmatched []*pattern        // Those that listed no file in the last survey.
	reported  bool              // A survey has come to its end, where patterns that match nothing are reported.
	touched   map[*tracked]bool // Those whose position may have moved.
	forgotten []string

	waits      map[identity]wait
	lastCopied time.Time // When a copy in the making last changed.

	// edits and losses are set for an inspection, which notes what would stop a reader, and waits for nothing.
	edits  map[*tracked]edit
	losses map[*tracked]bool
}

func openCatalog(patterns []string, from batch.Resume) (*catalog, error) {
	codec, err := batch.NewCodec[position]()
	if err != nil {
		return nil, err
	}
	c := &catalog{Resume: from, codec: codec, touched: map[*tracked]bool{}}
	c.workDir, _ = os.Getwd() // Without it, files are known by their full paths alone.
	for _, given := range patterns {
		p, err := newPattern(given)
		if err != nil {
			return nil, err
		}
		c.patterns = append(c.patterns, p)
	}
	for key, stored := range from.Positions {
		t := &tracked{key: key}
		number, err := strconv.Atoi(key)
		if err := cmp.Or(err, codec.Decode(stored, &t.position)); err != nil || t.Path == "" || t.Offset < 0 || t.Lines < 0 {
			return nil, batch.Errorf(batch.ErrMismatch, "its stored positions are not those of files: give this source a new name")
		}
		t.stored = t.position
		c.files = append(c.files, t)
		c.nextKey = max(c.nextKey, number+1)
		if t.Offset == 0 {
			t.Opening = strings.TrimLeft(t.Opening, "\x00") // Format 1 has a file's hole in it.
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
	slices.SortFunc(c.files, func(a, b *tracked) int { return cmp.Or(len(a.key)-len(b.key), cmp.Compare(a.key, b.key)) })
	return c, nil
}

// rebased returns the place relative to the working directory that a path had when its file was last seen.
func (c *catalog) rebased(t *tracked, path string) string {
	if rel, err := filepath.Rel(t.WorkDir, path); err == nil && t.WorkDir != c.workDir {
		return filepath.Join(c.workDir, rel)
	}
	return path
}

// relocate expects a file in its new place, if the whole project has moved.
func (c *catalog) relocate(t *tracked) {
	listed := c.rebased(t, t.Listed)
	if listed == t.Listed || c.covers(t) || !c.matches(listed) {
		return
	}
	if _, err := os.Stat(t.Path); isAbsent(err) {
		t.Path = c.rebased(t, t.Path)
		t.Listed = listed
		t.WorkDir = c.workDir
		c.touched[t] = true
	}
}

func (c *catalog) forget(t *tracked) {
	t.close()
	t.Replaced = true
	c.forgotten = append(c.forgotten, t.key)
	delete(c.touched, t)
}

func (c *catalog) add() *tracked {
	t := &tracked{key: strconv.Itoa(c.nextKey)}
	c.files = append(c.files, t)
	c.nextKey = c.nextKey + 1
	return t
}

// covers reports whether a file is this program's to read. One that an earlier
// run was pointed to keeps its position, and is otherwise left alone.
func (c *catalog) covers(t *tracked) bool { return c.edits != nil || c.matches(t.Listed) }

func (c *catalog) matches(path string) bool {
	return slices.ContainsFunc(c.patterns, func(p *pattern) bool { return p.covers(path) })
}

// name returns a path as people would write it.
func (c *catalog) name(path string) string {
	if rel, err := filepath.Rel(c.workDir, path); err == nil && filepath.IsLocal(rel) {
		return rel
	}
	return path
}

// miss deals with a file that a survey has not found, and reports whether to forget it.
func (c *catalog) miss(t *tracked, now time.Time) (forget bool, err error) {
	t.close()
	t.info = nil
	if t.Gone == 0 {
		t.Gone = now.UnixNano()
		c.touched[t] = true
	}
	if !t.Unread || !c.covers(t) {
		return t.Offset == 0 && !t.Unread || now.Sub(time.Unix(0, t.Gone)) > forgetAfter, nil
	}
	switch {
	case c.Drain && len(c.waits) > 0: // One of those may be it.
	case c.Drain || !t.missed.IsZero() && now.Sub(t.missed) > returnWithin:
		return false, c.lose(t)
	case t.missed.IsZero():
		c.Logger.Warn("waiting for a file to come back", "cause", c.loss(t))
		t.missed = now
	}
	return false, nil
}

// lose is for a file whose unread lines are gone.
func (c *catalog) lose(t *tracked) error {
	if c.losses != nil {
		c.losses[t] = true
		return nil
	}
	return batch.Errorf(batch.ErrLostInput, "%s: put it back, or give those lines up with `%s`", c.loss(t), c.seekCommand(t.Path, "end"))
}

// seekCommand has the full path, which holds in any directory and never looks like a flag.
func (c *catalog) seekCommand(path, to string) string {
	return fmt.Sprintf("tine source seek %s --partition %s --to %s", c.SeekFlags, shell.Quote(path), to)
}

func (c *catalog) loss(t *tracked) string {
	return fmt.Sprintf("%s was deleted, moved away or overwritten with its lines from %d on unread", c.name(t.Path), t.Lines+1)
}

// moved returns the positions that have changed since it was last called. seen has, for files that have
// shown new lines since, the earlier position with a note of that.
func (c *catalog) moved() (positions, seen map[string][]byte, err error) {
	positions = map[string][]byte{}
	seen = map[string][]byte{}
	for t := range c.touched {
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
	clear(c.touched)
	c.forgotten = nil
	return positions, seen, nil
}

// unreadFrom returns the position that a file would have, had it been read only so far.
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
