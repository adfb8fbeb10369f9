package file

import (
	"os"
	"path/filepath"
	"slices"
)

// relocate points the files that no pattern covers any more to where they would be
// after a move or a copy, which gives them new inodes. That is a guess, which an
// heir must bear out. It returns those whose original still exists, as they were.
func (s *survey) relocate() map[*tracked]position {
	originals, namesakes := map[*tracked]position{}, map[string][]*probe{}
	for _, p := range s.strangers {
		namesakes[filepath.Base(p.path)] = append(namesakes[filepath.Base(p.path)], p)
	}
	for _, t := range s.files {
		if !s.lacks(t) || len(s.strangers) == 0 || s.covers(t) {
			continue
		}
		moved := &tracked{position: t.position}
		if moved.rebase(t.WorkDir, s.workDir); s.covers(moved) {
			if s.elsewhere(t) {
				originals[t] = t.position
			}
			t.position, t.WorkDir, s.touched[t] = moved.position, s.workDir, true
			continue
		}
		name := filepath.Base(t.Path)
		i := slices.IndexFunc(namesakes[name], func(p *probe) bool { return t.mayPassTo(p) && p.continues(&t.position) })
		if i < 0 || t.Opening == "" || t.Replaced {
			continue
		}
		if _, err := os.Stat(t.Path); isAbsent(err) {
			to := namesakes[name][i].path
			s.Logger.Warn("a file has the name and content of one that is gone; taking it as moved", "file", s.name(to), "was", t.Path)
			t.rebase(filepath.Dir(t.Path), filepath.Dir(to))
			namesakes[name], s.touched[t] = slices.Delete(namesakes[name], i, i+1), true
		}
	}
	return originals
}

// rebase gives a file the place relative to one directory that it had relative to another.
func (p *position) rebase(from, to string) {
	for _, path := range []*string{&p.Path, &p.Listed} {
		if rel, err := filepath.Rel(from, *path); err == nil {
			*path = filepath.Join(to, rel)
		}
	}
}
