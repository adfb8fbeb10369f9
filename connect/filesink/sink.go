package filesink

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

// The defaults of [Sink.MaxAge] and [Sink.MaxSize].
const (
	DefaultMaxAge  = 30 * time.Second
	DefaultMaxSize = 128 << 20
)

// Sink is a directory of files. The directory is made if its parent exists, and
// belongs to the first topology and sink that open it.
type Sink[T any] struct {
	volume            volume
	dir               string
	extension, header string
	newEncoder        func() encoder[T] // Each writer has its own.
	maxAge            time.Duration
	maxSize           int64
}

// JSONLines writes .jsonl files, with a line for each record, by the rules of
// [encoding/json]. It refuses a record that JSON cannot hold, such as one with a NaN
// or with a string that is not UTF-8.
func JSONLines[T any](dir string) Sink[T] {
	options := codec.StrictJSON[T]()
	s := Encoded[T](dir, ".jsonl", nil)
	s.newEncoder = func() encoder[T] { return newJSONEncoder[T](options) }
	return s
}

// Lines writes .txt files, with a line for each string. It refuses a string with a
// line feed, which would be read back as two records.
func Lines(dir string) Sink[string] {
	return Encoded(dir, ".txt", func(to []byte, line string) ([]byte, error) {
		if strings.Contains(line, "\n") {
			return nil, errors.New("it has a line feed, and so is more than one line")
		}
		return append(append(to, line...), '\n'), nil
	})
}

// Encoded writes files with an extension such as ".csv". The function appends a record
// to a slice, with any line break that ends it. An error or a panic refuses the record,
// unless it is a [batch.ErrTransient].
func Encoded[T any](dir, extension string, encode func(to []byte, record T) ([]byte, error)) Sink[T] {
	s := Sink[T]{volume: disk{}, dir: dir, extension: extension, maxAge: DefaultMaxAge, maxSize: DefaultMaxSize}
	if encode != nil {
		s.newEncoder = func() encoder[T] { return encode }
	}
	return s
}

// Header sets the text that each file starts with. Include its line break.
func (s Sink[T]) Header(text string) Sink[T] {
	s.header = text
	return s
}

// MaxAge sets how long a file gathers records before it appears.
func (s Sink[T]) MaxAge(age time.Duration) Sink[T] {
	s.maxAge = age
	return s
}

// MaxSize sets the bytes at which a file is finished. A batch is never split, so the
// last one may take a file past that.
func (s Sink[T]) MaxSize(bytes int64) Sink[T] {
	s.maxSize = bytes
	return s
}

var validExtension = regexp.MustCompile(`^\.[A-Za-z0-9_.-]{0,30}[A-Za-z0-9]$`)

// Open implements [batch.Sink]. The writer is a [batch.Buffer].
func (s Sink[T]) Open(_ context.Context, at batch.Outlet) (batch.Writer[T], batch.Commit, error) {
	if err := s.check(at); err != nil {
		return nil, batch.Commit{}, err
	}
	d := &directory{volume: s.volume, path: s.dir}
	interrupted, err := d.open(at)
	if err != nil {
		return nil, batch.Commit{}, classifyError(err)
	}
	w := &writer[T]{sink: s, encoder: s.newEncoder(), dir: d, written: d.mark.commit}
	if interrupted {
		// Flush at once. If two competing writers both waited, they could discard each other's drafts forever.
		w.due = time.Now()
	}
	return w, d.mark.commit, nil
}

func (s Sink[T]) check(at batch.Outlet) error {
	switch {
	case s.dir == "" || s.newEncoder == nil:
		return batch.Errorf(batch.ErrInvalid, "a file sink needs a directory and an encoding")
	case !validExtension.MatchString(s.extension):
		return batch.Errorf(batch.ErrInvalid, "%q is no extension: use a dot and up to 31 letters or digits, as in \".csv\"", s.extension)
	case s.maxAge <= 0 || s.maxSize <= 0:
		return batch.Errorf(batch.ErrInvalid, "its files' age and size are limited to %s and %d bytes, and both must be above zero",
			s.maxAge, s.maxSize)
	}
	return errors.Join(batch.CheckName("topology", at.Topology), batch.CheckName("sink", at.Sink))
}
