package operator

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/panics"
)

// BlamesRecord reports whether a call failed because of its input. Any other
// failure may be an outage, which must not cost a record.
func BlamesRecord(err error) bool {
	return !errors.Is(err, batch.ErrTransient) &&
		(errors.Is(err, panics.ErrPanic) || errors.Is(err, batch.ErrBadRecord) || errors.Is(err, batch.ErrTooLarge))
}

// place is where a record came from.
type place struct {
	origin *batch.Origin
	offset int64
}

func (p place) compare(other place) int {
	return cmp.Or(compareOrigins(*p.origin, *other.origin), cmp.Compare(p.offset, other.offset))
}

func (p place) String() string {
	if p.origin.Source == redriveSource && p.origin.Partition == "" {
		return ""
	}
	return batch.Chunk[struct{}]{Origin: *p.origin, Offsets: []int64{p.offset}}.Place(0)
}

// failed names the step in its error, and the record's place if it has one.
func (s *Step) failed(place string, err error) error {
	if err == nil {
		return nil
	}
	if place != "" {
		place = " on the record from " + place
	}
	return fmt.Errorf("step %s (%s) failed%s: %w", s.Name, s.Site, place, err)
}

func (s *Step) hasDeadLetters() bool { return len(s.Outputs[DeadLetters]) > 0 }

// setAside sends the input of a failed call to the dead letters. If it may not,
// it returns the error that fails the attempt.
func (s *Step) setAside(at place, input failedInput, err error) error {
	switch {
	case s.Err() != nil:
		return s.Err()
	case !s.hasDeadLetters() || !BlamesRecord(err):
		return s.failed(at.String(), err)
	}
	letter := input.letter(s.Name, err, s.KeepsLetters)
	letter.Place = at.String()
	s.send(DeadLetters, chunk{Records: Records{keptLetterType, Record(&letter), 1}, origin: *at.origin, offsets: []int64{at.offset}})
	return s.Err()
}
