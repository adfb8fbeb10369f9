package file

import (
	"fmt"

	"github.com/tine/tine/batch"
)

// Recall is for a store that has gone back in time. Given its positions, and those
// that had been reached before, it returns the positions to replace so that the lines
// in between count as unread. A file that no longer has them is then lost input.
func Recall(positions, reached map[string][]byte) (changed map[string][]byte, err error) {
	now, err := openCatalog(nil, batch.Resume{Positions: positions, Reached: reached})
	if err != nil {
		return nil, err
	}
	changed, _, err = now.moved()
	return changed, err
}

// likenesses are the ways to tell a file of one history in the other, the surest
// first. Its identity changes when it is compressed, and its key after a reset.
var likenesses = []func(*tracked) string{
	func(t *tracked) string { return fmt.Sprint(t.key, t.ID) },
	func(t *tracked) string { return fmt.Sprint(t.ID) },
	func(t *tracked) string { return t.key },
	func(t *tracked) string { return t.Listed },
}

func (t *tracked) opensLike(other *tracked) bool {
	n := min(len(t.Opening), len(other.Opening))
	return t.Opening[:n] == other.Opening[:n] && (n > 0 || t.ID == other.ID)
}

func (c *catalog) recall(reached *catalog) {
	twins := map[*tracked]*tracked{}
	taken := map[*tracked]bool{}
	for _, likeness := range likenesses {
		alike := map[string][]*tracked{}
		for _, t := range c.files {
			alike[likeness(t)] = append(alike[likeness(t)], t)
		}
		for _, was := range reached.files {
			for _, t := range alike[likeness(was)] {
				if twins[was] == nil && !taken[t] && t.opensLike(was) {
					twins[was] = t
					taken[t] = true
				}
			}
		}
	}
	for _, was := range reached.files {
		t := twins[was]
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
			c.touched[t] = true
			t.Recalled = max(t.Recalled, was.Recalled, was.Offset)
		}
	}
}

// cutShort reports whether a file that is there has lost lines that must be read again.
func (t *tracked) cutShort() bool {
	return t.Offset < t.Recalled && !t.Copy && !t.packed && t.info != nil && t.info.Size()-t.Hole < t.Recalled
}
