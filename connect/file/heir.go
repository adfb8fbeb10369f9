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
// file's name, or that name with a suffix such as ".1" or "-2026.gz".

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

// names returns the stems by which a file's heir finds it.
func (t *tracked) names() []string {
	return slices.Compact([]string{t.Listed, t.Path, strings.TrimSuffix(t.Path, ".gz")})
}

// mayPassTo reports whether a file can be the heir by its age. One that was
// written after the other had gone is new, whatever it holds.
func (t *tracked) mayPassTo(p *probe) bool {
	return t.Gone == 0 || t.Unread || p.info.ModTime().UnixNano() <= t.Gone
}

// orphan reports whether a file is missing, and has something to pass on.
func (s *survey) orphan(t *tracked) bool { return s.lacks(t) && (t.Offset > 0 || t.Unread) }

// inherit finds the heirs, and takes on the other strangers as new files.
func (s *survey) inherit() {
	byName := map[string][]*tracked{}
	var orphans []*tracked
	for _, t := range s.files {
		if s.orphan(t) && s.wanted(t) {
			orphans = append(orphans, t)
		}
	}
	if len(s.strangers)+len(orphans) == 0 {
		s.twins = nil
		return
	}
	for _, t := range s.files {
		for _, name := range t.names() {
			byName[name] = append(byName[name], t)
		}
	}
	for _, t := range orphans {
		s.beside(t)
	}
	var heirs []*probe
	for _, dir := range slices.Sorted(maps.Keys(s.unlisted)) {
		heirs = append(heirs, s.unlisted[dir]...)
	}
	heirs = append(heirs, s.strangers...)
	// A file that still has the missing one's own name has the better claim, unlike
	// an editor's backup beside it. So shorter names come first.
	slices.SortStableFunc(heirs, func(a, b *probe) int { return len(a.path) - len(b.path) })
	for _, p := range heirs {
		if !s.claim(p) {
			s.bequeath(p, byName)
		}
	}
	twins := map[identity]twin{}
	for _, p := range s.strangers {
		if !s.claim(p) && !s.awaitTwin(p, byName, twins) {
			s.attach(s.add(), p)
		}
	}
	s.twins = twins
}

func (s *survey) bequeath(p *probe, byName map[string][]*tracked) {
	for _, stem := range stems(p.path) {
		for _, t := range byName[stem] {
			// Only the reader can tell that a gzip file is no heir, and it must not be asked twice.
			if !s.orphan(t) || p.packed && t.Replaced && t.ID == p.id || !t.mayPassTo(p) || s.elsewhere(t) {
				continue
			}
			read := t.position
			if read.Copy = t.Copy || t.Replaced && p.path != t.Path; p.continues(&read) {
				t.Copy = read.Copy
				s.attach(t, p)
				return
			}
		}
	}
}

// twin is a new file that may be a copy in the making of one that is still there.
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
// copies or compresses a file first, and truncates or deletes it afterwards.
func (s *survey) awaitTwin(p *probe, byName map[string][]*tracked, twins map[identity]twin) bool {
	alike := func(t *tracked) bool {
		n := min(len(t.opening), len(p.head))
		return !s.lacks(t) && t.Offset > 0 && t.opening[:n] == string(p.head[:n])
	}
	if s.Drain || !slices.ContainsFunc(stems(p.path)[1:], func(stem string) bool { return slices.ContainsFunc(byName[stem], alike) }) {
		return false
	}
	w, known := s.twins[p.id]
	if !known {
		w.found = s.now
	}
	if !unchanged(w.info, p.info) {
		w.info, w.changed = p.info, s.now
	}
	twins[p.id] = w
	return s.now.Sub(w.changed) < twinSettles && s.now.Sub(w.found) < longestCopy
}
