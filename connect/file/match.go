package file

import (
	"cmp"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"
)

// A candidate is a file that the scan could not match to a known file by its identity. The matcher compares it
// with the unclaimed files: known files that the patterns no longer list, or that no longer contain what was read.
//
//   - If the candidate begins with all that was read of one, it is that file.
//   - If it shares counted lines with one in any other way, below a header, it is an edit.
//   - Otherwise it is a new file.
//
// The decision is deferred while the candidate may be half written: when it is a copy whose original is still
// there, or the first part of a counted file.
type candidate struct {
	*content
	emptyEntry *trackedFile // The file's entry from when it was empty, if any.
	// rotatedFrom is the path of a log, if no pattern lists the candidate but it is named like a rotation of that
	// log.
	rotatedFrom string
	// original is the known file that the candidate turned out to be, if any.
	original *trackedFile
	prefixMatch
}

// maxCompared is how many of the newest files are checked for an edit, in addition to those with the candidate's
// path.
const maxCompared = 1000

// matcher is the part of a scan that classifies candidates.
type matcher struct {
	*scan
	// unclaimed holds the known files that a candidate may turn out to be. byHead indexes them by the length and
	// the hash of their heads.
	unclaimed   map[*trackedFile]bool
	byHead      map[int64]map[uint64][]*trackedFile
	byPath      map[string][]*trackedFile
	wasDeferred map[identity]deferral
	// byOpening indexes the listed files by their first bytes. sampled holds the samples of the files that
	// candidates are compared with.
	byOpening map[string][]*trackedFile
	sampled   *sampleSet
	renamed   map[string]*trackedFile // The last listed file to leave each path.
	recent    []*trackedFile          // The unclaimed files among the newest.
}

func (s *scan) match() error {
	m := &matcher{scan: s, wasDeferred: s.deferred}
	s.deferred = map[identity]deferral{}
	if len(s.candidates)+len(s.grown) == 0 {
		return nil
	}
	// Unlisted candidates go first. Those were renamed while they seemed empty, and a listed candidate may be the
	// new version of one.
	for _, listed := range []bool{false, true} {
		candidates := slices.DeleteFunc(slices.Clone(s.candidates), func(cand *candidate) bool { return s.listed[cand.path] != listed })
		if len(candidates) == 0 && !listed {
			continue
		}
		if err := m.matchAll(candidates); err != nil {
			return err
		}
	}
	for _, t := range s.grown {
		if err := m.recheck(t); err != nil {
			return err
		}
	}
	return nil
}

