package file

import (
	"cmp"
	"context"
	"math"

	"github.com/zeebo/xxh3"
)

// mayHavePrefix is a quick test of whether c begins with what was read. It compares only the hashes of the first
// and the last hashSpan bytes. For a gzip file it skips the last, which are costly to reach.
func (c *content) mayHavePrefix(ctx context.Context, read *position) (bool, error) {
	switch {
	case read.countedHole():
		return c.hole > 0 && c.hole < read.Offset, nil
	case !read.matchesHead(c.head):
		return false, nil
	case c.gzipped || read.Offset <= hashSpan:
		return true, nil
	}
	tail, err := c.peek(ctx, read.Offset-hashSpan, hashSpan)
	return xxh3.Hash(tail) == read.Tail, err
}

// prefixMatch is the result of comparing a file with what was read of a known file.
type prefixMatch struct {
	// all is true if the file begins with everything that was read. The fingerprint then describes that prefix.
	all bool
	fingerprint
	// short is true if the file ends before the end of the lines that were seen but not yet read.
	short bool
}

// matchPrefix checks whether c begins with what was read, using the checksum of every byte.
func (c *content) matchPrefix(ctx context.Context, read *position) (prefixMatch, error) {
	if may, err := c.mayHavePrefix(ctx, read); !may || err != nil {
		return prefixMatch{}, err
	}
	offset, unread := read.Offset, int64(0)
	if read.countedHole() {
		offset -= c.hole
	}
	if read.Unread {
		unread = max(0, read.Seen-offset)
	}
	found, rest, err := c.readFingerprint(ctx, offset, math.MaxInt64, unread, nil)
	h := prefixMatch{fingerprint: found, short: rest < unread}
	switch {
	case found.Offset < offset:
	case read.countedHole():
		h.all = found.Lines == read.Lines && (offset < hashSpan || found.Tail == read.Tail)
	case read.isFormat1():
		h.all = found.Tail == read.Tail
	default:
		h.all = found.Sum == read.Sum || read.Lines == 0
	}
	return h, err
}

// sampleSet holds the sampled lines of several files. counts says how often each line's hash was sampled.
type sampleSet struct {
	files  map[*trackedFile]bool
	counts map[uint64]int
}

func (s *sampleSet) add(files ...*trackedFile) *sampleSet {
	if s.files == nil {
		s.files = map[*trackedFile]bool{}
		s.counts = map[uint64]int{}
	}
	for _, t := range files {
		if !s.files[t] {
			s.files[t] = true
			samples, _ := t.samples()
			for _, one := range samples {
				s.counts[one.hash]++
			}
		}
	}
	return s
}

// overlap records which sampled lines of known files occur in another file.
type overlap struct {
	// lines is the number of whole lines in the file, and size the number of bytes.
	lines, size int64
	hits        map[uint64]hit
	// near maps line numbers to hashes, for the lines within maxShift of one that nextSample picks.
	near map[int64]uint64
}

// hit describes a sampled line that was found in the file. samples is how often known files sampled it, count how
// often this file has it, and line the number of its last occurrence.
type hit struct {
	samples, count int
	line           int64
}

const (
	// maxShift is how far repeated lines may have moved and still be matched by their line numbers.
	maxShift = 8
	// A header may have up to shortHeader lines if the known file was replaced and cannot be found. Otherwise it
	// may have up to longHeader, since rotated logs may all begin with the same banner.
	shortHeader, longHeader = 8, 100
)

// overlapWith reads the whole file and looks for the known samples in it, ignoring lines up to number after.
func (c *content) overlapWith(ctx context.Context, known *sampleSet, after int64) (*overlap, error) {
	o := &overlap{hits: map[uint64]hit{}, near: map[int64]uint64{}}
	due := int64(1)
	whole, _, err := c.readFingerprint(ctx, math.MaxInt64, math.MaxInt64, 0, func(line int64, hash uint64) {
		for due+maxShift < line {
			due = nextSample(due)
		}
		if line >= due-maxShift {
			o.near[line] = hash
		}
		if n := known.counts[hash]; n > 0 && line > after {
			o.hits[hash] = hit{samples: n, count: o.hits[hash].count + 1, line: line}
		}
	})
	o.lines = whole.Lines
	o.size = whole.Offset
	if whole.Unended {
		o.lines--
	}
	return o, err
}

// isPrefixOf reports whether the file, which begins like t, appears to be only the first part of t.
func (o *overlap) isPrefixOf(t *trackedFile) bool {
	samples, spread := t.samples()
	for i, s := range samples {
		h := o.hits[s.hash]
		absent := h.count == 0 && s.line <= o.lines
		moved := h.count == 1 && h.samples == 1 && h.line != s.line
		if absent || moved || i < spread && s.line <= o.lines && o.near[s.line] != s.hash {
			return false
		}
	}
	return o.size < t.Offset && o.lines < t.Lines
}

// relation says how a file's path relates to that of a known file.
type relation int

const (
	otherPath       relation = iota // The paths differ.
	originalRenamed                 // The file has the known file's path, and the known file was renamed.
	originalGone                    // The file has the known file's path, and the known file cannot be found.
)

