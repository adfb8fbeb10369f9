package operator

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/tine/tine/batch"
)

// MapChunk is a step that makes one call for a run of records, which returns a
// result for each. A run that fails for a bad record is halved until that is found.
//
//go:noinline
func MapChunk[T, U any](call func(context.Context, []T) ([]U, error)) Spec {
	out := TypeOf[U]()
	return newMapChunk(TypeOf[T](), func(ctx context.Context, in Records) (Records, error) {
		results, err := call(ctx, unsafe.Slice((*T)(in.data), in.n))
		return Records{out, Record(unsafe.SliceData(results)), len(results)}, err
	})
}

type mapChunk struct {
	step *Step
	call func(context.Context, Records) (Records, error)
}

func newMapChunk(in *Type, call func(context.Context, Records) (Records, error)) Spec {
	return Spec{Routers: []Router{anywhere(in)}, Open: func(s *Step) Operator { return &mapChunk{s, call} }}
}

func (m *mapChunk) Push(_ int, p Parcel) error { return m.apply(p.(chunk)) }

func (m *mapChunk) apply(c chunk) error {
	s := m.step
	var results Records
	err := s.persist(func() (err error) {
		// The function may keep or reorder its slice, which other steps have yet to read.
		results, err = m.call(s.ctx, c.clone().Records)
		if err == nil && results.n != c.n {
			return batch.Errorf(batch.ErrInvalid, "it returned %d results for %d records", results.n, c.n)
		}
		return err
	})
	switch {
	case s.Err() != nil:
	case err == nil:
		s.send(Main, chunk{Records: results, origin: c.origin, offsets: c.offsets})
	case c.n == 1:
		return s.setAside(c.place(0), c.failed(0, false), err)
	case BlamesRecord(err):
		if err := m.apply(c.part(0, c.n/2)); err != nil {
			return err
		}
		return m.apply(c.part(c.n/2, c.n))
	case c.origin.Source != "":
		return s.failed(fmt.Sprintf("%s or the %d after it", c.place(0), c.n-1), err)
	default:
		return s.failed("", err)
	}
	return s.Err()
}

func (*mapChunk) Finish() error { return nil }
