package file

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tine/tine/batch"
)

// survey is one look at the disk, which works out where each known file is now,
// and which files are new. In order:
//
//  1. A listed file is a known one if it has its identity, and still holds what was read.
//  2. A known file that is not listed may lie near its old place, under any name.
//  3. The other listed files are strangers, and are judged by their content: see match.go.
//  4. What is still missing is gone, and lost if it had unread lines.
type survey struct {
	*catalog
	ctx       context.Context
	now       time.Time
	byID      map[identity][]*tracked
	listed    map[string]bool
	strangers []*stranger
	grown     []*tracked              // Those that have changed, and that follow another.
	nearby    map[string][]*neighbour // By directory, for those that have been searched.
}

func (c *catalog) survey(ctx context.Context) error {
	c.surveys++
	c.unmatched = nil
	s := &survey{catalog: c, ctx: ctx, now: time.Now()}
	s.byID = map[identity][]*tracked{}
	s.listed = map[string]bool{}
	s.nearby = map[string][]*neighbour{}
	byPath := map[string]*tracked{}
	for _, t := range c.files {
		if !t.Replaced {
			s.byID[t.ID] = append(s.byID[t.ID], t)
		}
		if !t.Replaced && t.Gone == 0 {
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
	// Files that are where they were go first, so that none is taken for another's copy.
	for _, search := range []func(*tracked) error{s.revisit, s.search} {
		for _, t := range c.files {
			if s.lacks(t) && (t.Gone == 0 || t.Unread) && s.covers(t) {
				if err := search(t); err != nil {
					return err
				}
			}
		}
	}
	for _, t := range c.files {
		if err := s.searchUnseen(t); err != nil {
			return err
		}
	}
	if err := s.match(); err != nil || c.edits != nil {
		return err
	}
	return errors.Join(s.bury(), s.reportUnmatched())
}

func (s *survey) list() (all []string, err error) {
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
				s.listed[path] = true
				all = append(all, path)
			}
		}
	}
	return all, nil
}

// reportUnmatched speaks of the patterns that lead to no file, not even a rotated one.
func (s *survey) reportUnmatched() error {
	if s.reported {
		return nil
	}
	s.reported = true
	for _, p := range s.unmatched {
		switch {
		case slices.ContainsFunc(s.files, func(t *tracked) bool { return (!s.lacks(t) || t.Unread) && p.covers(t.Listed) }):
		case s.Drain:
			return batch.Errorf(batch.ErrInvalid, "no file matches %s", p.given)
		default:
			s.Logger.Warn("no file matches yet; waiting for one", "pattern", p.given)
		}
	}
	return nil
}

func (c *catalog) lacks(t *tracked) bool { return t.seen != c.surveys }

// look deals with one path, and the known file that was there, if any.
func (s *survey) look(path string, was *tracked) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	var hole int64
	if was != nil {
		if unchanged(was.info, info) {
			was.seen = s.surveys
			was.missed = time.Time{}
			return nil
		}
		hole = was.Hole
	}
	c, err := probePath(path, info, hole)
	if err != nil {
		return err
	}
	_, err = s.claim(c)
	return err
}

// claim reports whether a file is a known one by its identity. If not, and it is to be read, it is a stranger.
func (s *survey) claim(c *content) (known bool, _ error) {
	same := s.byID[c.id]
	// A second name for a file that has been found adds nothing.
	if slices.ContainsFunc(same, func(t *tracked) bool { return !s.lacks(t) && os.SameFile(t.info, c.info) }) {
		return true, nil
	}
	newcomer := &stranger{content: c}
	for _, t := range same {
		if !s.lacks(t) || t.Replaced {
			continue
		}
		if t.Opening == "" && len(c.head) > 0 { // It was empty, so what it has now may be another's.
			newcomer.blank = t
			t.close()
			continue
		}
		holds, err := s.stillHolds(t, c)
		if err != nil {
			return false, err
		}
		if holds {
			s.attach(t, c)
			return true, nil
		}
		s.replace(t)
	}
	if s.listed[c.path] || newcomer.blank != nil {
		s.strangers = append(s.strangers, newcomer)
	}
	return newcomer.blank != nil, nil
}

