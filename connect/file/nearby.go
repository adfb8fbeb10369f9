package file

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tine/tine/batch"
)

// neighbour is a file that no pattern lists.
type neighbour struct {
	path    string
	info    fs.FileInfo
	content *content // Once it has been looked at.
}

func (n *neighbour) probe() (_ *content, err error) {
	if n.content == nil {
		n.content, err = probePath(n.path, n.info, 0)
	}
	return n.content, err
}

// rotationSuffix is what rotation adds to a name: a number or a date, perhaps before the extension, and perhaps ".gz".
var rotationSuffix = regexp.MustCompile(`^[._-][0-9][0-9T:._-]*$`)

// searchUnseen is for a log that may have been rotated while the source was stopped. Nothing was read of
// the files that it went through meanwhile, so only their names and times can tell that they are its.
func (s *survey) searchUnseen(t *tracked) error {
	was := &t.stored
	rotated := s.lacks(t) || t.Path != was.Path || was.Opening == "" && t.Modified != was.Modified
	if s.reported || !rotated || was.Gone != 0 || was.Path != t.Listed || !s.covers(t) {
		return nil
	}
	name := filepath.Base(t.Listed)
	seen := time.Unix(0, was.Modified)
	extension := filepath.Ext(name)
	for _, n := range s.neighbours(filepath.Dir(t.Listed), true) {
		suffix, ok := strings.CutPrefix(strings.TrimSuffix(filepath.Base(n.path), ".gz"), strings.TrimSuffix(name, extension))
		if !ok || !rotationSuffix.MatchString(strings.Replace(suffix, extension, "", 1)) || !n.info.ModTime().After(seen) {
			continue
		}
		c, err := n.probe()
		if err == nil && len(s.byID[c.id]) == 0 {
			s.strangers = append(s.strangers, &stranger{content: c, rotatedFrom: t.Listed})
		} else if err = ignoreUnreadable(err); err != nil {
			return err
		}
	}
	return nil
}

// revisit looks for a file where it was last seen, if no pattern lists that.
func (s *survey) revisit(t *tracked) error {
	if s.listed[t.Path] || t.Replaced {
		return nil
	}
	return ignoreUnreadable(s.look(t.Path, t))
}

// ignoreUnreadable is for files that no pattern lists: one that cannot be read is not the one that is wanted.
func ignoreUnreadable(err error) error {
	if errors.As(err, new(*fs.PathError)) || batch.Permanent(err) {
		return nil
	}
	return err
}

// search looks for a file among those that no pattern lists. An old archive that begins the same is passed over.
func (s *survey) search(t *tracked) error {
	// It may have been empty when last seen, and its copy is known by its content. Or it may itself be a copy.
	if t.Opening == "" && t.file != nil {
		c, err := probeFile(t.Path, t.file, 0)
		if err != nil || slices.ContainsFunc(s.files, func(other *tracked) bool { return other.mayBegin(c.head) }) {
			t.close()
		} else {
			t.Opening = openingOf(c.head)
			s.touched[t] = true
		}
	}
	// One that is still open can be finished wherever it has gone, which saves a wider search.
	for _, n := range s.neighbours(filepath.Dir(t.Path), t.file == nil) {
		// A copy may keep its original's time only to the second.
		older := time.Unix(0, t.Modified).Sub(n.info.ModTime())
		if older > settleAfter || older > 0 && t.Lines < 2 && n.info.ModTime().Nanosecond() > 0 {
			continue
		}
		found, err := s.consider(t, n)
		if err = ignoreUnreadable(err); found || err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) consider(t *tracked, n *neighbour) (found bool, err error) {
	c, err := n.probe()
	if err != nil {
		return false, err
	}
	if c.id == t.ID || len(s.byID[c.id]) > 0 {
		if known, err := s.claim(c); known || err != nil {
			return known && c.id == t.ID && !t.Replaced, err
		}
	}
	if t.Opening == "" {
		return false, nil
	}
	h, err := c.holds(s.ctx, &t.position)
	if !h.all || h.short || err != nil {
		return false, err
	}
	t.fingerprint = h.fingerprint
	t.Copy = false
	s.attach(t, c)
	return true, nil
}

// neighbours returns the files that no pattern lists in a directory and, if wide, in those directly below it.
func (s *survey) neighbours(dir string, wide bool) (all []*neighbour) {
	if _, done := s.nearby[dir]; !done {
		s.nearby[dir] = nil
		entries, _ := os.ReadDir(dir) // What cannot be read cannot be the file.
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			if s.listed[path] {
				continue
			}
			if info, err := entry.Info(); err == nil {
				s.nearby[dir] = append(s.nearby[dir], &neighbour{path: path, info: info})
			}
		}
	}
	for _, n := range s.nearby[dir] {
		if n.info.Mode().IsRegular() {
			all = append(all, n)
		} else if wide && n.info.IsDir() {
			all = append(all, s.neighbours(n.path, false)...)
		}
	}
	return all
}
