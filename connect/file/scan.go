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

// scan is one pass over the disk, which works out where each known file is now, and which files are new:
//
//  1. A listed file is a known file if it has the same identity, and still begins with what was read.
//  2. A known file that no pattern lists is searched for near its old path, under any name.
//  3. The other listed files are candidates, which are classified by their content: see match.go.
//  4. A known file that is still missing is gone. If it had unread lines, that is lost input.
type scan struct {
	*catalog
	ctx        context.Context
	now        time.Time
	byID       map[identity][]*trackedFile
	listed     map[string]bool
	candidates []*candidate
	grown      []*trackedFile          // The files that have changed and have Follows set.
	nearby     map[string][]*neighbour // The neighbours in each directory searched so far.
}

func (c *catalog) scan(ctx context.Context) error {
	c.scanCount++
	c.unmatched = nil
	s := &scan{catalog: c, ctx: ctx, now: time.Now()}
	s.byID = map[identity][]*trackedFile{}
	s.listed = map[string]bool{}
	s.nearby = map[string][]*neighbour{}
	byPath := map[string]*trackedFile{}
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
		if err := s.visit(path, byPath[path]); err != nil && !isAbsent(err) {
			return err
		}
	}
	// Check last known paths first, so that no file is mistaken for a copy of another.
	for _, search := range []func(*trackedFile) error{s.revisit, s.searchNearby} {
		for _, t := range c.files {
			if s.isMissing(t) && (t.Gone == 0 || t.Unread) && s.covers(t) {
				if err := search(t); err != nil {
					return err
				}
			}
		}
	}
	for _, t := range c.files {
		if err := s.searchRotated(t); err != nil {
			return err
		}
	}
	if err := s.match(); err != nil || c.edits != nil {
		return err
	}
	return errors.Join(s.handleMissing(), s.reportUnmatched())
}

func (s *scan) list() (all []string, err error) {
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

// reportUnmatched reports the patterns that lead to no file, not even a rotated one. It does so only once.
func (s *scan) reportUnmatched() error {
	if s.reported {
		return nil
	}
	s.reported = true
	for _, p := range s.unmatched {
		switch {
		case slices.ContainsFunc(s.files, func(t *trackedFile) bool { return (!s.isMissing(t) || t.Unread) && p.covers(t.Listed) }):
		case s.Drain:
			return batch.Errorf(batch.ErrInvalid, "no file matches %s", p.given)
		default:
			s.Logger.Warn("no file matches yet; waiting for one", "pattern", p.given)
		}
	}
	return nil
}

// isMissing reports whether the latest scan has not found t, or not yet.
func (c *catalog) isMissing(t *trackedFile) bool { return t.lastScan != c.scanCount }

// visit examines one path. was is the known file that was last seen there, if any.
func (s *scan) visit(path string, was *trackedFile) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	var hole int64
	if was != nil {
		if unchanged(was.info, info) {
			was.lastScan = s.scanCount
			was.missed = time.Time{}
			return nil
		}
		hole = was.Hole
	}
	c, err := probePath(path, info, hole)
	if err != nil {
		return err
	}
	_, err = s.matchByIdentity(c)
	return err
}

// matchByIdentity reports whether c has the identity of a known file. If it does not and is to be read, it becomes
// a candidate.
func (s *scan) matchByIdentity(c *content) (known bool, _ error) {
	same := s.byID[c.id]
	// A second name for a file that has been found adds nothing.
	if slices.ContainsFunc(same, func(t *trackedFile) bool { return !s.isMissing(t) && os.SameFile(t.info, c.info) }) {
		return true, nil
	}
	unknown := &candidate{content: c}
	for _, t := range same {
		if !s.isMissing(t) || t.Replaced {
			continue
		}
		if t.Opening == "" && len(c.head) > 0 { // It was empty, so its new content may be another file's.
			unknown.emptyEntry = t
			t.close()
			continue
		}
		holds, err := s.stillHasPrefix(t, c)
		if err != nil {
			return false, err
		}
		if holds {
			s.attach(t, c)
			return true, nil
		}
		s.markReplaced(t)
	}
	if s.listed[c.path] || unknown.emptyEntry != nil {
		s.candidates = append(s.candidates, unknown)
	}
	return unknown.emptyEntry != nil, nil
}

// A file that has only grown is checksummed again only if at most maxRechecked bytes were read, and for at most a
// hundredth of the time.
const maxRechecked, recheckPauseFactor = 64 << 20, 100

// stillHasPrefix reports whether a file with the same identity still begins with what was read.
func (s *scan) stillHasPrefix(t *trackedFile, c *content) (bool, error) {
	modified := t.Modified != c.info.ModTime().UnixNano()
	if t.Copy && !modified {
		return true, nil
	}
	if modified && t.Follows != "" {
		s.grown = append(s.grown, t)
	}
	grown := !c.gzipped && c.info.Size()-c.hole > max(t.Seen, t.Offset)
	if !t.isFormat1() && (!modified || t.Offset <= hashSpan || grown && (t.Offset > maxRechecked || s.now.Before(t.checkAt))) {
		return c.mayHavePrefix(s.ctx, &t.position)
	}
	start := time.Now()
	h, err := c.matchPrefix(s.ctx, &t.position)
	if errors.Is(err, io.ErrUnexpectedEOF) { // It is being written again.
		return false, nil
	}
	t.checkAt = time.Now().Add(recheckPauseFactor * time.Since(start))
	if h.all && err == nil {
		t.fingerprint = h.fingerprint
	}
	return h.all, err
}

// markReplaced notes that a file no longer holds what was read from it.
func (c *catalog) markReplaced(t *trackedFile) {
	c.Logger.Info("a file was truncated or rewritten", "file", c.name(t.Path))
	t.close()
	t.Replaced = true
	t.info = nil
	t.lastScan = 0
	c.dirty[t] = true
}

// attach records that the known file t has been found as c.
func (s *scan) attach(t *trackedFile, c *content) {
	if t.ID != c.id || t.gzipped || t.Hole != c.hole {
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
	if !c.gzipped {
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
	t.gzipped = c.gzipped
	t.changed = s.now
	t.written = c.info.ModTime()
	t.info = c.info
	t.warning = ""
	t.partial = false
	t.lastScan = s.scanCount
	t.caughtUp = t.Copy || c.gzipped && t.Packed == c.info.Size()
	t.missed = time.Time{}
	s.dirty[t] = true
}

// handleMissing deals with the files that are still missing, and forgets those that no longer matter.
func (s *scan) handleMissing() (err error) {
	s.files = slices.DeleteFunc(s.files, func(t *trackedFile) (forget bool) {
		switch {
		case err == nil && !s.isMissing(t) && t.lostRecalledLines():
			err = s.reportLoss(t)
		case !s.isMissing(t):
			forget = !s.listed[t.Path] && t.caughtUp && !t.Unread && t.quiet() && s.now.Sub(t.info.ModTime()) > forgetAfter
		case err == nil && !s.stillOpen(t) && !s.existsOutsidePatterns(t):
			forget, err = s.noteMissing(t, s.now)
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
func (s *scan) stillOpen(t *trackedFile) bool {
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
		t.caughtUp = false
		t.missed = s.now
		t.changed = s.now
	}
	return !t.caughtUp || t.partial || !t.quiet()
}

// existsOutsidePatterns reports whether a file that this program's patterns do not cover is still at its path.
func (s *scan) existsOutsidePatterns(t *trackedFile) bool {
	if t.Replaced || s.covers(t) {
		return false
	}
	_, err := os.Stat(t.Path)
	return !isAbsent(err)
}
