package file

import (
	"fmt"
	"slices"
	"strings"
)

// waiting describes what is blocking the reader, if anything, for [batch.Cut.Waiting].
func (r *reader) waiting() string {
	for _, t := range r.files {
		switch {
		case t.info == nil && t.Unread && !t.missed.IsZero():
			return "it waits for a file to come back: " + r.describeLoss(t)
		case t.info == nil:
		case t.stall.logged && t.stall.line == t.Lines+1:
			const format = "%s cannot be read from line %d on until more is written: %s"
			return fmt.Sprintf(format, r.name(t.Path), t.stall.line, t.stall.cause)
		case t.warning != "" && t.warned.Equal(t.changed) && (t.partial || t.gzipped):
			return r.name(t.Path) + ": " + t.warning
		}
	}
	if i := slices.IndexFunc(r.unmatched, r.hasNoFiles); i >= 0 {
		return fmt.Sprintf("no file matches %s: check the path, or wait for the file", r.unmatched[i].given)
	}
	return ""
}

// hasNoFiles reports whether an unmatched pattern has no rotated file either. It is false for a glob that once had
// files, since files may be removed after they are read.
func (c *catalog) hasNoFiles(p *pattern) bool {
	glob := strings.ContainsAny(p.glob, "*?[{")
	return !slices.ContainsFunc(c.files, func(t *trackedFile) bool { return (glob || t.info != nil) && p.covers(t.Listed) })
}
