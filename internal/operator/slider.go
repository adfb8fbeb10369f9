package operator

import (
	"bytes"
	"iter"
	"time"

	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/ops"
)

// slider merges the slices of sliding windows. A window shares all but a few with the one before, so it remembers
// the merges of runs: 8 slices, 64, 512 and so on, each from a multiple of its length. A window then costs about the
// logarithm of its slices. What is remembered is never stored, and a result is the same without it.
type slider struct {
	values  *workingSet
	width   int64 // Of a slice, in microseconds.
	longest int64 // The most slices in a run.

	key   []byte // That of the current window's table row, with any span in place of the window.
	parts [][]byte
	runs  map[string][]byte // By the key with the run's span. A run with no rows has nil.
	bytes int
}

// mergeStored merges encoded values, of which there are at least two.
type mergeStored func([][]byte) ([]byte, error)

const (
	runFactor = 8
	// mostRunBytes bounds what a task remembers, of which each run takes runOverhead beside its key and value.
	mostRunBytes, runOverhead = 16 << 20, 80
)

// span is the slices from one number on and before another, counted from the Unix epoch.
type span struct{ from, to int64 }

func newSlider(values *workingSet, windows ops.Windows) *slider {
	window, _ := windows.Around(time.Unix(0, 0))
	slice := windows.Slice(window.Start)
	s := &slider{values: values, width: slice.End.UnixMicro() - slice.Start.UnixMicro(), longest: 1, runs: map[string][]byte{}}
	// A run is worth remembering if it serves many windows.
	for slices := (window.End.UnixMicro() - window.Start.UnixMicro()) / s.width; 3*runFactor*s.longest <= slices; {
		s.longest *= runFactor
	}
	return s
}

// turnTo makes a key the current one, and returns the slices of its window.
func (s *slider) turnTo(key []byte) span {
	s.key = append(s.key[:0], key...)
	window := codec.WindowOf(key)
	return span{codec.ReadTime(window) / s.width, codec.ReadTime(window[8:]) / s.width}
}

// keyOf returns the current key with a span for its window. It holds until the next call.
func (s *slider) keyOf(of span) []byte {
	codec.SetWindow(s.key, of.from*s.width, of.to*s.width)
	return s.key
}

// split yields the fewest slices and shorter runs that make up a span.
func (s *slider) split(whole span) iter.Seq[span] {
	return func(yield func(span) bool) {
		for at := whole.from; at < whole.to; {
			n := s.longest
			for n > 1 && (at%n != 0 || at+n > whole.to || n == whole.to-whole.from) {
				n /= runFactor
			}
			if !yield(span{at, at + n}) {
				return
			}
			at += n
		}
	}
}

// value returns that of a window, or nil if its slices are empty. It holds until the working set is flushed.
func (s *slider) value(key []byte, merge mergeStored) ([]byte, error) {
	if s.bytes > mostRunBytes {
		s.forgetAll()
	}
	window := s.turnTo(key)
	s.parts = s.parts[:0]
	defer func() { clear(s.parts[:cap(s.parts)]) }()
	s.want(window)
	return s.merged(window, merge)
}

// want has all the slices that are needed read together.
func (s *slider) want(whole span) {
	for part := range s.split(whole) {
		if part.to-part.from == 1 {
			s.values.Want(s.keyOf(part))
		} else if _, known := s.runs[string(s.keyOf(part))]; !known {
			s.want(part)
		}
	}
}

func (s *slider) merged(whole span, merge mergeStored) ([]byte, error) {
	first := len(s.parts)
	for part := range s.split(whole) {
		value, err := s.part(part, merge)
		if err != nil {
			return nil, err
		}
		if value != nil {
			s.parts = append(s.parts, value)
		}
	}
	parts := s.parts[first:]
	s.parts = s.parts[:first]
	switch len(parts) {
	case 0:
		return nil, nil
	case 1:
		return parts[0], nil
	}
	return merge(parts)
}

func (s *slider) part(part span, merge mergeStored) ([]byte, error) {
	if part.to-part.from == 1 {
		return s.values.Get(s.keyOf(part)), s.values.Err()
	}
	if value, known := s.runs[string(s.keyOf(part))]; known {
		return value, nil
	}
	value, err := s.merged(part, merge)
	if err == nil && s.bytes <= mostRunBytes {
		s.runs[string(s.keyOf(part))] = bytes.Clone(value)
		s.bytes += runOverhead + len(s.key) + len(value)
	}
	return value, err
}

// forget drops the runs of a slice that has changed.
func (s *slider) forget(slice []byte) {
	if len(s.runs) == 0 {
		return
	}
	at := s.turnTo(slice).from
	for n := int64(runFactor); n <= s.longest; n *= runFactor {
		from := at - (at%n+n)%n
		delete(s.runs, string(s.keyOf(span{from, from + n})))
	}
}

func (s *slider) forgetAll() {
	s.runs = map[string][]byte{}
	s.bytes = 0
}