// A file that has grown is checked in full only while it is small, and for a hundredth of the time.
const mostRechecked, recheckRest = 64 << 20, 100

// stillHolds reports whether a file that has kept its identity has kept what was read, too.
func (s *survey) stillHolds(t *tracked, c *content) (bool, error) {
	modified := t.Modified != c.info.ModTime().UnixNano()
	if t.Copy && !modified {
		return true, nil
	}
	if modified && t.Follows != "" {
		s.grown = append(s.grown, t)
	}
	grown := !c.packed && c.info.Size()-c.hole > max(t.Seen, t.Offset)
	if !t.incomplete() && (!modified || t.Offset <= window || grown && (t.Offset > mostRechecked || s.now.Before(t.checkAt))) {
		return c.mayHold(s.ctx, &t.position)
	}
	start := time.Now()
	h, err := c.holds(s.ctx, &t.position)
	if errors.Is(err, io.ErrUnexpectedEOF) { // It is being written again.
		return false, nil
	}
	t.checkAt = time.Now().Add(recheckRest * time.Since(start))
	if h.all && err == nil {
		t.fingerprint = h.fingerprint
	}
	return h.all, err
}

// replace notes that a file no longer holds what was read from it.
func (c *catalog) replace(t *tracked) {
	c.Logger.Info("a file was truncated or rewritten", "file", c.name(t.Path))
	t.close()
	t.Replaced = true
	t.info = nil
	t.seen = 0
	c.touched[t] = true
}

// attach notes that a known file is the one that was looked at.
func (s *survey) attach(t *tracked, c *content) {
	if t.ID != c.id || t.packed || t.Hole != c.hole {
		t.close()
	}
	if t.ID != c.id || t.Replaced {
		t.Packed = 0
		t.Verified = 0
		s.byID[c.id] = append(s.byID[c.id], t)
	}
	if modified := c.info.ModTime().UnixNano(); t.Modified != modified {
		t.Packed = 0
		t.Verified = 0
		t.Modified = modified
		t.Copy = false
	}
	if len(c.head) > 0 && !t.Copy {
		t.Opening = openingOf(c.head)
	}
	if !c.packed {
		t.Seen = c.info.Size() - c.hole
	}
	if t.Path != "" && t.Path != c.path {
		old, err := os.Stat(t.Path)
		linked := err == nil && os.SameFile(old, c.info)
		t.Rotated = !linked && (!s.listed[c.path] || filepath.Base(c.path) != filepath.Base(t.Listed))
	}
	if s.listed[c.path] && t.Listed != c.path {
		t.Former = t.Listed
		t.Listed = c.path
	}
	t.Path = c.path
	t.WorkDir = s.workDir
	t.ID = c.id
	t.Hole = c.hole
	t.Gone = 0
	t.Replaced = false
	t.packed = c.packed
	t.changed = s.now
	t.written = c.info.ModTime()
	t.info = c.info
	t.warning = ""
	t.partial = false
	t.seen = s.surveys
	t.settled = t.Copy || c.packed && t.Packed == c.info.Size()
	t.missed = time.Time{}
	s.touched[t] = true
}

// bury deals with the files that are still missing, and forgets those that no longer matter.
func (s *survey) bury() (err error) {
	s.files = slices.DeleteFunc(s.files, func(t *tracked) (forget bool) {
		switch {
		case err == nil && !s.lacks(t) && t.cutShort():
			err = s.lose(t)
		case !s.lacks(t):
			forget = !s.listed[t.Path] && t.settled && !t.Unread && t.quiet() && s.now.Sub(t.info.ModTime()) > forgetAfter
		case err == nil && !s.stillOpen(t) && !s.elsewhere(t):
			forget, err = s.miss(t, s.now)
		}
		if forget {
			s.forget(t)
		}
		return forget
	})
	return err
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
		t.info = info
		t.settled = false
		t.missed = s.now
		t.changed = s.now
	}
	return !t.settled || t.partial || !t.quiet()
}

// elsewhere reports whether a file that this program is not pointed to is still there.
func (s *survey) elsewhere(t *tracked) bool {
	if t.Replaced || s.covers(t) {
		return false
	}
	_, err := os.Stat(t.Path)
	return !isAbsent(err)
}
