package file

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// An heir is another file that holds what was read of a missing one: an editor's
// rewrite, a rotated copy, a compressed one. Equal content alone is not enough,
// since two files with equal content both count. It must also have the missing
// file's name, or that name with a suffix such as ".1" or "-2026.gz". Only a gzip
// file of a plain one may differ more, since it can be renamed and packed unseen.

// stems returns the paths that a path may be the heir of, itself first.
func stems(path string) []string {
	all, dir := []string{path}, len(filepath.Dir(path))+1
	for end := len(path); ; {
		if end = strings.LastIndexAny(path[:end], ".-_"); end <= dir {
			return all
		}
		all = append(all, path[:end])
	}
}

// family returns what all of a file's rotated names have in common, as a key that
// is no path: app.log, app.log.2 and app-2026.log.gz have the same.
func family(path string) string { return slices.Min(stems(path)) + "\x00" }

// names returns the keys by which a file's heir finds it.
func (t *tracked) names() []string {
	if plain, packed := strings.CutSuffix(t.Path, ".gz"); packed {
		return slices.Compact([]string{t.Listed, t.Path, plain})
	}
	return slices.Compact([]string{t.Listed, t.Path, family(t.Path)})
}

// names returns the keys of the files that a file may be the heir of, the likeliest first.
func (p *probe) names() []string {
	if p.packed {
		return append(stems(p.path), family(p.path))
	}
	return stems(p.path)
}

// byName is the known files under each of their names.
type byName map[string][]*tracked

func (b byName) add(t *tracked) {
	for _, name := range t.names() {
		b[name] = append(b[name], t)
	}
}

// mayPassTo reports whether a file can be the heir by its age. One that was
// written well after the other had gone is new, whatever it holds.
func (t *tracked) mayPassTo(p *probe) bool {
	return t.Gone == 0 || t.Unread || p.info.ModTime().Sub(time.Unix(0, t.Gone)) <= twinSettles
}

// orphan reports whether a file is missing, and has something to pass on.
func (s *survey) orphan(t *tracked) bool { return s.lacks(t) && t.Opening != "" }

// inherit finds the heirs, and takes on the other strangers as new files.
func (s *survey) inherit() error {
	for _, t := range s.files {
		if s.orphan(t) && s.wanted(t) {
			s.beside(t)
		}
	}
	var heirs []*probe
	for _, dir := range slices.Sorted(maps.Keys(s.unlisted)) {
		heirs = append(heirs, s.unlisted[dir]...)
	}
	if heirs = append(heirs, s.strangers...); len(heirs) == 0 {
		s.twins = nil
		return nil
	}
	known := byName{}
	for _, t := range s.files {
		known.add(t)
	}
	// A file that still has the missing one's own name has the better claim, unlike
	// an editor's backup beside it. So shorter names come first.
	slices.SortStableFunc(heirs, func(a, b *probe) int { return len(a.path) - len(b.path) })
	for _, p := range heirs {
		if !s.claim(p) {
			s.bequeath(p, known)
		}
	}
	twins := map[identity]twin{}
	for _, p := range heirs {
		if s.claim(p) || s.awaitTwin(p, known, twins) {
			continue
		}
		if t := s.owner(p); t != nil {
			if err := s.displace(p, known); err != nil {
				return err
			}
			s.attach(t, p)
			known.add(t)
		}
	}
	s.twins = twins
	return nil
}

// owner returns the position for a file that is no heir, or nil if it is not to be read.
func (s *survey) owner(p *probe) *tracked {
	for _, t := range s.byID[p.id] {
		if s.lacks(t) && t.ID == p.id && t.Opening == "" {
			return t
		}
	}
	if s.listed[p.path] {
		return s.add()
	}
	return nil
}

func (s *survey) bequeath(p *probe, known byName) {
	for _, name := range p.names() {
		for _, t := range known[name] {
			// Only the reader can tell that a gzip file is no heir, and it must not be asked twice.
			if !s.orphan(t) || p.packed && t.Replaced && t.ID == p.id || !t.mayPassTo(p) || s.elsewhere(t) {
				continue
			}
			read := t.position
			read.Copy = p.path != t.Path && p.path != t.Listed
			// An old archive may begin with the same header.
			if read.Copy && time.Unix(0, t.Modified).Sub(p.info.ModTime()) > longestCopy {
				continue
			}
			// A rotated copy stays one when its project is copied.
			if read.Copy = read.Copy || t.Copy && t.Modified == p.info.ModTime().UnixNano(); p.continues(&read) {
				t.Copy = read.Copy
				s.attach(t, p)
				return
			}
		}
	}
}

// twin is a new file that may be an heir in the making.
type twin struct {
	info           os.FileInfo
	found, changed time.Time
}

// A twin counts as a file of its own once it has lain unchanged beside the other
// for a moment, or has grown for longer than any copy takes.
const (
	twinSettles = 2 * time.Second
	longestCopy = 10 * time.Minute
)

// awaitTwin reports whether to leave a new file for a later survey. Rotation
// copies or compresses a file first, and truncates or deletes it afterwards. An
// editor empties a file first, and writes it again at once.
func (s *survey) awaitTwin(p *probe, known byName, twins map[identity]twin) bool {
	copied := func(t *tracked) bool { return !s.lacks(t) && t.mayBegin(p.head) }
	rewritten := func(t *tracked) bool {
		return s.orphan(t) && !p.packed && p.info.Size() < t.Offset && t.mayPassTo(p) && t.mayBegin(p.head)
	}
	patience := longestCopy
	switch {
	case s.Drain:
		return false
	case slices.ContainsFunc(known[p.path], rewritten):
		patience = twinSettles
	case !slices.ContainsFunc(stems(p.path)[1:], func(stem string) bool { return slices.ContainsFunc(known[stem], copied) }):
		return false
	}
	w, found := s.twins[p.id]
	if !found {
		w.found = s.now
	}
	if !unchanged(w.info, p.info) {
		w.info, w.changed = p.info, s.now
	}
	twins[p.id] = w
	wait := s.now.Sub(w.changed) < twinSettles && s.now.Sub(w.found) < patience
	// If this proves to be an edit, the file must not be stored as gone, or it could not be put back.
	for _, t := range known[p.path] {
		if wait && rewritten(t) {
			t.awaited = s.surveys
		}
	}
	return wait
}
