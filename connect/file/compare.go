package file

import (
	"cmp"
	"context"
	"math"

	"github.com/zeebo/xxh3"
)

// mayHold is a quick test of whether content begins with what was read, by its first and last window.
// The last window of a gzip file is costly to reach, and is left out.
func (c *content) mayHold(ctx context.Context, read *position) (bool, error) {
	switch {
	case read.countedHole():
		return c.hole > 0 && c.hole < read.Offset, nil
	case !read.begins(c.head):
		return false, nil
	case c.packed || read.Offset <= window:
		return true, nil
	}
	tail, err := c.peek(ctx, read.Offset-window, window)
	return xxh3.Hash(tail) == read.Tail, err
}

// holding is what a file has of a known one.
type holding struct {
	// all says that it begins with all that was read, whose fingerprint it then has.
	all bool
	fingerprint
	// short says that it ends before the lines that were seen and not read.
	short bool
}

// holds compares every byte.
func (c *content) holds(ctx context.Context, read *position) (holding, error) {
	if may, err := c.mayHold(ctx, read); !may || err != nil {
		return holding{}, err
	}
	offset, unread := read.Offset, int64(0)
	if read.countedHole() {
		offset -= c.hole
	}
	if read.Unread {
		unread = max(0, read.Seen-offset)
	}
	found, rest, err := c.scan(ctx, offset, math.MaxInt64, unread, nil)
	h := holding{fingerprint: found, short: rest < unread}
	switch {
	case found.Offset < offset:
	case read.countedHole():
		h.all = found.Lines == read.Lines && (offset < window || found.Tail == read.Tail)
	case read.incomplete():
		h.all = found.Tail == read.Tail
	default:
		h.all = found.Sum == read.Sum || read.Lines == 0
	}
	return h, err
}

// sampled counts how often each line is a sample of some files.
type sampled struct {
	files  map[*tracked]bool
	counts map[uint64]int
}

func (s *sampled) add(files ...*tracked) *sampled {
	if s.files == nil {
		s.files = map[*tracked]bool{}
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

// overlap is which sampled lines of known files a file has.
type overlap struct {
	// lines counts its whole lines, and size its bytes.
	lines, size int64
	hits        map[uint64]hit
	// near has the hashes of its lines near those that would be sampled, by their numbers.
	near map[int64]uint64
}

// hit is a line that is a sample so many times, and that the file has so many times, the last of them at line.
type hit struct {
	samples, count int
	line           int64
}

const (
	// mostShift is how far lines that recur may have moved, and still be told by their places.
	mostShift = 8
	// A header has at most shortHeader lines where a file was replaced and is nowhere to be found, and else
	// up to longHeader, since rotated logs may all begin with the same banner.
	shortHeader, longHeader = 8, 100
)

// overlapWith reads all the content, and looks for the samples of some files after its first lines.
func (c *content) overlapWith(ctx context.Context, known *sampled, after int64) (*overlap, error) {
	o := &overlap{hits: map[uint64]hit{}, near: map[int64]uint64{}}
	due := int64(1)
	whole, _, err := c.scan(ctx, math.MaxInt64, math.MaxInt64, 0, func(line int64, hash uint64) {
		for due+mostShift < line {
			due = nextSample(due)
		}
		if line >= due-mostShift {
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

// cutFrom reports whether the file, which begins as a known one, seems to be only its first part.
func (o *overlap) cutFrom(t *tracked) bool {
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

// relation says how a file stands to a known one.
type relation int

const (
	apart   relation = iota // It has another path.
	beside                  // It has its path, and that one has been renamed.
	inPlace                 // It has its path, and that one is nowhere to be found.
)

// lastShared returns the last line that shows the file to have counted lines of a known one, or zero.
// Any two logs may have lines in common, so a line counts only if it is below the header, and is not seen to recur.
func (o *overlap) lastShared(t *tracked, r relation) int64 {
	samples, spread := t.samples()
	if len(samples) == 0 {
		return 0
	}
	e := o.weigh(samples, spread, r)
	lines := samples[len(samples)-1].line
	switch {
	case r == beside && lines <= longHeader && o.lines > 2+lines*5/4:
		// A short log and the next one may have much in common, but an edit adds few lines.
	case e.hasRun(o.lines) || e.hasMost(r, o.lines):
		return e.last
	case r != apart && o.recursInPlace(t):
		return min(o.lines, t.Lines)
	}
	return 0
}

// evidence is what a file has of the samples below a known one's header.
type evidence struct {
	samples []weighed
	// once counts those that it has just once, the last of them at the line last, and often those that recur.
	once, often, last int64
	// resumes says that a shared line follows one that is not where it was, and shuffled that some are out of order.
	resumes, shuffled bool
}

type weighed struct {
	line, shift int64
	// shared says that the file has it once, and absent that it does not have it. atEnd says that it is one of the last lines.
	shared, absent, atEnd bool
}

func (o *overlap) weigh(samples []sample, spread int, r relation) (e evidence) {
	header := headerOf(samples[len(samples)-1].line, r)
	own := map[uint64]int{}
	differs := false
	for _, s := range samples {
		own[s.hash]++
	}
	for i, s := range samples {
		h := o.hits[s.hash]
		differs = differs || h.count == 0 || h.count == 1 && h.line != s.line
		pushedDown := r == inPlace && s.line == 1 && h.count == 1 && h.line > 1
		if s.line <= header && !pushedDown || s.hash == 0 {
			continue
		}
		w := weighed{line: s.line, shift: h.line - s.line, absent: h.count == 0, atEnd: i >= spread}
		switch {
		case w.absent:
		case h.count > 1 || own[s.hash] > 1 || h.samples > 1 && r != inPlace:
			e.often++
		default:
			w.shared = true
			e.once = e.once + 1
			e.resumes = differs
			e.shuffled = e.shuffled || h.line < e.last
			e.last = max(e.last, h.line)
		}
		e.samples = append(e.samples, w)
	}
	return e
}

// hasRun reports whether three lines have moved by the same distance. If those are only the last lines, they may be a
// footer. They then count unless lines before them are known to be missing.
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

// hasMost reports whether a file has most of the samples that it has room for, and more than a header may explain.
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
	most := e.once > 4*e.often && (2*e.once >= room && !e.shuffled || 10*e.once >= 9*room)
	if e.once == atEnd && len(e.samples) > lastSamples+1 { // They may be a footer.
		return false
	}
	return most && (r == inPlace || e.once >= shortHeader || e.resumes && (r == beside || e.once > 1))
}

// headerOf returns how many of a file's lines may be a header.
func headerOf(lines int64, r relation) int64 {
	header := int64(shortHeader)
	if r != inPlace {
		header = max(header, min(longHeader, lines/2))
	}
	return max(1, min(header, lines-lastSamples))
}

// recursInPlace is for a file of few different lines. It reports whether most samples are where they were, or
// have all moved a little.
func (o *overlap) recursInPlace(t *tracked) bool {
	samples, spread := t.samples()
	samples = samples[min(spread, shortHeader):spread]
	for shift := int64(-mostShift); shift <= mostShift; shift++ {
		found := 0
		different := map[uint64]bool{}
		for _, s := range samples {
			if o.near[s.line] == s.hash || o.near[s.line+shift] == s.hash {
				found = found + 1
				different[s.hash] = true
			}
		}
		if found >= shortHeader && 10*found >= 9*len(samples) && len(different) >= 3 {
			return true
		}
	}
	return false
}
