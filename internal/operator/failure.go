package operator

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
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
func (s *Step) setAside(at place, input func() (key, record string), err error) error {
	switch {
	case s.Err() != nil:
		return s.Err()
	case !s.hasDeadLetters() || !BlamesRecord(err):
		return s.failed(at.String(), err)
	}
	key, record := input()
	letter := NewDeadLetter(s.Name, record, err)
	letter.Place = at.String()
	letter.Key = key
	s.send(DeadLetters, chunk{Records: Records{letterType, Record(&letter), 1}, origin: *at.origin, offsets: []int64{at.offset}})
	return s.Err()
}

// An error may quote a whole record, which the letter has anyway.
const maxErrorText = 4 << 10

// NewDeadLetter returns the letter for a record that a step failed on.
func NewDeadLetter(step, record string, err error) batch.DeadLetter {
	text := err.Error()
	if len(text) > maxErrorText {
		text = strings.ToValidUTF8(text[:maxErrorText], "") + "..."
	}
	return batch.DeadLetter{Step: step, Record: record, Error: text}
}

var letterType = TypeOf[batch.DeadLetter]()

// shower returns the function that renders record i for a dead letter. keyed says that it is a pair.
func (r Records) shower(i int, keyed bool) func() (key, record string) {
	return func() (string, string) {
		value := reflect.NewAt(r.typ.reflected, r.At(i)).Elem()
		if !keyed {
			return "", show(value)
		}
		return show(value.Field(0)), show(value.Field(1))
	}
}

// show renders a value as [batch.DeadLetter] describes.
func show(value reflect.Value) string {
	record := value.Interface()
	switch r := record.(type) {
	case string:
		return r
	case []byte:
		return string(r)
	case struct{}:
		return ""
	case interface{ stamped() }:
		return show(value.Field(1))
	}
	if _, err := codec.NewValue(value.Type()); err == nil {
		if text, err := codec.ToJSON(record); err == nil {
			return string(text)
		}
	}
	return fmt.Sprintf("%+v", record)
}
