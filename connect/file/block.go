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

// The bounds on the size of a block, which is what one task decodes at a time.
const minBlock, maxBlock = 4 << 10, 256 << 10

// chunk is a range of a file's bytes: the last tail bytes that were already read, followed by new ones. Both come
// from one read, so the file cannot be truncated between checking the old bytes and reading the new.
type chunk struct {
	buf  []byte
	tail int
	// atEnd says that the file has no more for now.
	atEnd bool
}

// readBlock reads and emits the next block of a file, and subtracts it from left.
func (r *reader) readBlock(ctx context.Context, t *trackedFile, left *batch.Limit, emit func(batch.Block[string]) error) error {
	content, err := r.open(ctx, t)
	if content == nil || err != nil {
		return err
	}
	r.dirty[t] = true
	for size := t.blockSize(left.Records); ; size *= 4 {
		x, err := t.fetch(content, size)
		if err != nil {
			return err
		}
		moved, err := r.emitLines(t, x, left, emit)
		if errors.Is(err, errChanged) {
			r.markReplaced(t)
			r.rescan = true
			return nil
		}
		if moved || x.atEnd || err != nil {
			return err
		}
	}
}

// continuesIn reports whether x still belongs to the content that p describes.
func (p *position) continuesIn(x chunk) bool {
	if p.Offset == 0 {
		return p.matchesHead(x.buf)
	}
	return len(x.buf) >= x.tail && xxh3.Hash(x.buf[:x.tail]) == p.Tail
}

// blockSize guesses how many bytes hold the lines that are wanted.
func (t *trackedFile) blockSize(lines int) int {
	size := float64(maxBlock)
	if t.Lines > 0 {
		size = min(size, 2*float64(t.Offset)/float64(t.Lines)*float64(lines))
	}
	if !t.gzipped {
		size = min(size, float64(t.backlog()+1))
	}
	return max(int(size), minBlock)
}

func (t *trackedFile) fetch(content io.ReaderAt, size int) (chunk, error) {
	x := chunk{tail: int(min(t.Offset, hashSpan))}
	x.buf = make([]byte, x.tail+size)
	n, err := content.ReadAt(x.buf, t.Offset-int64(x.tail))
	x.buf = x.buf[:n]
	x.atEnd = errors.Is(err, io.EOF)
	if x.atEnd {
		return x, nil
	}
	return x, t.content().wrapGzipError(err)
}

// skipLineEnd is for a file whose last line was emitted without a line break. It returns how many bytes at the
// start of data still belong to that line.
func (r *reader) skipLineEnd(t *trackedFile, f framing, data []byte) (int, error) {
	line, _ := f.first(data[:len(data)/len(f.lf)*len(f.lf)])
	if len(f.trim(line)) > 0 && !t.Skipped {
		return 0, batch.Errorf(batch.ErrLostInput, "%s:%d was counted while it had no line break, and has grown since: "+
			"put the file back as it was, or leave that line as it was counted with `%s`",
			r.name(t.Path), t.Lines, r.seekCommand(t.Path, fmt.Sprint(t.Lines+1)))
	}
	t.Skipped = t.Skipped && !f.ends(line)
	return len(line), nil
}

// emitLines emits the lines of a chunk as one block, and reports whether the position moved.
func (r *reader) emitLines(t *trackedFile, x chunk, left *batch.Limit, emit func(batch.Block[string]) error) (moved bool, err error) {
	// A file that was empty is not read until a scan has classified its new content.
	if t.Opening == "" {
		t.caughtUp = true
		t.Unread = false
		return true, nil
	}
	if !t.continuesIn(x) {
		return false, errChanged
	}
	if t.Offset <= hashSpan {
		t.Opening = openingOf(x.buf)
	}
	f := framingOf(t.Opening)
	start := x.tail
	if t.Offset == 0 {
		start += len(f.bom)
	}
	if t.Unended {
		n, err := r.skipLineEnd(t, f, x.buf[start:])
		if err != nil {
			return false, err
		}
		start += n
	}
	data, maxLines := x.buf[start:], left.Records
	if r.findLayout != nil {
		maxLines = math.MaxInt // The limit is on records, which the layout counts.
	}
	end, lines, tooLong := f.cut(data, maxLines, r.maxLine)
	exhausted := x.atEnd && (end == len(data) || lines < maxLines && !tooLong)
	if exhausted && end < len(data) {
		t.refresh()
	}
	whole := exhausted && (r.finished(t) || (r.Drain || t.gzipped) && end == len(data)) // No more bytes will follow.
	unended := whole && end < len(data)
	if err := r.checkReadable(t, f, data[end:], lines, tooLong, unended); err != nil {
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
	if r.Shared && !t.gzipped && t.missed.IsZero() {
		block.Ref = newRef(t.Path, t.Hole+t.Offset+int64(start-x.tail), data[:end], f)
	}
	moved = start+end > x.tail
	t.advance(x.buf[:start+end], x.tail, lines)
	// A pass stops at the size that the scan saw. Otherwise a file that grows fast would starve the others.
	t.caughtUp = exhausted || moved && !t.gzipped && t.backlog() == 0
	t.partial = exhausted && end < len(data)
	t.Unread = !t.caughtUp || held
	t.Failed = t.Failed && !moved
	if t.gzipped && whole {
		t.Packed = t.info.Size()
	}
	if r.Drain && t.partial && !whole {
		r.awaitLine(t)
	}
	left.Records -= records
	left.Bytes -= end
	return moved, emit(block)
}

// checkReadable returns an error if the file cannot be read any further. lines is the number of whole lines in
// this block, and rest is the bytes after them.
func (r *reader) checkReadable(t *trackedFile, f framing, rest []byte, lines int, tooLong, unended bool) error {
	if t.Lines == 0 {
		if what := unsupportedFormat(t.Opening); what != "" {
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
		return batch.Errorf(batch.ErrTooLarge, "%s:%d is longer than the limit of %s: "+
			"check that the file has line breaks, raise the limit with --max-line (Source.MaxLine), "+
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
