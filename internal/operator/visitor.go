package operator

import (
	"sync/atomic"

	"github.com/tine/tine/internal/panics"
)

// cursor steps through the records of a chunk. When a call panics, it still
// knows which record that was.
type cursor = genericCursor[struct{}]

// genericCursor has a type parameter only so that next is inlined. The loops are compiled in the user's
// package, which does not import this one, and there the compiler has the bodies of generic functions alone.
type genericCursor[_ any] struct {
	i      int
	n      int
	halted *atomic.Bool
}

// next moves to the next record, and reports whether there is one to work on.
func (c *genericCursor[_]) next() bool {
	c.i++
	return c.i < c.n && !c.halted.Load()
}

// loop works on the records that a cursor has left, up to the first error.
type loop func(c chunk, at *cursor) error

// visitor runs a step's loop over each chunk. It pays for catching panics once
// for the chunk, and again only after a failure.
type visitor struct {
	step *Step
	loop loop
	// undo, if not nil, takes back what the call for a record has done, and
	// reports whether it could.
	undo func(c chunk, record int) bool
	// retract, if not nil, takes back the call that has just failed so that it can be made again, and reports whether it could.
	retract func() bool
	// keyed says that the records are pairs, whose dead letters show the key apart.
	keyed bool
	at    cursor
}

func (v *visitor) visit(c chunk) error {
	v.at = cursor{i: -1, n: c.n, halted: &v.step.halted}
	for failed, failures := -1, 0; ; {
		err := panics.Catch(func() error { return v.loop(c, &v.at) })
		if err == nil {
			return v.step.Err()
		}
		i := v.at.i
		if i != failed {
			failed, failures = i, 0
		}
		failures++
		if v.retract != nil && v.retract() && v.step.retry(err, failures) {
			v.at.i--
			continue
		}
		if v.undo != nil && !v.undo(c, i) {
			return v.step.unattributed(v.step.failed(c.place(i).String(), err))
		}
		if err := v.step.setAside(c.place(i), c.failed(i, v.keyed), err); err != nil {
			return err
		}
	}
}
