package file

import (
	"fmt"
	"slices"

	"github.com/tine/tine/batch"
)

// recheck is for a file that was taken as new while it was short. It may have been the start of an edit.
func (m *matcher) recheck(t *tracked) error {
	i := slices.IndexFunc(m.files, func(old *tracked) bool { return old.key == t.Follows })
	if m.lacks(t) {
		return nil
	} else if i < 0 || !m.orphans[m.files[i]] || t.packed {
		t.Follows = ""
		return nil
	}
	old := m.files[i]
	o, err := t.content().overlapWith(m.ctx, new(sampled).add(old), 0)
	if err != nil {
		return err
	}
	if shared := o.lastShared(old, m.relation(old.Listed, old)); shared > 0 {
		return m.edited(old, t, shared, o)
	}
	if o.size > copyHead {
		t.Follows = ""
	}
	return nil
}

// edit is a file that has counted lines of another, up to a line.
type edit struct {
	of     *tracked
	shared int64
}

func (m *matcher) edited(old, t *tracked, shared int64, o *overlap) error {
	if m.edits != nil {
		m.edits[t] = edit{old, shared}
		return nil
	}
	what := m.name(t.Path) + " was edited within the"
	first := "put it back as it was"
	switch {
	case !m.lacks(old) && m.listed[old.Path]:
		what = m.name(t.Path) + " is a new version of " + m.name(old.Path) + ": it has some of the"
		first = "if that is a backup, move it out of the pattern"
	case old.Listed != t.Path:
		what = m.name(t.Path) + " is an edited " + m.name(old.Listed) + ": it has some of the"
	}
	skip := fmt.Sprintf("skip all its %d lines with `%s`", o.lines, m.seekCommand(t.Path, "end"))
	if samples, _ := old.samples(); shared < o.lines && len(samples) > 0 && o.hits[samples[len(samples)-1].hash].line == shared {
		skip = fmt.Sprintf("go on after the last that is counted with `%s`", m.seekCommand(t.Path, fmt.Sprint(shared+1)))
	}
	return batch.Errorf(batch.ErrLostInput, "%s %d lines that are already counted: %s; or %s; or if its lines are new, count them all with --to 1",
		what, old.Lines, first, skip)
}
