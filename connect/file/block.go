package file

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	// atEnd says that the file has no more for now.
	atEnd bool
}

// step reads a block of a file, and takes it from the limit.
func (r *reader) step(ctx context.Context, t *tracked, left *batch.Limit, emit func(batch.Block[string]) error) error {
	content, err := r.open(ctx, t)
	if content == nil || err != nil {
		return err
	}
	r.touched[t] = true
	for size := t.blockSize(left.Records); ; size *= 4 {
		x, err := t.fetch(content, size)
		if err != nil {
			return err
		}
		moved, err := r.take(t, x, left, emit)
		if errors.Is(err, errChanged) {
			r.replace(t)
			r.resume = true
			return nil
		}
		if moved || x.atEnd || err != nil {
			return err
		}
	}
}

// goesOnIn reports whether an extent is still of the content that is known.
func (p *position) goesOnIn(x extent) bool {
	if p.Offset == 0 {
		return p.begins(x.buf)
	}
	return len(x.buf) >= x.tail && xxh3.Hash(x.buf[:x.tail]) == p.Tail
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

func (t *tracked) fetch(content io.ReaderAt, size int) (extent, error) {
	x := extent{tail: int(min(t.Offset, window))}
	x.buf = make([]byte, x.tail+size)
	n, err := content.ReadAt(x.buf, t.Offset-int64(x.tail))
	x.buf = x.buf[:n]
	x.atEnd = errors.Is(err, io.EOF)
	if x.atEnd {
		return x, nil
	}
	return x, t.content().explain(err)
}

// passLineEnd returns how much of data belongs to the line that was taken without its break.
func (r *reader) passLineEnd(t *tracked, f framing, data []byte) (int, error) {
	line, _ := f.first(data[:len(data)/len(f.lf)*len(f.lf)])
	if len(f.trim(line)) > 0 && !t.Skipped {
		return 0, batch.Errorf(batch.ErrLostInput, "%s:%d was counted while it had no line break, and has grown since: "+
			"put the file back as it was, or leave that line as it was counted with `%s`", r.name(t.Path), t.Lines, r.seekCommand(t.Path, fmt.Sprint(t.Lines+1)))
	}
	t.Skipped = t.Skipped && !f.ends(line)
	return len(line), nil
}

// take emits the lines of an extent, and reports whether the position moved.
func (r *reader) take(t *tracked, x extent, left *batch.Limit, emit func(batch.Block[string]) error) (moved bool, err error) {
	// A file that was empty is judged by a survey before it is read.
	if t.Opening == "" {
		t.settled = true
		t.Unread = false
		return true, nil
	}
	if !t.goesOnIn(x) {
		return false, errChanged
	}
	if t.Offset <= window {
		t.Opening = openingOf(x.buf)
	}
	f := framingOf(t.Opening)
	start := x.tail
	if t.Offset == 0 {
		start += len(f.mark)
	}
	if t.Unended {
		n, err := r.passLineEnd(t, f, x.buf[start:])
		if err != nil {
			return false, err
		}
		start += n
	}
	data, most := x.buf[start:], left.Records
	if r.findLayout != nil {
		most = math.MaxInt // The limit is on records, which the layout counts.
	}
	end, lines, tooLong := f.cut(data, most, r.maxLine)
	exhausted := x.atEnd && (end == len(data) || lines < most && !tooLong)
	if exhausted && end < len(data) {
		t.refresh()
	}
	whole := exhausted && (r.finished(t) || (r.Drain || t.packed) && end == len(data)) // It will not get more.
	unended := whole && end < len(data)
	if err := r.refuse(t, f, data[end:], lines, tooLong, unended); err != nil {
		return false, err
	}
	if unended {
		end, lines = len(data), lines+1
	}
	records, held := lines, false
	if r.findLayout != nil && lines > 0 {
		all := lines
		if lines, records, err = r.group(t, data[:end], left.Records, tooLong || whole); err != nil {
			return false, err
		}
		held = lines < all
		if held {
			end, _, _ = f.cut(data, lines, r.maxLine)
			exhausted = exhausted && records < left.Records
		}
	}
	block := batch.Block[string]{Partition: r.name(t.Path), First: t.Lines + 1, Len: lines, Decode: func(into []string) ([]string, error) {
		return f.split(data[:end], into)
	}}
	if r.Shared && !t.packed && t.missed.IsZero() {
		block.Ref = newRef(t.Path, t.Hole+t.Offset+int64(start-x.tail), data[:end], f)
	}
	moved = start+end > x.tail
	t.advance(x.buf[:start+end], x.tail, lines)
	// A pass ends at the size that the survey saw, or a file that grows fast would starve the others.
	t.settled = exhausted || moved && !t.packed && t.backlog() == 0
	t.partial = exhausted && end < len(data)
	t.Unread = !t.settled || held
	t.Failed = t.Failed && !moved
	if t.packed && whole {
		t.Packed = t.info.Size()
	}
	if r.Drain && t.partial && !whole {
		r.awaitLine(t)
	}
	left.Records = left.Records - records
	left.Bytes = left.Bytes - end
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
