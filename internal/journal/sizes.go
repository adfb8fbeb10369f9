package journal

import (
	"slices"

	"github.com/tine/tine/state"
)

// Sizes says how much a batch writes to each table. A table may be listed more than once.
type Sizes []Size

// largeValue is the size from which decoding and encoding a value is most of a batch's work.
const largeValue = 16 << 10

// Size is what a batch writes to one table. LargeBytes is the part of Bytes that is in large values.
type Size struct {
	Table                   state.TableID
	Rows, Bytes, LargeBytes int
}

// Add counts a change.
func (s *Sizes) Add(c state.Change) {
	i := slices.IndexFunc(*s, func(size Size) bool { return size.Table == c.Table })
	if i < 0 {
		i = len(*s)
		*s = append(*s, Size{Table: c.Table})
	}
	size := &(*s)[i]
	size.Bytes += len(c.Rows)
	if c.Table.Kind == state.Output {
		return
	}
	for _, value := range c.Rows.All() {
		size.Rows++
		if len(value) >= largeValue {
			size.LargeBytes += len(value)
		}
	}
}

// Bytes sums the sizes.
func (s Sizes) Bytes() (n int) {
	for _, size := range s {
		n += size.Bytes
	}
	return n
}
