package format

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tine/tine/connect/file"
)

const (
	// mostCells is as many columns as a spreadsheet has.
	mostCells = 1 << 14
	// mostRowLines bounds how long a stray quote holds up a file that is followed.
	mostRowLines = 10_000
)

const quoteRule = `put such a cell in quotes, and write a quote within it as ""`

const openAtTheLimits = "line %d opens a quote that is not closed within %d lines and %d bytes, " +
	"so the lines below it may be rows or one cell: remove the quote, or shorten the cell"

var (
	errUnclosed  = errors.New("a quote is not closed: " + quoteRule)
	errStray     = errors.New("a quote stands in the middle of a cell: " + quoteRule)
	errManyCells = fmt.Errorf("it has more than %d cells", mostCells)
)

// scanRow appends the cells of the row that text begins with, and returns its end,
// after the line break, or how far it came before an error. Blanks around a cell are
// dropped, unless they are in quotes.
//
// A quote within a cell that began without one, as in 5" nail, is text. In a row of
// several lines it is an error, since it suggests that the first quote was stray.
func scanRow(text string, separator byte, cells []string) (_ []string, end int, err error) {
	blank := func(c byte) bool { return c != separator && (c == ' ' || c == '\t' || c == '\r') }
	bare, broken := false, false
	i, lineBreak := 0, indexFrom(text, 0, '\n')
	for ; len(cells) < mostCells; i++ {
		for i < len(text) && blank(text[i]) {
			i++
		}
		if i < len(text) && text[i] == '"' {
			n := quotedLength(text[i+1:])
			if n < 0 {
				return cells, len(text), errUnclosed
			}
			cells = append(cells, strings.ReplaceAll(text[i+1:][:n], `""`, `"`))
			i += n + 2
			if lineBreak < i {
				broken, lineBreak = true, indexFrom(text, i, '\n')
			}
			for i < len(text) && blank(text[i]) {
				i++
			}
		} else {
			cell := text[i:indexFrom(text[:lineBreak], i, separator)]
			i += len(cell)
			for cell != "" && blank(cell[len(cell)-1]) {
				cell = cell[:len(cell)-1]
			}
			cells = append(cells, cell)
			if broken || lineBreak < len(text) { // Otherwise the row has one line, and a bare quote does not matter.
				bare = bare || strings.Contains(cell, `"`)
			}
		}
		switch {
		case bare && broken:
			return cells, i, errStray
		case i == len(text) || text[i] == '\n':
			return cells, min(i+1, len(text)), nil
		case text[i] != separator:
			return cells, i, errStray
		}
	}
	return cells, i, errManyCells
}

// indexFrom returns the place of the first c from a place on, or else the end of text.
func indexFrom(text string, from int, c byte) int {
	if i := strings.IndexByte(text[from:], c); i >= 0 {
		return from + i
	}
	return len(text)
}

// quotedLength returns the place of the first quote that is not doubled, or -1.
func quotedLength(text string) int {
	for n := 0; ; n += 2 {
		i := strings.IndexByte(text[n:], '"')
		if i < 0 {
			return -1
		}
		n += i
		if n+1 == len(text) || text[n+1] != '"' {
			return n
		}
	}
}

// span is a row of several lines: which row of its block, and how many lines.
type span struct{ Row, Lines int }

// fault is a row of a block from which on it is not known where rows begin.
type fault struct {
	Row   int
	Cause string
}

// cutRows finds the whole rows on offer. Lines make one row only if they are well-formed
// as a whole. Otherwise the first is a row by itself, which will not parse, and the next
// begins a new one. So a stray quote costs one line, wherever blocks happen to end.
//
// A quote that is still open at the limits of a row is a fault: what follows may be rows, or the rest of a cell.
func (h *header) cutRows(o file.Offer) (lines, rows int, c cut) {
	c = cut{Header: h, First: o.First}
	text := o.Text
	if n := countLines(text); n <= o.Records && !strings.Contains(text, `"`) {
		return n, n, c
	}
	var cells []string
	for ; text != "" && rows < o.Records; rows++ {
		end, n := lineEnd(text), 1
		if line := o.First + int64(lines); line > h.Last && strings.Count(text[:end], `"`)%2 == 1 {
			var rowEnd int
			var err error
			cells, rowEnd, err = scanRow(text, h.Separator, cells[:0])
			switch rowLines := countLines(text[:rowEnd]); {
			case rowLines > mostRowLines || rowLines > 1 && rowEnd > o.Longest:
				c.Fault = &fault{Row: rows, Cause: fmt.Sprintf(openAtTheLimits, line, mostRowLines, o.Longest)}
				return lines + 1, rows + 1, c
			case errors.Is(err, errUnclosed) && !o.Final:
				return lines, rows, c // It may yet be closed.
			case err == nil:
				end, n = rowEnd, rowLines
			}
		}
		text = text[end:]
		lines += n
		if n > 1 {
			c.Spans = append(c.Spans, span{rows, n})
		}
	}
	return lines, rows, c
}

// lineRange is the first and the last line of a row.
type lineRange struct{ first, last int64 }

// longRows returns the rows of several lines in the head of a file.
func (h *header) longRows(head string) (long []lineRange) {
	lines, _, c := h.cutRows(file.Offer{Text: head, First: 1, Records: len(head), Longest: len(head)})
	starts := startingLines(c.Spans, 1, lines)
	for _, s := range c.Spans {
		long = append(long, lineRange{starts[s.Row], starts[s.Row] + int64(s.Lines) - 1})
	}
	return long
}

// beginsWithin returns the fault of a block that begins within one of some rows, as after a seek, or else nil.
func beginsWithin(rows []lineRange, line int64) *fault {
	for _, r := range rows {
		if r.first < line && line <= r.last {
			return &fault{Cause: fmt.Sprintf("line %d is within the row that begins at line %d: seek to that line, or to line %d",
				line, r.first, r.last+1)}
		}
	}
	return nil
}

func lineEnd(text string) int {
	if i := strings.IndexByte(text, '\n'); i >= 0 {
		return i + 1
	}
	return len(text)
}

func countLines(text string) int {
	if text == "" {
		return 0
	}
	return strings.Count(text[:len(text)-1], "\n") + 1
}

// join makes rows of lines, in place.
func join(lines []string, spans []span) []string {
	if len(spans) == 0 {
		return lines
	}
	rows := lines[:0]
	for len(lines) > 0 {
		n := 1
		if len(spans) > 0 && spans[0].Row == len(rows) {
			n, spans = spans[0].Lines, spans[1:]
		}
		rows, lines = append(rows, strings.Join(lines[:n], "\n")), lines[n:]
	}
	return rows
}

// startingLines returns the line at which each row of a block begins.
func startingLines(spans []span, first int64, lines int) []int64 {
	starts := make([]int64, 0, lines)
	for line := 0; line < lines; line++ {
		starts = append(starts, first+int64(line))
		if len(spans) > 0 && spans[0].Row == len(starts)-1 {
			line, spans = line+spans[0].Lines-1, spans[1:]
		}
	}
	return starts
}

// lineOf returns the line at which one row of a block begins.
func (c cut) lineOf(row int) int64 {
	line := c.First + int64(row)
	for _, s := range c.Spans {
		if s.Row >= row {
			break
		}
		line += int64(s.Lines - 1)
	}
	return line
}
