package file

import (
	"fmt"

	"github.com/tine/tine/batch"
)

// Recall is for a store that has gone back in time, as after a restore. It takes the store's positions and those
// that had been reached before, and returns the positions to replace so that the lines in between count as unread.
// A file that no longer has those lines is then lost input.
func Recall(positions, reached map[string][]byte) (changed map[string][]byte, err error) {
	now, err := openCatalog(nil, batch.Resume{Positions: positions, Reached: reached})
	if err != nil {
		return nil, err
	}
	changed, _, err = now.changedPositions()
	return changed, err
}

// matchKeys are the ways to match a file between two sets of positions, the most reliable first. No single one is
// enough: a file's identity changes when it is compressed, and its key changes after a reset.
var matchKeys = []func(*trackedFile) string{
	func(t *trackedFile) string { return fmt.Sprint(t.key, t.ID) },
	func(t *trackedFile) string { return fmt.Sprint(t.ID) },
	func(t *trackedFile) string { return t.key },
	func(t *trackedFile) string { return t.Listed },
}

func (t *trackedFile) opensLike(other *trackedFile) bool {
	n := min(len(t.Opening), len(other.Opening))
	return t.Opening[:n] == other.Opening[:n] && (n > 0 || t.ID == other.ID)
}

func (c *catalog) recall(reached *catalog) {
	matches := map[*trackedFile]*trackedFile{}
	taken := map[*trackedFile]bool{}
	for _, matchKey := range matchKeys {
		alike := map[string][]*trackedFile{}
		for _, t := range c.files {
			alike[matchKey(t)] = append(alike[matchKey(t)], t)
		}
		for _, was := range reached.files {
			for _, t := range alike[matchKey(was)] {
				if matches[was] == nil && !taken[t] && t.opensLike(was) {
					matches[was] = t
					taken[t] = true
				}
			}
		}
	}
	for _, was := range reached.files {
		t := matches[was]
		if t == nil && (was.Lines > 0 || was.Unread) {
			t = c.add()
			t.position = was.unreadFrom(fingerprint{})
			t.Gone = 0
			t.Copy = false
			t.Skipped = false
			t.Follows = ""
		}
		if t != nil && (was.Lines > t.Lines || was.Unread && was.Lines == t.Lines) {
			t.Unread = true
			t.Seen = max(t.Seen, was.Offset)
			c.dirty[t] = true
			t.Recalled = max(t.Recalled, was.Recalled, was.Offset)
		}
	}
}

// lostRecalledLines reports whether a file still exists, but is too short for the lines that must be read again.
func (t *trackedFile) lostRecalledLines() bool {
	return t.Offset < t.Recalled && !t.Copy && !t.gzipped && t.info != nil && t.info.Size()-t.Hole < t.Recalled
}
