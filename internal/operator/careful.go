package operator

import (
	"errors"

	"github.com/tine/tine/batch"
)

// A combiner cannot tell which record has made a sum overflow, or a value too large, since it merges many at
// once. With dead letters on it fails with ErrUnattributed, and the batch is retried in tasks that are
// [Task.Careful]. There, records pass the combining half as they are, and are reduced one by one.

// ErrUnattributed is a failure that some record is to blame for.
var ErrUnattributed = errors.New("a record is to blame")

// unattributed marks a combiner's error if a careful retry would set a record aside.
func (s *Step) unattributed(err error) error {
	if s.hasDeadLetters() && BlamesRecord(err) && s.Err() == nil {
		return batch.Mark(ErrUnattributed, err)
	}
	return err
}

// either routes bundles by one router, and the records of careful tasks by another.
func either(bundles, records Router) Router {
	return Router{
		Records: records.Records,
		Open: func(e Edge) func(Parcel) error {
			sendBundles := bundles.Open(e)
			sendRecords := records.Open(e)
			return func(p Parcel) error {
				if _, ok := p.(bundleSet); ok {
					return sendBundles(p)
				}
				return sendRecords(p)
			}
		},
		Wire: func() (w Wire, err error) {
			var both eitherWire
			both.bundles, err = bundles.Wire()
			both.records, both.unstorable = records.Wire()
			return both, err
		},
	}
}

// eitherWire begins with a byte that says which it is.
type eitherWire struct {
	bundles, records Wire
	unstorable       error
}

func (w eitherWire) Append(dst []byte, p Parcel) ([]byte, error) {
	if _, ok := p.(bundleSet); ok {
		return w.bundles.Append(append(dst, 0), p)
	}
	if w.unstorable != nil {
		return nil, batch.Errorf(batch.ErrInvalid, "a combiner has failed, and to find the record that is to blame, "+
			"its records must cross between workers: give it a type that a table could hold: %w", w.unstorable)
	}
	return w.records.Append(append(dst, 1), p)
}

func (w eitherWire) Decode(src []byte) (Parcel, error) {
	switch {
	case len(src) > 0 && src[0] == 0:
		return w.bundles.Decode(src[1:])
	case len(src) > 0 && w.unstorable == nil:
		return w.records.Decode(src[1:])
	}
	return nil, errors.New("it has neither bundles nor records")
}
