package file

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tine/tine/batch"
)

// survey is one look at the disk, which works out where each known file is now,
// and which files are new. In order:
//
//  1. A listed file is a known one if it has its identity, and what was read of it.
//  2. A known file that is not listed may have been renamed within its directory.
//  3. One that is still missing may have an heir: a copy that has taken its place,
//     or the place that it would have after a move of its project or directory.
//  4. Any other file is a known one that was empty, if it has its identity, or else
//     new, if it is listed and is no edit of what was read.
type survey struct {
	*catalog
	now       time.Time
	byID      map[identity][]*tracked
	listed    map[string]bool
	unmatched []*pattern
	strangers []*probe
	unlisted  map[string][]*probe // By directory, for those that have been searched.
}

func (c *catalog) survey() error {
	c.surveys++
	s := &survey{catalog: c, now: time.Now(), byID: map[identity][]*tracked{}, listed: map[string]bool{}, unlisted: map[string][]*probe{}}
	byPath := map[string]*tracked{}
	for _, t := range c.files {
		if !t.Replaced {
			s.byID[t.ID] = append(s.byID[t.ID], t)
		}
		if t.info != nil {
			byPath[t.Path] = t
		}
	}
	paths, err := s.list()
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := s.look(path, byPath[path]); err != nil && !isAbsent(err) {
			return err
		}
	}
	originals := s.relocate()
	for _, t := range c.files {
		if s.lacks(t) && !t.Replaced && s.wanted(t) {
			s.search(t)
		}
	}
	if err := s.inherit(); err != nil {
		return err
	}
	for t, original := range originals {
		if s.lacks(t) {
			t.position = original
		}
	}
	if c.inspection != nil {
		return nil
	}
	if err := s.bury(); err != nil {
		return err
	}
	return s.reportUnmatched()
}

func (s *survey) list() (all []string, err error) {
	if s.inspection != nil {
		all = s.inspection.list()
		for _, path := range all {
			s.listed[path] = true
		}
	}
	for _, p := range s.patterns {
		paths, err := p.list()
		if err != nil {
			return nil, err
		}
		if len(paths) == 0 {
			s.unmatched = append(s.unmatched, p)
		}
		for _, path := range paths {
			if !s.listed[path] {
				s.listed[path], all = true, append(all, path)
			}
		}
	}
	return all, nil
}

// reportUnmatched speaks of the patterns that lead to no file, not even a rotated one.
func (s *survey) reportUnmatched() error {
	if s.surveys > 1 {
		return nil
	}
	for _, p := range s.unmatched {
		switch {
		case slices.ContainsFunc(s.files, func(t *tracked) bool { return !s.lacks(t) && p.covers(t.Listed) }):
		case s.Drain:
			return batch.Errorf(batch.ErrInvalid, "no file matches %s", p.given)
		default:
			s.Logger.Warn("no file matches yet; waiting for one", "pattern", p.given)
		}
	}
	return nil
}

func (s *survey) lacks(t *tracked) bool { return t.seen != s.surveys }

// wanted reports whether a file that is not listed is worth a search.
func (s *survey) wanted(t *tracked) bool {
	return (t.Gone == 0 || t.Unread || s.surveys == 1) && s.covers(t)
}

// look deals with one path, where the last survey found the file was, if any.
func (s *survey) look(path string, was *tracked) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if was != nil && unchanged(was.info, info) {
		was.seen, was.missed = s.surveys, time.Time{}
		return nil
	}
	p, err := probePath(path, info)
	if err == nil && !s.claim(p) && s.listed[path] {
		s.strangers = append(s.strangers, p)
	}
	return err
}

// claim reports whether a file is a known one.
func (s *survey) claim(p *probe) bool {
	known := s.byID[p.id]
	// A second name for a file that has been found adds nothing.
	if slices.ContainsFunc(known, func(t *tracked) bool { return !s.lacks(t) && os.SameFile(t.info, p.info) }) {
		return true
	}
	for _, t := range known {
		// Without a time of birth, an inode that was free for a while proves nothing.
		if !s.lacks(t) || t.Replaced || t.ID.Birth == 0 && t.Gone != 0 && !t.mayPassTo(p) {
			continue
		}
		// A file that was empty has nothing to be known by, so heirs go first.
		if t.Opening == "" && len(p.head) > 0 {
			continue
		}
		read := t.position
		if read.Copy = t.Copy && t.Modified == p.info.ModTime().UnixNano(); p.continues(&read) {
			s.attach(t, p)
			return true
		}
		s.replace(t)
	}
	return false
}

