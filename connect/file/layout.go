package file

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tine/tine/batch"
)

// Layout groups the lines of one file into records. It returns how many of the lines
// on offer make whole records, and how many records. The block of those lines is
// emitted next, and the others are offered again.
type Layout func(Offer) (lines, records int)

// Offer is the lines that come next in a file.
type Offer struct {
	// Text is whole lines in UTF-8, with their breaks. A file's last line may have none.
	Text string
	// First is the number of the first line.
	First int64
	// Records is the most records to take, and Longest the most bytes that one may have.
	Records, Longest int
	// Final says that no more lines will follow, so that none may be left to wait for them.
	Final bool
}

// FindLayout learns a file's layout from its head: the whole lines of its first 256 KiB.
// Unless the head is complete, an error that is not [batch.Permanent] waits for more.
type FindLayout func(head string, complete bool) (Layout, error)

// SetLayout is for formats that have a header, or records of several lines. It makes a
// reader of [Lines] end its blocks and batches only where a record ends, and reports
// false for any other reader. Call it before the first Read.
//
// Positions still count lines, and hold no layout: the head is read again when needed.
func SetLayout(lines batch.Reader[string], find FindLayout) bool {
	r, ok := lines.(*reader)
	if ok {
		r.findLayout = find
	}
	return ok
}

// stall records that the reader is waiting for a file's header, or for the end of a record.
type stall struct {
	line   int64
	since  time.Time
	cause  string
	logged bool
}

// group offers lines to a file's layout.
func (r *reader) group(t *trackedFile, data []byte, maxRecords int, final bool) (lines, records int, err error) {
	if t.layout == nil {
		head, complete, err := r.head(t)
		if err != nil {
			return 0, 0, err
		}
		if t.layout, err = r.findLayout(head, complete || final); err != nil && (complete || final || batch.Permanent(err)) {
			if r.SeekFlags != "" {
				err = fmt.Errorf("%w; or skip the file with `%s`", err, r.seekCommand(t.Path, "end"))
			}
			return 0, 0, fmt.Errorf("%s: %w", r.name(t.Path), err)
		} else if err != nil {
			t.stallAt(t.Lines+1, err.Error())
			return 0, 0, nil
		}
	}
	text, err := framingOf(t.Opening).text(data)
	if err != nil {
		return 0, 0, err
	}
	lines, records = t.layout(Offer{Text: text, First: t.Lines + 1, Records: maxRecords, Longest: r.maxLine, Final: final})
	if records < maxRecords && lines < strings.Count(text, "\n") {
		t.stallAt(t.Lines+int64(lines)+1, "the record that begins there has not ended, as after a stray quote")
	}
	return lines, records, nil
}

// head returns the whole lines at the start of a file, for [FindLayout]. It fails with errChanged if the file no
// longer begins as it did.
func (r *reader) head(t *trackedFile) (text string, complete bool, err error) {
	var data []byte
	content, err := t.content().from(r.ctx, t.file, 0)
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(content, maxBlock))
	}
	if err != nil {
		return "", false, t.content().wrapGzipError(err)
	}
	if !t.matchesHead(data) {
		return "", false, errChanged
	}
	full := len(data) == maxBlock
	f := framingOf(t.Opening)
	ended := !full && r.finished(t)
	text, err = f.text(data[min(len(data), len(f.bom)):])
	if !ended {
		text = text[:strings.LastIndexByte(text, '\n')+1]
	}
	return text, full || ended, err
}

func (t *trackedFile) stallAt(line int64, cause string) {
	if t.stall.line != line {
		t.stall = stall{line: line, since: time.Now()}
	}
	t.stall.cause = cause
}

// reportStall logs a stall once it has lasted a while. It does not wait for the file to stop changing, since a
// growing file can be stalled too.
func (r *reader) reportStall(t *trackedFile) {
	if s := &t.stall; s.line == t.Lines+1 && !s.logged && time.Since(s.since) > quietAfter {
		r.Logger.Warn("a file cannot be read on until more is written", "file", r.name(t.Path), "line", s.line, "cause", s.cause)
		s.logged = true
	}
}
