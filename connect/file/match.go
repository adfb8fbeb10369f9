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

// A stranger is compared with the counted files that the patterns no longer list, or that no longer hold what was read.
//
//   - If it begins with all that was read of one, it is that file.
//   - If it shares counted lines with one in any other way, below a header, it was edited.
//   - Otherwise it is new.
//
// It waits while it may be half written: a copy whose original is still there, or the first part of a counted file.
type stranger struct {
	*content
	blank *tracked // Its position from when it was empty, if any.
	// rotatedFrom is set for a file that no pattern lists, and that is named as if the log of this path had been rotated.
	rotatedFrom string
	// was is the known file that it holds.
	was *tracked
	holding
}

// mostCompared is how many of the newest files are searched for an edit, beside those of the stranger's path.
const mostCompared = 1000

// matcher is the part of a survey that judges strangers.
type matcher struct {
	*survey
	// orphans are the files that a stranger may be, and byHead the same by the length and the hash of their heads.
	orphans map[*tracked]bool
	byHead  map[int64]map[uint64][]*tracked
	byPath  map[string][]*tracked
	earlier map[identity]wait
	// present has the listed files by their openings, and sampled the samples of those that strangers are compared with.
	present map[string][]*tracked
	sampled *sampled
	renamed map[string]*tracked // The last listed file to leave each path.
	recent  []*tracked          // The orphans among the newest files.
}

