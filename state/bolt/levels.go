package bolt

import (
	"bytes"
	"math"
	"slices"

	"github.com/tine/tine/state"
)

// table is the rows of a table, in up to two levels.
//
// A fold of scattered keys rewrites a page for each, and so nearly all of a large table. Such rows therefore go to the
// recent level, which stays far smaller, and move down to the bulk level many neighbours at a time. Rows that are close
// together already go straight there. A key's value is that of the recent level, if it has one. A deletion is made in both
// levels at once, so no read ever has to pass over deleted rows.
//
// A log stays in the recent level. Its rows come a few at a time and never change, so to move them would only write them twice.
type table struct {
	recent, bulk *level // A table that has only had small writes has no bulk level.
	levelSizes
	createBulk func() (*level, error)
}

// levelSizes is what the head keeps of a table. Only Bulk must be exact, in whether it is set.
type levelSizes struct {
	// Recent and Bulk are the bytes of rows in each level. Bulk is nil if there is no such level.
	Recent int64  `json:"recent"`
	Bulk   *int64 `json:"bulk,omitempty"`
	// Next is the key at which rows are to move down next. It goes round the table, so those have waited longest.
	Next []byte `json:"next,omitempty"`
}

const (
	// A write goes straight to the bulk level if it has at least leastDense bytes, and rewrites at most denseRatio times
	// as many of each level.
	leastDense, denseRatio = 64 << 10, 6
	// leastMove keeps small writes from moving a few rows each.
	leastMove = 16 << 10
)

// usualFold is about what a fold writes when the default cache is full.
const usualFold = 128 << 20

// recentLimit is the size of the recent level that costs least. Each fold rewrites all of that level, and each round
// of moves, which takes twice its size down, rewrites all of the bulk level.
func (t *table) recentLimit() int64 {
	bulk := int64(usualFold)
	if t.Bulk != nil {
		bulk = max(bulk, *t.Bulk)
	}
	return int64(math.Sqrt(float64(bulk) * usualFold / 2))
}

func (t *table) levels() []*level {
	if t.bulk == nil {
		return []*level{t.recent}
	}
	return []*level{t.recent, t.bulk}
}

// apply merges sorted changes into the table.
func (t *table) apply(changes state.Rows) error {
	var last []byte
	var deletions state.Rows
	for key, value := range changes.All() {
		last = key
		if value == nil && t.bulk != nil {
			deletions.Delete(key)
		}
	}
	if last == nil {
		return nil
	}
	first, _, _ := changes.First()
	switch dense, err := t.isDense(changes); {
	case err != nil:
		return err
	case dense:
		if _, err := t.moveDown(first, last, math.MaxInt); err != nil {
			return err
		}
		return t.applyToBulk(changes)
	}
	grown, err := t.recent.apply(changes)
	if err != nil {
		return err
	}
	t.Recent = max(0, t.Recent+grown)
	if err := t.applyToBulk(deletions); err != nil || t.Recent <= t.recentLimit() || t.recent.isLog() {
		return err
	}
	from := t.Next
	if from == nil {
		from = []byte{0}
	}
	t.Next, err = t.moveDown(from, lastBlock, max(leastMove, len(changes)))
	return err
}

// isDense reports whether a write has few stored rows between its own. It gives up at the first stretch that has many.
func (t *table) isDense(changes state.Rows) (dense bool, err error) {
	first, _, _ := changes.First()
	dense = len(changes) >= leastDense && !t.recent.isLog()
	for _, l := range slices.Backward(t.levels()) {
		if !dense || err != nil {
			break
		}
		rest, stored := changes, 0
		err = l.walk(first, func(b block) bool {
			stored += len(b.rows)
			rest = rowsFrom(rest, append(slices.Clip(b.upTo), 0))
			dense = stored <= denseRatio*min(len(changes), len(changes)-len(rest)+leastDense)
			return dense && len(rest) > 0
		})
	}
	return dense, err
}

// moveDown moves about so many bytes of the recent rows from one key to another. It returns the first key that it has
// left, or nil.
func (t *table) moveDown(first, last []byte, most int) (next []byte, _ error) {
	var rows, deletions state.Rows
	err := t.recent.walk(first, func(b block) bool {
		for key, value := range rowsFrom(b.rows, first).All() {
			if bytes.Compare(key, last) > 0 || len(rows) >= most {
				next = bytes.Clone(key)
				return false
			}
			rows.Put(key, value)
			deletions.Delete(key)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	grown, err := t.recent.apply(deletions)
	if err != nil {
		return nil, err
	}
	t.Recent = max(0, t.Recent+grown)
	return next, t.applyToBulk(rows)
}

func (t *table) applyToBulk(changes state.Rows) (err error) {
	if len(changes) == 0 {
		return nil
	}
	if t.bulk == nil {
		if t.bulk, err = t.createBulk(); err != nil {
			return err
		}
		t.Bulk = new(int64)
	}
	grown, err := t.bulk.apply(changes)
	t.Bulk = new(*t.Bulk + grown) // The old number may be shared with a head that others read.
	return err
}
