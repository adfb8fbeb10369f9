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

var (
	errUnclosed  = errors.New("a quote is not closed, or not within the limits of a row: " + quoteRule)
	errStray     = errors.New("a quote stands in the middle of a cell: " + quoteRule)
	errManyCells = fmt.Errorf("it has more than %d cells", mostCells)
)

// scanRow appends the cells of the row that text begins with, and returns its end,
// after the line break. Blanks around a cell are dropped, unless they are in quotes.
//
// A quote within a cell that began without one, as in 5" nail, is text. In a row of
// several lines it is an error, since it suggests that the first quote was stray.
func scanRow(text string, separator byte, cells []string) (_ []string, end int, err error) {
	blank := func(c byte) bool { return c != separator && (c == ' ' || c == '\t' || c == '\r') }
	bare, broken := false, false
	for i := 0; len(cells) < mostCells; i++ {
		for i < len(text) && blank(text[i]) {
			i++
		}
		if i < len(text) && text[i] == '"' {
			n := quotedLength(text[i+1:])
			if n < 0 {
				return cells, 0, errUnclosed
			}
			cell := text[i+1:][:n]
			cells, broken = append(cells, strings.ReplaceAll(cell, `""`, `"`)), broken || strings.Contains(cell, "\n")
			for i += n + 2; i < len(text) && blank(text[i]); {
				i++
			}
		} else {
			start, last := i, i
			for ; i < len(text) && text[i] != separator && text[i] != '\n'; i++ {
				if bare = bare || text[i] == '"'; !blank(text[i]) {
					last = i + 1
				}
			}
			cells = append(cells, text[start:last])
		}
		switch {
		case bare && broken:
			return cells, 0, errStray
		case i == len(text) || text[i] == '\n':
			return cells, min(i+1, len(text)), nil
		case text[i] != separator:
			return cells, 0, errStray
		}
	}
	return cells, 0, errManyCells
}

// quotedLength returns the place of the first quote that is not doubled, or -1.
func quotedLength(text string) int {
	for n := 0; ; n += 2 {
		i := strings.IndexByte(text[n:], '"')
		if i < 0 {
			return -1
		}
		if n += i; n+1 == len(text) || text[n+1] != '"' {
			return n
		}
	}
}

// span is a row of several lines: which row of its block, and how many lines.
type span struct{ Row, Lines int }

// cutRows finds the whole rows on offer. Lines make one row only if they are well-formed
// as a whole. Otherwise the first is a row by itself, which will not parse, and the next
// begins a new one. So a stray quote costs one line, wherever blocks happen to end.
func (h *header) cutRows(o file.Offer) (lines, rows int, spans []span) {
	text := o.Text
	if n := countLines(text); n <= o.Records && !strings.Contains(text, `"`) {
		return n, n, nil
	}
	var cells []string
	for ; text != "" && rows < o.Records; rows++ {
		end, n := lineEnd(text), 1
		if o.First+int64(lines) > h.Last && strings.Count(text[:end], `"`)%2 == 1 {
			var rowEnd int
			var err error
			if cells, rowEnd, err = scanRow(text, h.Separator, cells[:0]); errors.Is(err, errUnclosed) && !o.Final {
				rowEnd = len(text)
			}
			if rowLines := countLines(text[:rowEnd]); rowLines > 0 && rowLines <= mostRowLines && rowEnd <= o.Longest {
				if err != nil {
					break // It may yet be closed.
				}
				end, n = rowEnd, rowLines
			}
		}
		if text, lines = text[end:], lines+n; n > 1 {
			spans = append(spans, span{rows, n})
		}
	}
	return lines, rows, spans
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
