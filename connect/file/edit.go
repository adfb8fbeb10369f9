package file

import (
	"strings"

	"github.com/tine/tine/batch"
)

// A header or a banner has fewer different lines than these: manyLines in all, or
// someLines that fill a window.
const manyLines, someLines = 10, 4

// editedInto reports whether a file that does not hold all that was read begins
// with too much of it to be new. A gzip file is made anew, not edited.
func (t *tracked) editedInto(p *probe) bool {
	shared, enough := len(p.head), someLines
	if t.Offset < window || !t.begins(p.head) {
		most := min(len(p.head), len(t.Opening), int(min(t.Offset, window)))
		for shared, enough = 0, manyLines; shared < most && p.head[shared] == t.Opening[shared]; {
			shared++
		}
	}
	lines := map[string]bool{}
	for line := range strings.Lines(string(p.head[:shared])) {
		if strings.HasSuffix(line, "\n") {
			lines[line] = true
		}
	}
	return !p.packed && len(lines) >= enough
}

// displace deals with a file that is about to be read from its start. If it has
// taken the path of one whose content is found nowhere, lines may count twice.
func (s *survey) displace(p *probe, known byName) error {
	displaced := false
	for _, t := range known[p.path] {
		if !s.orphan(t) || t.Path != p.path || t.Lines == 0 || !t.mayPassTo(p) {
			continue
		}
		if displaced = true; !t.editedInto(p) {
			continue
		}
		if s.inspection == nil {
			return batch.Errorf(batch.ErrLostInput, "%s was edited within the %d lines that are already counted: put it back as it was, "+
				"or count all its lines again by giving it an unrelated name, or go on at its end (or at a line, in place of end) with `%s`",
				s.name(p.path), t.Lines, s.seekCommand(p.path, "end"))
		}
		s.inspection.edited[t] = true
	}
	if displaced && len(p.head) > 0 {
		s.Logger.Warn("a file no longer holds what was read from it; its lines count from the start", "file", s.name(p.path))
	}
	return nil
}
