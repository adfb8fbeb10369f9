package file

import (
	"strings"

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
	return now.moved()
}

// recall relies on a file having the same key in both histories, if it is in both.
func (c *catalog) recall(reached *catalog) {
	known := map[string]*tracked{}
	for _, t := range c.files {
		known[t.key] = t
	}
	for _, was := range reached.files {
		t := known[was.key]
		switch {
		case t == nil && (was.Lines > 0 || was.Unread):
			t = &tracked{key: was.key, position: position{Path: was.Path, Listed: was.Listed, ID: was.ID, WorkDir: was.WorkDir, Modified: was.Modified, Opening: was.Opening, Rotated: was.Rotated}}
			c.files, c.nextKey = append(c.files, t), max(c.nextKey, reached.nextKey)
		case t == nil || was.Lines <= t.Lines || !strings.HasPrefix(was.Opening, t.Opening):
			continue
		}
		t.Unread, c.touched[t] = true, true
	}
}
