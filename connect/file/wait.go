package file

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"
)

// wait is a stranger that has been left for a later survey.
type wait struct {
	path           string
	info           fs.FileInfo
	found, changed time.Time
	cutOff, warned bool // It is a gzip file that lacks its end.
}

const (
	// A copy counts as a file of its own once copying has ceased for settleAfter, and for as long
	// as syncing it may take, or has gone on for longestCopy.
	settleAfter, longestCopy = 2 * time.Second, 10 * time.Minute
	syncedPerSecond          = 20 << 20
	// copyHead is how much of a copy in the making is compared with its original, of which mostOriginals are tried.
	copyHead, mostOriginals = 64 << 10, 8
)

// try takes a step, unless the stranger is a gzip file whose rest may yet come.
func (m *matcher) try(step func(*stranger) error, p *stranger) error {
	w := m.waitOf(p)
	patient := !m.Drain || m.mayBeRewriting(w, false)
	if !w.cutOff || !patient {
		if err := step(p); !errors.Is(err, io.ErrUnexpectedEOF) || !patient {
			return err
		}
	}
	if !w.warned && m.now.Sub(w.changed) > quietAfter {
		m.Logger.Warn(cutOffWarning, "file", m.name(p.path))
		w.warned = true
	}
	w.cutOff = true
	m.waits[p.id] = w
	return nil
}

func (m *matcher) waitOf(p *stranger) wait {
	w, found := m.earlier[p.id]
	switch {
	case !found:
		// A copy may be given the time of its original, but not its birth.
		w.changed = p.info.ModTime()
		if born := time.Unix(0, p.id.Birth); born.After(w.changed) && born.Before(m.now) {
			w.changed = born
		}
		if p.id.Birth == 0 || w.changed.After(m.now) {
			w.changed = m.now
		}
		w.found = w.changed
	case !unchanged(w.info, p.info):
		w.changed = m.now
		w.cutOff = false
	}
	w.path = p.path
	w.info = p.info
	return w
}

// mayBeRewriting reports whether the first part of a counted file may be about to get the rest.
func (m *matcher) mayBeRewriting(w wait, pastHeader bool) bool {
	switch {
	case m.edits != nil:
		return false
	case m.Drain:
		return m.now.Sub(w.changed) < moment && m.now.Sub(w.found) < returnWithin
	case pastHeader:
		return m.now.Sub(w.changed) < returnWithin
	}
	return m.now.Sub(w.found) < quietAfter
}

// mayBeCopying reports whether a stranger may be about to take the place of a file that is still
// there. Rotation, compression and a move to another disk all copy first, and delete afterwards.
func (m *matcher) mayBeCopying(p *stranger, w wait) bool {
	patience := settleAfter + time.Duration(p.info.Size()/syncedPerSecond)*time.Second
	settled := m.now.Sub(w.changed) >= patience && m.now.Sub(m.lastCopied) >= patience
	if m.edits != nil || settled || m.now.Sub(w.found) >= longestCopy || len(p.head) == 0 && !p.packed {
		return false
	}
	if !m.hasOriginal(p) {
		return false
	}
	if w.changed.After(m.lastCopied) {
		m.lastCopied = w.changed
	}
	return true
}

// hasOriginal reports whether a listed file begins as a stranger does, or did so a moment ago.
func (m *matcher) hasOriginal(p *stranger) bool {
	tries := 0
	alike := m.present[openingOf(p.head)]
	if len(p.head) < openingSize { // It may be only the first bytes.
		alike = slices.Concat(newest(m.files), alike[max(0, len(alike)-mostOriginals):])
	}
	for _, t := range slices.Backward(alike) {
		if m.lacks(t) || !m.listed[t.Path] || !t.mayBegin(p.head) {
			continue
		}
		tries++
		if tries > mostOriginals {
			break
		}
		original, err := t.content().peek(m.ctx, 0, copyHead)
		copied, _ := p.peek(m.ctx, 0, copyHead) // An error only shortens it.
		justGone := err != nil || !t.begins(original)
		lengthened := bytes.HasPrefix(copied, original) && bytes.Count(original, []byte("\n")) > shortHeader
		if justGone || lengthened || bytes.HasPrefix(original, copied) {
			return true
		}
	}
	return false
}
