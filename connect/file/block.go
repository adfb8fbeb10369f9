package file

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
)

// A block is what one task decodes at a time.
const minBlock, maxBlock = 4 << 10, 256 << 10

// extent is bytes of a file: the tail of what has been read, and then what follows.
// They come in one read, so that a truncation cannot slip in between.
type extent struct {
	buf  []byte
	tail int
	// atEnd says that the file has no more for now, and whole that it will not get more.
	atEnd, whole bool
}

// step reads a block of a file, and takes it from the limit.
func (r *reader) step(t *tracked, left *batch.Limit, emit func(batch.Block[string]) error) error {
	content, err := r.open(t)
	if content == nil {
		t.info, r.resume = nil, true
		return err
	}
	r.touched[t] = true
	for size := t.blockSize(left.Records); ; size *= 4 {
		x, err := r.fetch(t, content, size)
		switch short := len(x.buf) < x.tail; {
		case errors.Is(err, errSeeking):
			left.Bytes = 0
			return nil
		case err != nil:
			return err
		case short && t.packed && !x.whole:
			t.settled = true
			return nil
		case short && t.Copy:
			t.settled = true
			return r.lose(t)
		case short || !t.goesOnIn(x):
			r.replace(t)
			r.resume = true
			return nil
		}
		if moved, err := r.take(t, x, left, emit); errors.Is(err, errChanged) {
			r.replace(t)
			r.resume = true
			return nil
		} else if moved || x.atEnd || err != nil {
			return err
		}
	}
}

// goesOnIn reports whether an extent is still of the content that is known.
func (p *position) goesOnIn(x extent) bool {
	if p.Offset == 0 {
		return p.begins(x.buf)
	}
	return xxh3.Hash(x.buf[:x.tail]) == p.Tail
}

// blockSize guesses how many bytes hold the lines that are wanted.
func (t *tracked) blockSize(lines int) int {
	size := float64(maxBlock)
	if t.Lines > 0 {
		size = min(size, 2*float64(t.Offset)/float64(t.Lines)*float64(lines))
	}
	if !t.packed {
		size = min(size, float64(t.backlog()+1))
	}
	return max(int(size), minBlock)
}

func (r *reader) fetch(t *tracked, content io.ReaderAt, size int) (extent, error) {
	x := extent{tail: int(min(t.Offset, window))}
	x.buf = make([]byte, x.tail+size)
	n, err := content.ReadAt(x.buf, t.Offset-int64(x.tail))
	x.buf, x.atEnd = x.buf[:n], err != nil
	switch {
	case err == nil, errors.Is(err, errSeeking), errors.As(err, new(*fs.PathError)):
		return x, err
	case errors.Is(err, io.EOF):
		x.whole = t.packed || r.finished(t)
	case errors.Is(err, io.ErrUnexpectedEOF) && !r.Drain:
		t.warning = "a gzip file is cut off; waiting for the rest"
	default:
		return x, batch.Errorf(batch.ErrCorrupt, "%s is a gzip file that is damaged or cut off (%w): replace it with a whole one", r.name(t.Path), err)
	}
	return x, nil
}

// take emits the lines of an extent, and reports whether the position moved.
func (r *reader) take(t *tracked, x extent, left *batch.Limit, emit func(batch.Block[string]) error) (moved bool, err error) {
	fromStart := t.Offset <= window
	if fromStart {
		t.Opening = openingOf(x.buf)
	}
	f, start := framingOf(t.Opening), x.tail
	if t.Offset == 0 {
		start += len(f.mark)
	}
	if n := f.next(x.buf[start:]); t.Unended && n > 0 && len(f.trim(x.buf[start:][:n])) == 0 {
		start += n
	}
	data, most := x.buf[start:], left.Records
	if r.findLayout != nil {
		most = math.MaxInt // The limit is on records, which the layout counts.
	}
	end, lines, tooLong := f.cut(data, most, r.maxLine)
	exhausted := x.atEnd && (end == len(data) || lines < most && !tooLong)
	unended := exhausted && x.whole && end < len(data)
	if err := r.refuse(t, f, data[end:], lines, tooLong, unended); err != nil {
		return false, err
	}
	if unended {
		end, lines = len(data), lines+1
	}
	records, held := lines, false
	if r.findLayout != nil && lines > 0 {
		all := lines
		if lines, records, err = r.group(t, data[:end], left.Records, tooLong || exhausted && x.whole); err != nil {
			return false, err
		}
		if held = lines < all; held {
			end, _, _ = f.cut(data, lines, r.maxLine)
			exhausted, unended = exhausted && records < left.Records, false
		}
	}
	block := batch.Block[string]{Partition: r.name(t.Path), First: t.Lines + 1, Len: lines, Decode: func(into []string) ([]string, error) {
		return f.split(data[:end], into)
	}}
	if r.Shared && !t.packed && t.missed.IsZero() {
		block.Ref = newRef(t.Path, t.Offset+int64(start-x.tail), data[:end], f)
	}
	if moved = start+end > x.tail; moved {
		read := x.buf[:start+end]
		if t.Tail = xxh3.Hash(read[max(0, len(read)-window):]); fromStart {
			t.Head = xxh3.Hash(read[:min(len(read), window)])
		}
		t.Offset, t.Lines, t.Unended = t.Offset+int64(len(read)-x.tail), t.Lines+int64(lines), unended
	}
	// A pass ends at the size that the survey saw, or a file that grows fast would starve the others.
	t.settled, t.partial = exhausted || moved && !t.packed && t.backlog() == 0, exhausted && !t.packed && end < len(data)
	if t.Unread = !t.settled || held; exhausted && x.whole && t.packed {
		t.Packed = t.info.Size()
	}
	left.Records, left.Bytes = left.Records-records, left.Bytes-end
	return moved, emit(block)
}

// refuse returns why a file cannot be read on, given what is left after so many lines.
func (r *reader) refuse(t *tracked, f framing, rest []byte, lines int, tooLong, unended bool) error {
	if t.Lines == 0 {
		if what := foreign(t.Opening); what != "" {
			return batch.Errorf(batch.ErrInvalid, "%s is %s", r.name(t.Path), what)
		}
	}
	onlyCRs := t.Lines == 0 && lines == 0 && f.onlyCRs(rest)
	switch {
	case onlyCRs && (tooLong || unended):
		return batch.Errorf(batch.ErrInvalid, "%s ends its lines with CR alone: convert them to LF or CRLF", r.name(t.Path))
	case onlyCRs:
		t.warning = "a file seems to end its lines with CR alone; waiting for an LF"
	case tooLong && lines == 0:
		return batch.Errorf(batch.ErrTooLarge, "%s:%d is longer than the limit of %s: check that the file has line breaks, raise the limit with --max-line (Source.MaxLine), "+
			"or skip it with `%s`", r.name(t.Path), t.Lines+1, byteCount(r.maxLine), r.seekCommand(t.Path, fmt.Sprint(t.Lines+2)))
	case unended && len(rest)%len(f.lf) != 0:
		return batch.Errorf(batch.ErrCorrupt, "%s ends in half a UTF-16 character: replace it with a whole one", r.name(t.Path))
	}
	return nil
}

func byteCount(n int) string {
	if n%(1<<20) == 0 {
		return fmt.Sprint(n>>20, " MiB")
	}
	return fmt.Sprint(n, " bytes")
}
