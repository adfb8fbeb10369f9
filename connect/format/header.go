package format

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/tine/tine/batch"
)

// mostTitleLines is how far down a header is looked for.
const mostTitleLines = 100

// separators are those that a header is tried with, in order.
const separators = ",;\t|"

// header says how to read the rows of one file, or all messages.
type header struct {
	Separator byte
	// Names are those of the columns, folded.
	Names []string
	// First and Last are its lines. They are zero if the program gave the columns.
	First, Last int64
}

// ignored is what people put in a column's name, or leave out, as they please.
const ignored = "_-\"\ufeff \t\r\n\u00a0"

func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(ignored, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFC.String(name))
}

func foldAll(names []string) []string {
	folded := make([]string, len(names))
	for i, name := range names {
		folded[i] = fold(name)
	}
	return folded
}

// match is how well some names fit a struct.
type match struct {
	found            int
	missing, doubled []string
}

func (m match) whole() bool { return m.found > 0 && len(m.missing) == 0 }

func (fs fields) match(names []string) (m match) {
	for _, f := range fs {
		i := slices.Index(names, f.folded)
		switch {
		case i >= 0:
			m.found++
			if slices.Contains(names[i+1:], f.folded) {
				m.doubled = append(m.doubled, f.name)
			}
		case !f.optional:
			m.missing = append(m.missing, f.name)
		}
	}
	return m
}

// findHeader takes the first row that names all the columns that a struct needs. That
// settles the separator too. A separator of zero is one that is not known.
func (fs fields) findHeader(head string, complete bool, separator byte) (*header, error) {
	tried := separators
	if separator != 0 {
		tried = string(rune(separator))
	}
	var nearest struct {
		match
		line int64
		text string
	}
	line := int64(1)
	for ; head != "" && line <= mostTitleLines; line, head = line+1, head[lineEnd(head):] {
		text := strings.TrimRight(head[:lineEnd(head)], "\r\n")
		if strings.Contains(text, "\r") { // Rows would pass for more columns of the header.
			return nil, batch.Errorf(batch.ErrInvalid, "line %d has lines in it that end with CR alone: convert them to LF or CRLF", line)
		}
		if named, ok := strings.CutPrefix(strings.ToLower(strings.Trim(text, `"`)), "sep="); ok && len(named) == 1 && separator == 0 {
			tried = named
			continue
		}
		for _, s := range []byte(tried) {
			cells, end, err := scanRow(head, s, nil)
			var m match
			if err == nil {
				m = fs.match(foldAll(cells))
			}
			switch {
			case m.whole() && len(m.doubled) > 0:
				return nil, batch.Errorf(batch.ErrInvalid, "the header at line %d has the column %s more than once: "+
					"rename all but the one that is meant", line, list(m.doubled))
			case m.whole():
				return &header{Separator: s, Names: foldAll(cells), First: line, Last: line + int64(countLines(head[:end])) - 1}, nil
			case m.found > nearest.found || nearest.line == 0 && strings.Trim(text, separators+` "`) != "":
				nearest.match, nearest.line, nearest.text = m, line, text
			}
		}
	}
	var err error
	switch {
	case nearest.line == 0 && head == "" && complete:
		return &header{Separator: tried[0], Last: line - 1}, nil // That is no fault until a row comes.
	case nearest.found > 0:
		err = fmt.Errorf("the header at line %d, %.200q, has no column %s: rename a column, or the field's csv tag",
			nearest.line, nearest.text, list(nearest.missing))
	default:
		err = fmt.Errorf("%s; it begins %.200q: add one, or set format.Columns or format.Separator", fs.noHeader(), nearest.text)
	}
	if !utf8.ValidString(nearest.text) {
		err = fmt.Errorf("%w; %w", err, errNotUTF8)
	}
	if complete || line > mostTitleLines {
		err = batch.Mark(batch.ErrInvalid, err)
	}
	return nil, err
}

func (fs fields) noHeader() string {
	return fmt.Sprintf("no header in the first %d lines and 256 KiB names the columns %s", mostTitleLines, list(fs.names()))
}

func list(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = fmt.Sprintf("%q", name)
	}
	return strings.Join(quoted, ", ")
}