func (m *matcher) matchAll(candidates []*candidate) error {
	m.indexFiles()
	// Candidates at a known path are matched first, and an original before its copies.
	slices.SortStableFunc(candidates, func(a, b *candidate) int {
		known := len(m.byPath[b.path]) - len(m.byPath[a.path])
		return cmp.Or(known, cmp.Compare(b.plainSize(), a.plainSize()), a.info.ModTime().Compare(b.info.ModTime()))
	})
	for _, step := range []func(*candidate) error{m.identify, m.classify} {
		for _, cand := range candidates {
			if _, waits := m.deferred[cand.id]; waits || m.alreadyMatched(cand) {
				continue
			}
			if err := m.tryOrDefer(step, cand); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *content) plainSize() int64 {
	if c.gzipped {
		return -1
	}
	return c.info.Size()
}

// alreadyMatched reports whether the candidate has been handled under another of its names.
func (m *matcher) alreadyMatched(cand *candidate) bool {
	return slices.ContainsFunc(m.byID[cand.id], func(t *trackedFile) bool { return !m.isMissing(t) && os.SameFile(t.info, cand.info) })
}

func (m *matcher) indexFiles() {
	m.unclaimed = map[*trackedFile]bool{}
	m.byHead = map[int64]map[uint64][]*trackedFile{}
	m.byPath = map[string][]*trackedFile{}
	m.byOpening = map[string][]*trackedFile{}
	m.renamed = map[string]*trackedFile{}
	m.sampled = &sampleSet{}
	for _, t := range m.files {
		if t.Opening == "" || !m.isMissing(t) && m.listed[t.Path] {
			m.byOpening[t.Opening] = append(m.byOpening[t.Opening], t)
			m.renamed[t.Former] = t
			continue
		}
		if m.isMissing(t) && m.existsOutsidePatterns(t) {
			// It may be the original of a project that was copied with its state.
			if path := m.rebased(t, t.Listed); path != t.Listed {
				m.byPath[path] = append(m.byPath[path], t)
			}
			continue
		}
		m.unclaimed[t] = true
		m.byPath[t.Listed] = append(m.byPath[t.Listed], t)
		size, hash := min(t.Offset, hashSpan), t.Head
		if t.countedHole() {
			size = 0
			hash = xxh3.Hash(nil)
		} else if size == 0 {
			size = int64(len(t.Opening))
			hash = xxh3.HashString(t.Opening)
		}
		if m.byHead[size] == nil {
			m.byHead[size] = map[uint64][]*trackedFile{}
		}
		m.byHead[size][hash] = append(m.byHead[size][hash], t)
	}
}

// identify looks for the known file whose read part the candidate begins with. Of several, it picks the one that
// was read furthest.
func (m *matcher) identify(cand *candidate) error {
	known := slices.Clone(m.byPath[cand.path])
	for size, byHash := range m.byHead {
		if size <= int64(len(cand.head)) {
			known = append(known, byHash[xxh3.Hash(cand.head[:size])]...)
		}
	}
	slices.SortStableFunc(known, func(a, b *trackedFile) int {
		return cmp.Or(cmp.Compare(b.Offset, a.Offset), len(b.Opening)-len(a.Opening))
	})
	for _, t := range known {
		// A single counted line may be a header, so only the bytes that were seen after it can tell files apart.
		other := t.Lines < 2 && !t.countedHole() && t.Listed != cand.path && !strings.HasPrefix(openingOf(cand.head), t.Opening)
		if other || !m.unclaimed[t] && !m.existsOutsidePatterns(t) {
			continue
		}
		h, err := cand.matchPrefix(m.ctx, &t.position)
		if err != nil {
			return err
		}
		// Any line of a file may be edited until one is counted.
		uncounted := t.Offset == 0 && t.Listed == cand.path && len(cand.head) > 0
		switch {
		case !m.isMissing(t):
			h.all = (h.all || uncounted) && m.isNewVersion(cand, t)
		case uncounted && t.Failed && (cand.gzipped || 2*cand.info.Size() >= t.Seen):
			h.all = true
		}
		if h.all {
			cand.original = t
			cand.prefixMatch = h
			delete(m.unclaimed, t)
			return nil
		}
	}
	return nil
}

// isNewVersion is called when t has been found under a name that no pattern lists. It reports whether the
// candidate is an editor's new version of t, which makes t the backup. The alternative is the next log after a
// rotation, which shares at most a header with t.
func (m *matcher) isNewVersion(cand *candidate, t *trackedFile) bool {
	whole, _, err := t.content().readFingerprint(m.ctx, math.MaxInt64, math.MaxInt64, 0, nil)
	if err != nil {
		return false
	}
	old := &trackedFile{position: position{fingerprint: whole}}
	samples, _ := whole.samples()
	if len(samples) > 1 && !slices.ContainsFunc(samples, func(s sample) bool { return s.hash != samples[0].hash }) {
		return false // All its lines are alike, and the next log may repeat the same line.
	}
	if h, err := cand.matchPrefix(m.ctx, &old.position); h.all || err != nil {
		return err == nil
	}
	o, err := cand.overlapWith(m.ctx, new(sampleSet).add(old), 0)
	return err == nil && o.lastShared(old, originalRenamed) > 0
}

// relation says how a file at path relates to the unclaimed file t.
func (m *matcher) relation(path string, t *trackedFile) relation {
	switch {
	case t.Listed != path && m.renamed[path] != t:
		return otherPath
	case m.isMissing(t):
		return originalGone
	}
	return originalRenamed
}

// classify starts tracking a candidate, defers it to a later scan, or fails because it is an edit.
func (m *matcher) classify(cand *candidate) error {
	w := m.deferralOf(cand)
	if cand.original == nil && cand.rotatedFrom != "" && m.hasOriginal(cand) { // It is a backup that no pattern asks for.
		return nil
	}
	if (cand.original == nil || cand.original.Lines < 2) && m.mayBeCopying(cand, w) {
		m.deferred[cand.id] = w
		return nil
	}
	var counted int64
	if cand.original != nil && cand.original.Lines > 1 {
		counted = cand.original.Lines
	}
	sources := m.editSources(cand)
	if len(sources) == 0 || len(cand.head) == 0 || counted > 0 && cand.plainSize()-cand.hole == cand.original.Offset {
		return m.adopt(cand)
	}
	o, err := cand.overlapWith(m.ctx, m.sampled, counted)
	if err != nil {
		return err
	}
	for _, t := range sources {
		r := m.relation(cand.path, t)
		if len(o.hits) == 0 && r == otherPath && !t.mayMatchHead(cand.head) {
			continue
		}
		shared, err := cand.sharesHashedSpan(m.ctx, t, r)
		if err != nil {
			return err
		}
		shared = max(shared, o.lastShared(t, r))
		cut := counted == 0 && t.mayMatchHead(cand.head) && o.isPrefixOf(t)
		switch {
		case cut && r == otherPath && m.isMissing(t) && (t.Copy || m.copiedFrom(t, cand, shared > 0)):
			return m.adoptShortCopy(t, cand, w)
		case cut && m.mayBeRewriting(w, shared > 0):
			m.deferred[cand.id] = w
			return nil
		case shared > 0:
			return m.reportEdit(t, m.adoptNew(cand), shared, o)
		}
	}
	return m.adopt(cand)
}

func newest(files []*trackedFile) []*trackedFile { return files[max(0, len(files)-maxCompared):] }

// editSources returns the known files that the candidate may be an edit of, the likeliest first, and adds their
// samples to m.sampled. It adds those of the other recent files too, which reveals the lines that repeat across
// files.
func (m *matcher) editSources(cand *candidate) (sources []*trackedFile) {
	renamed := m.renamed[cand.path]
	if len(m.unclaimed) == 0 && renamed == nil {
		return nil
	}
	if m.sampled.files == nil {
		m.recent = slices.Clone(newest(m.files))
		m.sampled.add(m.recent...)
		m.recent = slices.DeleteFunc(m.recent, func(t *trackedFile) bool { return !m.unclaimed[t] })
	}
	for _, t := range slices.Backward(slices.Concat(m.recent, newest(m.byPath[cand.path]))) {
		if m.unclaimed[t] && t.Lines > 0 {
			sources = append(sources, t)
		}
	}
	// An editor may have kept the old version under a name that is listed too.
	if renamed != nil && renamed.Lines > shortHeader {
		sources = append(sources, renamed)
	}
	m.sampled.add(sources...)
	return sources
}

// copiedFrom reports whether the candidate is a copy of t that was made before t's last lines were written, as
// copytruncate does. If the shared part may be only a header, the copy must date from just before that write, and
// a new file must be at t's path.
func (m *matcher) copiedFrom(t *trackedFile, cand *candidate, pastHeader bool) bool {
	later := cand.info.ModTime().Sub(time.Unix(0, t.Modified))
	return pastHeader && later < returnWithin || m.listed[t.Listed] && later.Abs() < settleAfter
}

// adoptShortCopy accepts a copy that lacks t's last lines, which were written and read while the copy was made.
func (m *matcher) adoptShortCopy(t *trackedFile, cand *candidate, w deferral) error {
	if info, err := os.Stat(cand.path); err != nil || !unchanged(cand.info, info) {
		m.deferred[cand.id] = w
		return nil
	}
	cand.original = t
	cand.prefixMatch = prefixMatch{fingerprint: t.fingerprint, short: true}
	delete(m.unclaimed, t)
	return m.adopt(cand)
}

// adopt starts tracking a candidate, as the known file that it matched or else as a new one.
func (m *matcher) adopt(cand *candidate) error {
	t := cand.original
	switch {
	case t != nil && cand.emptyEntry != nil:
		m.files = slices.DeleteFunc(m.files, func(other *trackedFile) bool { return other == cand.emptyEntry })
		m.forget(cand.emptyEntry)
	case t == nil:
		follows := m.adoptNew(cand).Follows
		if slices.ContainsFunc(m.byPath[cand.path], func(old *trackedFile) bool { return old.key == follows && m.isMissing(old) }) {
			m.Logger.Warn("a file has been replaced by other content; its lines count from the start", "file", m.name(cand.path))
		}
		return nil
	}
	samePath, opening := t.Listed == cand.path, cand.Opening
	t.fingerprint = cand.fingerprint
	t.Copy = false
	m.place(t, cand)
	if !cand.all {
		t.Opening = opening
		t.Copy = true
		t.caughtUp = true
	}
	// Under the same path, lines that were not read may have been deleted on purpose.
	if cand.short && t.Unread && !samePath {
		return m.reportLoss(t)
	}
	return nil
}

func (m *matcher) place(t *trackedFile, cand *candidate) {
	m.attach(t, cand.content)
	m.byOpening[t.Opening] = append(m.byOpening[t.Opening], t)
}

func (m *matcher) adoptNew(cand *candidate) *trackedFile {
	t := cand.emptyEntry
	if t == nil {
		t = m.add()
	}
	t.Listed = cmp.Or(t.Listed, cand.rotatedFrom)
	m.place(t, cand)
	t.Rotated = t.Rotated || cand.rotatedFrom != ""
	for _, old := range m.byPath[cand.path] {
		if m.unclaimed[old] && old.Lines > 0 && len(cand.head) > 0 {
			t.Follows = old.key
		}
	}
	return t
}
