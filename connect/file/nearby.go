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
	content *content // Nil until it is probed.
}

func (n *neighbour) probe() (_ *content, err error) {
	if n.content == nil {
		n.content, err = probePath(n.path, n.info, 0)
	}
	return n.content, err
}

// rotationSuffix is what rotation adds to a name: a number or a date, perhaps before the extension, and perhaps ".gz".
var rotationSuffix = regexp.MustCompile(`^[._-][0-9][0-9T:._-]*$`)

// searchRotated finds the files that a log was rotated to while the source was stopped. Nothing was read from
// them, so only their names and modification times can link them to the log.
func (s *scan) searchRotated(t *trackedFile) error {
	was := &t.stored
	rotated := s.isMissing(t) || t.Path != was.Path || was.Opening == "" && t.Modified != was.Modified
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
			s.candidates = append(s.candidates, &candidate{content: c, rotatedFrom: t.Listed})
		} else if err = ignoreUnreadable(err); err != nil {
			return err
		}
	}
	return nil
}

// revisit looks for a file at its last known path, if no pattern lists that path.
func (s *scan) revisit(t *trackedFile) error {
	if s.listed[t.Path] || t.Replaced {
		return nil
	}
	return ignoreUnreadable(s.visit(t.Path, t))
}

// ignoreUnreadable drops an error from reading a file that no pattern lists. The search just skips such a file.
func ignoreUnreadable(err error) error {
	if errors.As(err, new(*fs.PathError)) || batch.Permanent(err) {
		return nil
	}
	return err
}

// searchNearby looks for a missing file among its neighbours. It skips older archives, even if they begin alike.
func (s *scan) searchNearby(t *trackedFile) error {
	// If the file was empty when last seen, read its first bytes through the open handle, since a copy can be
	// recognized only by content. If another known file begins alike, this one may itself be a copy, and is
	// dropped.
	if t.Opening == "" && t.file != nil {
		c, err := probeFile(t.Path, t.file, 0)
		if err != nil || slices.ContainsFunc(s.files, func(other *trackedFile) bool { return other.mayMatchHead(c.head) }) {
			t.close()
		} else {
			t.Opening = openingOf(c.head)
			s.dirty[t] = true
		}
	}
	// A file that is still open can be read to its end wherever it has gone, which saves searching subdirectories.
	for _, n := range s.neighbours(filepath.Dir(t.Path), t.file == nil) {
		// A copy may keep its original's time only to the second.
		older := time.Unix(0, t.Modified).Sub(n.info.ModTime())
		if older > settleAfter || older > 0 && t.Lines < 2 && n.info.ModTime().Nanosecond() > 0 {
			continue
		}
		found, err := s.matchNeighbour(t, n)
		if err = ignoreUnreadable(err); found || err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) matchNeighbour(t *trackedFile, n *neighbour) (found bool, err error) {
	c, err := n.probe()
	if err != nil {
		return false, err
	}
	if c.id == t.ID || len(s.byID[c.id]) > 0 {
		if known, err := s.matchByIdentity(c); known || err != nil {
			return known && c.id == t.ID && !t.Replaced, err
		}
	}
	if t.Opening == "" {
		return false, nil
	}
	h, err := c.matchPrefix(s.ctx, &t.position)
	if !h.all || h.short || err != nil {
		return false, err
	}
	t.fingerprint = h.fingerprint
	t.Copy = false
	s.attach(t, c)
	return true, nil
}

// neighbours returns the files that no pattern lists in a directory and, if wide, in those directly below it.
func (s *scan) neighbours(dir string, wide bool) (all []*neighbour) {
	if _, done := s.nearby[dir]; !done {
		s.nearby[dir] = nil
		entries, _ := os.ReadDir(dir) // A directory that cannot be read is skipped.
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
