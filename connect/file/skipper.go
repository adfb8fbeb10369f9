package file

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
)

var (
	errShort   = errors.New("the file ends within what was read of it")
	errChanged = errors.New("the file has just changed: try again")
)

// skipper moves a position over lines. Unlike the reader it never holds a whole
// line, so one of any length can be passed.
type skipper struct {
	*position
	file       *os.File
	content    *bufio.Reader // From the offset on.
	head, tail []byte        // The windows that Head and Tail cover.
}

// openSkipper fails with errShort or errChanged unless the file holds what was read.
func openSkipper(ctx context.Context, t *tracked) (_ *skipper, err error) {
	f, err := os.Open(t.Path)
	if err != nil {
		return nil, err
	}
	s := &skipper{position: &t.position, file: f, tail: make([]byte, min(t.Offset, window))}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	p, err := probeFile(t.Path, f)
	if err != nil {
		return nil, err
	}
	if p.id != t.ID {
		return nil, errChanged
	}
	s.head = p.head[:min(len(p.head), len(s.tail))]
	before := t.Offset - int64(len(s.tail))
	if p.packed {
		r, err := gzip.NewReader(f)
		if err != nil {
			return nil, s.damaged(err)
		}
		s.content = bufio.NewReaderSize(r, maxBlock)
	} else {
		s.content, before = bufio.NewReaderSize(io.NewSectionReader(f, before, max(0, p.info.Size()-before)), maxBlock), 0
	}
	for before > 0 && err == nil {
		var n int
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		n, err = s.content.Discard(int(min(before, seekBytes)))
		before -= int64(n)
	}
	var tail []byte
	if err == nil {
		tail, err = s.content.Peek(len(s.tail))
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil, errShort
	case err != nil:
		return nil, s.damaged(err)
	case t.Offset > 0 && xxh3.Hash(tail) != t.Tail:
		return nil, errChanged
	}
	_, err = io.ReadFull(s.content, s.tail)
	return s, err
}

func (s *skipper) close() { _ = s.file.Close() } // It was only read.

func (s *skipper) damaged(err error) error {
	if errors.As(err, new(*fs.PathError)) {
		return err
	}
	return batch.Errorf(batch.ErrCorrupt, "%s is a gzip file that is damaged or cut off (%w): replace it with a whole one", s.Path, err)
}

// skip moves on until so many lines lie behind, or to the end. A last line with
// no line break is passed as a drain would take it.
func (s *skipper) skip(ctx context.Context, lines int64) error {
	f := framingOf(s.Opening)
	unit, within := len(f.lf), false
	if s.Offset == 0 {
		mark, _ := s.content.Peek(len(f.mark)) // The loop meets any error again.
		s.pass(mark)
	}
	if s.Unended {
		data, _ := s.content.Peek(2 * unit)
		if n := f.next(data); n > 0 && len(f.trim(data[:n])) == 0 {
			s.pass(data[:n])
			s.Unended = false
		}
	}
	for s.Lines < lines {
		if err := ctx.Err(); err != nil {
			return err
		}
		data, err := s.content.Peek(maxBlock)
		if data = data[:len(data)/unit*unit]; len(data) == 0 {
			if !errors.Is(err, io.EOF) {
				return s.damaged(err)
			}
			if within {
				s.Lines, s.Unended = s.Lines+1, true
			}
			break
		}
		end := 0
		for end < len(data) && s.Lines < lines {
			n := f.next(data[end:])
			if within = n < 0; within {
				end = len(data)
			} else {
				end, s.Lines, s.Unended = end+n, s.Lines+1, false
			}
		}
		s.pass(data[:end])
	}
	_, err := s.content.Peek(1)
	s.Head, s.Tail, s.Unread, s.Packed = xxh3.Hash(s.head), xxh3.Hash(s.tail), !errors.Is(err, io.EOF), 0
	return nil
}

// pass moves over bytes that have been peeked at.
func (s *skipper) pass(data []byte) {
	s.head = append(s.head, data[:min(len(data), window-len(s.head))]...)
	s.tail = append(s.tail, data[max(0, len(data)-window):]...)
	s.tail = s.tail[max(0, len(s.tail)-window):]
	s.Offset += int64(len(data))
	_, _ = s.content.Discard(len(data)) // They are in the buffer.
}
