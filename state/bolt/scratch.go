package bolt

import "github.com/tine/tine/state"

// scratch is memory that each write of rows leaves to the next. bbolt's lock on writes guards it.
type scratch struct {
	changes, run state.Rows
	values       []byte
}

// mostScratch is the largest buffer that is kept. It holds any piece of a fold, unless a row is large.
const mostScratch = 8 << 20

// begin is for a write of so many bytes of rows. It takes back the memory of the last, which bbolt no longer needs.
func (s *scratch) begin(size int) {
	size += size / 4 // Each key gains a prefix.
	if cap(s.changes) < size {
		s.changes = make(state.Rows, 0, size)
	}
	s.values = s.values[:0]
}

func (s *scratch) end() {
	if max(cap(s.changes), cap(s.run), cap(s.values)) > mostScratch {
		*s = scratch{}
	}
}

// value returns room for one that is given to bbolt, which keeps it until the write ends.
func (s *scratch) value(size int) []byte {
	if len(s.values)+size > cap(s.values) { // The earlier values stay where they are.
		s.values = make([]byte, 0, max(size, min(2*cap(s.values), mostScratch)))
	}
	start := len(s.values)
	s.values = s.values[:start+size]
	return s.values[start : start : start+size]
}
