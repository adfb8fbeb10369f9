package file

import (
	"fmt"
	"slices"

	"github.com/tine/tine/batch"
)

// recheck looks again at a file that was accepted as new while it was short, and has grown since. It may have been
// the first part of an edited file.
func (m *matcher) recheck(t *trackedFile) error {
	if m.isMissing(t) {
		return nil
	}
	i := slices.IndexFunc(m.files, func(old *trackedFile) bool { return old.key == t.Follows })
	if i < 0 || !m.unclaimed[m.files[i]] || t.gzipped {
		t.Follows = ""
		return nil
	}
	old := m.files[i]
	o, err := t.content().overlapWith(m.ctx, new(sampleSet).add(old), 0)
	if err != nil {
		return err
	}
	if shared := o.lastShared(old, m.relation(old.Listed, old)); shared > 0 {
		return m.reportEdit(old, t, shared, o)
	}
	if o.size > copyHead {
		t.Follows = ""
	}
	return nil
}

// edit records that a file contains counted lines of another file, up to line number shared.
type edit struct {
	of     *trackedFile
	shared int64
}

// reportEdit returns the error for t being an edited version of old. An inspection records the edit instead.
func (m *matcher) reportEdit(old, t *trackedFile, shared int64, o *overlap) error {
	if m.edits != nil {
		m.edits[t] = edit{old, shared}
		return nil
	}
	what := m.name(t.Path) + " was edited within the"
	first := "put it back as it was"
	switch {
	case !m.isMissing(old) && m.listed[old.Path]:
		what = m.name(t.Path) + " is a new version of " + m.name(old.Path) + ": it has some of the"
		first = "if that is a backup, move it out of the pattern"
	case old.Listed != t.Path:
		what = m.name(t.Path) + " is an edited " + m.name(old.Listed) + ": it has some of the"
	}
	skip := fmt.Sprintf("skip all its %d lines with `%s`", o.lines, m.seekCommand(t.Path, "end"))
	if samples, _ := old.samples(); shared < o.lines && len(samples) > 0 && o.hits[samples[len(samples)-1].hash].line == shared {
		skip = fmt.Sprintf("go on after the last that is counted with `%s`", m.seekCommand(t.Path, fmt.Sprint(shared+1)))
	}
	return batch.Errorf(batch.ErrLostInput,
		"%s %d lines that are already counted: %s; or %s; or if its lines are new, count them all with --to 1",
		what, old.Lines, first, skip)
}