func (s *survey) match() error {
	m := &matcher{survey: s, earlier: s.waits}
	s.waits = map[identity]wait{}
	if len(s.strangers)+len(s.grown) == 0 {
		return nil
	}
	// A file that was renamed while it seemed empty goes first, since a listed one may be its new version.
	for _, listed := range []bool{false, true} {
		strangers := slices.DeleteFunc(slices.Clone(s.strangers), func(p *stranger) bool { return s.listed[p.path] != listed })
		if len(strangers) == 0 && !listed {
			continue
		}
		if err := m.matchAll(strangers); err != nil {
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

func (m *matcher) matchAll(strangers []*stranger) error {
	m.findOrphans()
	// One with a known path has the first claim, and an original goes before its copies.
	slices.SortStableFunc(strangers, func(a, b *stranger) int {
		known := len(m.byPath[b.path]) - len(m.byPath[a.path])
		return cmp.Or(known, cmp.Compare(b.plainSize(), a.plainSize()), a.info.ModTime().Compare(b.info.ModTime()))
	})
	for _, step := range []func(*stranger) error{m.identify, m.judge} {
		for _, p := range strangers {
			if _, waits := m.waits[p.id]; waits || m.taken(p) {
				continue
			}
			if err := m.try(step, p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *content) plainSize() int64 {
	if c.packed {
		return -1
	}
	return c.info.Size()
}

// taken reports whether a stranger has been dealt with under another of its names.
func (m *matcher) taken(p *stranger) bool {
	return slices.ContainsFunc(m.byID[p.id], func(t *tracked) bool { return !m.lacks(t) && os.SameFile(t.info, p.info) })
}

func (m *matcher) findOrphans() {
	m.orphans = map[*tracked]bool{}
	m.byHead = map[int64]map[uint64][]*tracked{}
	m.byPath = map[string][]*tracked{}
	m.present = map[string][]*tracked{}
	m.renamed = map[string]*tracked{}
	m.sampled = &sampled{}
	for _, t := range m.files {
		if t.Opening == "" || !m.lacks(t) && m.listed[t.Path] {
			m.present[t.Opening] = append(m.present[t.Opening], t)
			m.renamed[t.Former] = t
			continue
		}
		if m.lacks(t) && m.elsewhere(t) {
			// It may be the original of a project that was copied with its state.
			if path := m.rebased(t, t.Listed); path != t.Listed {
				m.byPath[path] = append(m.byPath[path], t)
			}
			continue
		}
		m.orphans[t] = true
		m.byPath[t.Listed] = append(m.byPath[t.Listed], t)
		size, hash := min(t.Offset, window), t.Head
		if t.countedHole() {
			size = 0
			hash = xxh3.Hash(nil)
		} else if size == 0 {
			size = int64(len(t.Opening))
			hash = xxh3.HashString(t.Opening)
		}
		if m.byHead[size] == nil {
			m.byHead[size] = map[uint64][]*tracked{}
		}
		m.byHead[size][hash] = append(m.byHead[size][hash], t)
	}
}

// identify looks for the file that a stranger is. Of several, it takes the one of which most was read.
func (m *matcher) identify(p *stranger) error {
	candidates := slices.Clone(m.byPath[p.path])
	for size, byHash := range m.byHead {
		if size <= int64(len(p.head)) {
			candidates = append(candidates, byHash[xxh3.Hash(p.head[:size])]...)
		}
	}
	slices.SortStableFunc(candidates, func(a, b *tracked) int { return cmp.Or(cmp.Compare(b.Offset, a.Offset), len(b.Opening)-len(a.Opening)) })
	for _, t := range candidates {
		// A first line may be a header, and then only what was seen after it tells files apart.
		other := t.Lines < 2 && !t.countedHole() && t.Listed != p.path && !strings.HasPrefix(openingOf(p.head), t.Opening)
		if other || !m.orphans[t] && !m.elsewhere(t) {
			continue
		}
		h, err := p.holds(m.ctx, &t.position)
		if err != nil {
			return err
		}
		// Any line of a file may be edited until one is counted.
		uncounted := t.Offset == 0 && t.Listed == p.path && len(p.head) > 0
		switch {
		case !m.lacks(t):
			h.all = (h.all || uncounted) && m.isNewVersion(p, t)
		case uncounted && t.Failed && (p.packed || 2*p.info.Size() >= t.Seen):
			h.all = true
		}
		if h.all {
			p.was = t
			p.holding = h
			delete(m.orphans, t)
			return nil
		}
	}
	return nil
}

// isNewVersion is for a file that has been found under a name that no pattern lists. It tells an editor's
// new version, beside its backup, from the next log after a rotation, which shares at most a header.
func (m *matcher) isNewVersion(p *stranger, t *tracked) bool {
	whole, _, err := t.content().scan(m.ctx, math.MaxInt64, math.MaxInt64, 0, nil)
	if err != nil {
		return false
	}
	old := &tracked{position: position{fingerprint: whole}}
	if samples, _ := whole.samples(); len(samples) > 1 && !slices.ContainsFunc(samples, func(s sample) bool { return s.hash != samples[0].hash }) {
		return false // Each of its logs may have that one line.
	}
	if h, err := p.holds(m.ctx, &old.position); h.all || err != nil {
		return err == nil
	}
	o, err := p.overlapWith(m.ctx, new(sampled).add(old), 0)
	return err == nil && o.lastShared(old, beside) > 0
}

// relation says how a file at a path stands to an orphan.
func (m *matcher) relation(path string, t *tracked) relation {
	switch {
	case t.Listed != path && m.renamed[path] != t:
		return apart
	case m.lacks(t):
		return inPlace
	}
	return beside
}

// judge takes a stranger on, leaves it for later, or fails.
func (m *matcher) judge(p *stranger) error {
	w := m.waitOf(p)
	if p.was == nil && p.rotatedFrom != "" && m.hasOriginal(p) { // It is a backup, and nobody has asked for it.
		return nil
	}
	if (p.was == nil || p.was.Lines < 2) && m.mayBeCopying(p, w) {
		m.waits[p.id] = w
		return nil
	}
	var counted int64
	if p.was != nil && p.was.Lines > 1 {
		counted = p.was.Lines
	}
	suspects := m.suspects(p)
	if len(suspects) == 0 || len(p.head) == 0 || counted > 0 && p.plainSize()-p.hole == p.was.Offset {
		return m.adopt(p)
	}
	o, err := p.overlapWith(m.ctx, m.sampled, counted)
	if err != nil {
		return err
	}
	for _, t := range suspects {
		r := m.relation(p.path, t)
		if len(o.hits) == 0 && r == apart && !t.mayBegin(p.head) {
			continue
		}
		shared, err := p.sharesWindow(m.ctx, t, r)
		if err != nil {
			return err
		}
		shared = max(shared, o.lastShared(t, r))
		cut := counted == 0 && t.mayBegin(p.head) && o.cutFrom(t)
		switch {
		case cut && r == apart && m.lacks(t) && (t.Copy || m.copiedFrom(t, p, shared > 0)):
			return m.adoptShortCopy(t, p, w)
		case cut && m.mayBeRewriting(w, shared > 0):
			m.waits[p.id] = w
			return nil
		case shared > 0:
			return m.edited(t, m.adoptNew(p), shared, o)
		}
	}
	return m.adopt(p)
}

func newest(files []*tracked) []*tracked { return files[max(0, len(files)-mostCompared):] }

// suspects returns the orphans that a stranger may be an edit of, the likeliest first, and sees that they are sampled.
// So are the other new files, which shows the lines that recur.
func (m *matcher) suspects(p *stranger) (suspects []*tracked) {
	renamed := m.renamed[p.path]
	if len(m.orphans) == 0 && renamed == nil {
		return nil
	}
	if m.sampled.files == nil {
		m.recent = slices.Clone(newest(m.files))
		m.sampled.add(m.recent...)
		m.recent = slices.DeleteFunc(m.recent, func(t *tracked) bool { return !m.orphans[t] })
	}
	for _, t := range slices.Backward(slices.Concat(m.recent, newest(m.byPath[p.path]))) {
		if m.orphans[t] && t.Lines > 0 {
			suspects = append(suspects, t)
		}
	}
	// An editor may have kept the old version under a name that is listed too.
	if renamed != nil && renamed.Lines > shortHeader {
		suspects = append(suspects, renamed)
	}
	m.sampled.add(suspects...)
	return suspects
}

// copiedFrom reports whether the first part of a file was copied before its last lines were written, as
// by copytruncate. If that part may be a header, it must have been just before, and the file must have a successor.
func (m *matcher) copiedFrom(t *tracked, p *stranger, pastHeader bool) bool {
	later := p.info.ModTime().Sub(time.Unix(0, t.Modified))
	return pastHeader && later < returnWithin || m.listed[t.Listed] && later.Abs() < settleAfter
}

// adoptShortCopy is for a copy that lacks the last lines, which were written and read while it was made.
func (m *matcher) adoptShortCopy(t *tracked, p *stranger, w wait) error {
	if info, err := os.Stat(p.path); err != nil || !unchanged(p.info, info) {
		m.waits[p.id] = w
		return nil
	}
	p.was = t
	p.holding = holding{fingerprint: t.fingerprint, short: true}
	delete(m.orphans, t)
	return m.adopt(p)
}

func (m *matcher) adopt(p *stranger) error {
	t := p.was
	switch {
	case t != nil && p.blank != nil:
		m.files = slices.DeleteFunc(m.files, func(other *tracked) bool { return other == p.blank })
		m.forget(p.blank)
	case t == nil:
		follows := m.adoptNew(p).Follows
		if slices.ContainsFunc(m.byPath[p.path], func(old *tracked) bool { return old.key == follows && m.lacks(old) }) {
			m.Logger.Warn("a file has been replaced by other content; its lines count from the start", "file", m.name(p.path))
		}
		return nil
	}
	samePath, opening := t.Listed == p.path, p.Opening
	t.fingerprint = p.fingerprint
	t.Copy = false
	m.place(t, p)
	if !p.all {
		t.Opening = opening
		t.Copy = true
		t.settled = true
	}
	// Under the same path, lines that were not read may have been deleted on purpose.
	if p.short && t.Unread && !samePath {
		return m.lose(t)
	}
	return nil
}

func (m *matcher) place(t *tracked, p *stranger) {
	m.attach(t, p.content)
	m.present[t.Opening] = append(m.present[t.Opening], t)
}

func (m *matcher) adoptNew(p *stranger) *tracked {
	t := p.blank
	if t == nil {
		t = m.add()
	}
	t.Listed = cmp.Or(t.Listed, p.rotatedFrom)
	m.place(t, p)
	t.Rotated = t.Rotated || p.rotatedFrom != ""
	for _, old := range m.byPath[p.path] {
		if m.orphans[old] && old.Lines > 0 && len(p.head) > 0 {
			t.Follows = old.key
		}
	}
	return t
}
