package file

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"
)

// deferral records a candidate that has been left for a later scan.
type deferral struct {
	path           string
	info           fs.FileInfo
	found, changed time.Time
	cutOff, warned bool // It is a gzip file that lacks its end.
}

const (
	// A copy counts as a separate file once copying has stopped for settleAfter plus the time that syncing it may
	// take, or once copying has gone on for maxCopyTime.
	settleAfter, maxCopyTime = 2 * time.Second, 10 * time.Minute
	syncedPerSecond          = 20 << 20
	// The first copyHead bytes of a possible copy are compared with at most maxOriginals files.
	copyHead, maxOriginals = 64 << 10, 8
)

// tryOrDefer runs step on a candidate. If that is a gzip file whose end may still be written, it defers the
// candidate instead.
func (m *matcher) tryOrDefer(step func(*candidate) error, cand *candidate) error {
	w := m.deferralOf(cand)
	canWait := !m.Drain || m.mayBeRewriting(w, false)
	if !w.cutOff || !canWait {
		if err := step(cand); !errors.Is(err, io.ErrUnexpectedEOF) || !canWait {
			return err
		}
	}
	if !w.warned && m.now.Sub(w.changed) > quietAfter {
		m.Logger.Warn(cutOffWarning, "file", m.name(cand.path))
		w.warned = true
	}
	w.cutOff = true
	m.deferred[cand.id] = w
	return nil
}

func (m *matcher) deferralOf(cand *candidate) deferral {
	w, found := m.wasDeferred[cand.id]
	switch {
	case !found:
		// A copy may be given its original's modification time, but not its creation time.
		w.changed = cand.info.ModTime()
		if born := time.Unix(0, cand.id.Birth); born.After(w.changed) && born.Before(m.now) {
			w.changed = born
		}
		if cand.id.Birth == 0 || w.changed.After(m.now) {
			w.changed = m.now
		}
		w.found = w.changed
	case !unchanged(w.info, cand.info):
		w.changed = m.now
		w.cutOff = false
	}
	w.path = cand.path
	w.info = cand.info
	return w
}

// mayBeRewriting reports whether a candidate that has only the first part of a counted file may still get the
// rest.
func (m *matcher) mayBeRewriting(w deferral, pastHeader bool) bool {
	switch {
	case m.edits != nil:
		return false
	case m.Drain:
		return m.now.Sub(w.changed) < writeGrace && m.now.Sub(w.found) < returnWithin
	case pastHeader:
		return m.now.Sub(w.changed) < returnWithin
	}
	return m.now.Sub(w.found) < quietAfter
}

// mayBeCopying reports whether a candidate may be about to take the place of a file that is still
// there. Rotation, compression and a move to another disk all copy first, and delete afterwards.
func (m *matcher) mayBeCopying(cand *candidate, w deferral) bool {
	settleTime := settleAfter + time.Duration(cand.info.Size()/syncedPerSecond)*time.Second
	settled := m.now.Sub(w.changed) >= settleTime && m.now.Sub(m.lastCopied) >= settleTime
	if m.edits != nil || settled || m.now.Sub(w.found) >= maxCopyTime || len(cand.head) == 0 && !cand.gzipped {
		return false
	}
	if !m.hasOriginal(cand) {
		return false
	}
	if w.changed.After(m.lastCopied) {
		m.lastCopied = w.changed
	}
	return true
}

// hasOriginal reports whether a listed file begins as a candidate does, or did so a moment ago.
func (m *matcher) hasOriginal(cand *candidate) bool {
	tries := 0
	alike := m.byOpening[openingOf(cand.head)]
	if len(cand.head) < openingSize { // It may be only the first bytes.
		alike = slices.Concat(newest(m.files), alike[max(0, len(alike)-maxOriginals):])
	}
	for _, t := range slices.Backward(alike) {
		if m.isMissing(t) || !m.listed[t.Path] || !t.mayMatchHead(cand.head) {
			continue
		}
		tries++
		if tries > maxOriginals {
			break
		}
		original, err := t.content().peek(m.ctx, 0, copyHead)
		copied, _ := cand.peek(m.ctx, 0, copyHead) // An error only shortens it.
		justGone := err != nil || !t.matchesHead(original)
		lengthened := bytes.HasPrefix(copied, original) && bytes.Count(original, []byte("\n")) > shortHeader
		if justGone || lengthened || bytes.HasPrefix(original, copied) {
			return true
		}
	}
	return false
}