// lastShared returns the number of the last line which shows that the file contains counted lines of t, or zero if
// there is none. Any two logs may have lines in common, so a line is evidence only if it is below the header and
// is not seen to repeat.
func (o *overlap) lastShared(t *trackedFile, r relation) int64 {
	samples, spread := t.samples()
	if len(samples) == 0 {
		return 0
	}
	e := o.gatherEvidence(samples, spread, r)
	lines := samples[len(samples)-1].line
	switch {
	case r == originalRenamed && lines <= longHeader && o.lines > 2+lines*5/4:
		// A short log and the next one may have much in common, but an edit adds few lines.
	case e.hasRun(o.lines) || e.hasMost(r, o.lines):
		return e.last
	case r != otherPath && o.matchesByPosition(t):
		return min(o.lines, t.Lines)
	}
	return 0
}

// evidence summarizes which of a known file's samples, below its header, occur in another file.
type evidence struct {
	samples []sampleMatch
	// once counts the samples that occur exactly once, and last is the last line with such a sample. recurring
	// counts the samples that repeat.
	once, recurring, last int64
	// resumes is true if a shared line comes after one that is missing or has moved. shuffled is true if some
	// shared lines are out of order.
	resumes, shuffled bool
}

// sampleMatch describes one sample: its line in the known file, and how far it has shifted in the other.
type sampleMatch struct {
	line, shift int64
	// shared is true if the other file has the line exactly once, and absent if not at all. atEnd is true if it is
	// one of the known file's last lines.
	shared, absent, atEnd bool
}

func (o *overlap) gatherEvidence(samples []sample, spread int, r relation) (e evidence) {
	header := headerOf(samples[len(samples)-1].line, r)
	own := map[uint64]int{}
	differs := false
	for _, s := range samples {
		own[s.hash]++
	}
	for i, s := range samples {
		h := o.hits[s.hash]
		differs = differs || h.count == 0 || h.count == 1 && h.line != s.line
		pushedDown := r == originalGone && s.line == 1 && h.count == 1 && h.line > 1
		if s.line <= header && !pushedDown || s.hash == 0 {
			continue
		}
		w := sampleMatch{line: s.line, shift: h.line - s.line, absent: h.count == 0, atEnd: i >= spread}
		switch {
		case w.absent:
		case h.count > 1 || own[s.hash] > 1 || h.samples > 1 && r != originalGone:
			e.recurring++
		default:
			w.shared = true
			e.once++
			e.resumes = differs
			e.shuffled = e.shuffled || h.line < e.last
			e.last = max(e.last, h.line)
		}
		e.samples = append(e.samples, w)
	}
	return e
}

// hasRun reports whether at least three shared lines have moved by the same distance. A run that needs the file's
// last lines may be only a footer, so it does not count if earlier lines are known to be missing.
func (e *evidence) hasRun(lines int64) bool {
	for _, first := range e.samples {
		var run, spread, missing int
		for _, s := range e.samples {
			switch at := s.line + first.shift; {
			case s.shared && s.shift == first.shift:
				run++
				if !s.atEnd {
					spread++
				}
			case s.absent && at >= 1 && at <= lines:
				missing++
			}
		}
		if first.shared && run >= 3 && (spread >= 3 || spread > missing || missing == 0) {
			return true
		}
	}
	return false
}

// hasMost reports whether the file has most of the samples that fit in its number of lines, and more than a common
// header could explain.
func (e *evidence) hasMost(r relation, lines int64) bool {
	var room, atEnd int64
	for _, s := range e.samples {
		if s.shared && s.atEnd {
			atEnd++
		}
		if s.line <= lines {
			room++
		}
	}
	room = cmp.Or(room, lines)
	most := e.once > 4*e.recurring && (2*e.once >= room && !e.shuffled || 10*e.once >= 9*room)
	if e.once == atEnd && len(e.samples) > lastSamples+1 { // They may be a footer.
		return false
	}
	return most && (r == originalGone || e.once >= shortHeader || e.resumes && (r == originalRenamed || e.once > 1))
}

// headerOf returns how many of a file's lines may be a header.
func headerOf(lines int64, r relation) int64 {
	header := int64(shortHeader)
	if r != originalGone {
		header = max(header, min(longHeader, lines/2))
	}
	return max(1, min(header, lines-lastSamples))
}

// matchesByPosition is the test for a file with few distinct lines. It reports whether most samples are at their
// old line numbers, or have all moved by the same small distance.
func (o *overlap) matchesByPosition(t *trackedFile) bool {
	samples, spread := t.samples()
	samples = samples[min(spread, shortHeader):spread]
	for shift := int64(-maxShift); shift <= maxShift; shift++ {
		found := 0
		different := map[uint64]bool{}
		for _, s := range samples {
			if o.near[s.line] == s.hash || o.near[s.line+shift] == s.hash {
				found++
				different[s.hash] = true
			}
		}
		if found >= shortHeader && 10*found >= 9*len(samples) && len(different) >= 3 {
			return true
		}
	}
	return false
}