// replace notes that a file no longer holds what was read from it.
func (c *catalog) replace(t *tracked) {
	c.Logger.Info("a file was truncated or rewritten", "file", c.name(t.Path))
	t.close()
	t.Replaced, t.info, c.touched[t] = true, nil, true
}

// attach notes that a known file is the one that was probed.
func (s *survey) attach(t *tracked, p *probe) {
	if t.ID != p.id || t.packed {
		t.close()
	}
	if t.ID != p.id || t.Replaced {
		t.Packed, s.byID[p.id] = 0, append(s.byID[p.id], t)
	}
	if modified := p.info.ModTime().UnixNano(); t.Modified != modified {
		t.Packed, t.Modified = 0, modified
	}
	if len(p.head) > 0 {
		t.Opening = openingOf(p.head)
	}
	if t.Path != "" && t.Path != p.path {
		t.Rotated = p.path != t.Listed && !s.stillAt(t, p)
	}
	if s.listed[p.path] {
		t.Listed = p.path
	}
	t.Path, t.WorkDir, t.ID, t.Gone, t.Replaced = p.path, s.workDir, p.id, 0, false
	t.info, t.packed, t.changed, t.warning = p.info, p.packed, s.now, ""
	t.seen, t.settled, t.missed = s.surveys, p.packed && t.Packed == p.info.Size(), time.Time{}
	s.touched[t] = true
}

// stillAt reports whether a file has only been found under another of its names,
// or in a directory that has moved.
func (s *survey) stillAt(t *tracked, p *probe) bool {
	info, err := os.Stat(t.Path)
	return err == nil && os.SameFile(info, p.info) || filepath.Base(t.Path) == filepath.Base(p.path) && s.listed[p.path]
}

// search looks for a file that no pattern lists any more.
func (s *survey) search(t *tracked) {
	if !s.listed[t.Path] {
		_ = s.look(t.Path, t) // If it is not there, it is searched for.
	}
	if !s.lacks(t) || t.Replaced {
		return
	}
	// It may have been empty when last seen, and its heir is known by its content.
	if t.Opening == "" && t.file != nil {
		if p, err := probeFile(t.Path, t.file); err == nil {
			t.Opening, s.touched[t] = openingOf(p.head), true
		}
	}
	for _, p := range s.beside(t) {
		if p.id == t.ID {
			s.claim(p)
		}
	}
}

// beside returns the files that no pattern lists in a known file's directory. An
// editor's backup is left out, or it would be taken for a rotated file.
func (s *survey) beside(t *tracked) []*probe {
	dir := filepath.Dir(t.Path)
	probes, done := s.unlisted[dir]
	if done {
		return probes
	}
	entries, _ := os.ReadDir(dir) // What cannot be read cannot be the file.
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, err := entry.Info(); err == nil && !s.listed[path] && !strings.HasSuffix(path, "~") {
			if p, err := probePath(path, info); err == nil {
				probes = append(probes, p)
			}
		}
	}
	s.unlisted[dir] = probes
	return probes
}

// bury deals with the files that are still missing.
func (s *survey) bury() error {
	var kept []*tracked
	for _, t := range s.files {
		if s.lacks(t) && !s.stillOpen(t) && t.awaited != s.surveys && !s.elsewhere(t) {
			forget, err := s.miss(t, s.now)
			if err != nil {
				return err
			}
			if forget {
				s.forgotten = append(s.forgotten, t.key)
				continue
			}
		}
		kept = append(kept, t)
	}
	s.files = kept
	return nil
}

// stillOpen follows a file that was deleted or moved far away through its open
// handle, until it has been read and has gone quiet.
func (s *survey) stillOpen(t *tracked) bool {
	if t.file == nil {
		return false
	}
	info, err := t.file.Stat()
	if err != nil {
		return false
	}
	if t.missed.IsZero() {
		t.missed, t.changed = s.now, s.now
	}
	if !unchanged(t.info, info) {
		t.info, t.settled, t.missed, t.changed = info, false, s.now, s.now
	}
	return !t.settled || t.partial || !t.quiet()
}

// elsewhere reports whether a file that this program is not pointed to still exists.
func (s *survey) elsewhere(t *tracked) bool {
	if t.Replaced || s.covers(t) {
		return false
	}
	_, err := os.Stat(t.Path)
	return !isAbsent(err)
}
