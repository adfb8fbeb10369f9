package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/tine/tine/internal/jsonrecord"
)

// rowParser decodes the rows of one block.
type rowParser struct {
	*header
	at       cut
	fields   fields
	columns  []int // That of each field, or -1.
	named    int   // The columns up to the last that has a name.
	notation notation
	// mayHaveTotals is true of a file with numbers, unless the program says otherwise.
	mayHaveTotals bool
	// inName marks the bytes that a column's name may have, however it is spelled.
	inName [256]bool
	cells  []string
}

func newRowParser(h *header, at cut, fs fields, o options) *rowParser {
	p := &rowParser{header: h, at: at, fields: fs, notation: notationOf(byte(o.decimal), h.Separator, o.zone)}
	p.mayHaveTotals = at.Header != nil && !o.noTotals && slices.ContainsFunc(fs, func(f field) bool { return f.isNumber })
	for _, f := range fs {
		p.columns = append(p.columns, slices.Index(h.Names, f.folded))
	}
	for i, name := range h.Names {
		if name != "" {
			p.named = i + 1
		}
	}
	letters := ignored + strings.Join(h.Names, "")
	for _, c := range []byte(letters + strings.ToUpper(letters)) {
		p.inName[c] = true
	}
	return p
}

func (p *rowParser) parse(index int, text string, into unsafe.Pointer) (err error) {
	if f := p.at.Fault; f != nil && f.Row == index {
		return stop{errors.New(f.Cause)}
	}
	// Each line down to the end of the header is a row by itself, so this is right for them.
	line := p.at.First + int64(index)
	titled := p.Last > 0 && line <= p.Last
	if titled && line >= p.First {
		return errNoRecord
	}
	var end int
	text = strings.TrimPrefix(text, jsonrecord.ByteOrderMark)
	p.cells, end, err = scanRow(text, p.Separator, p.cells[:0])
	switch {
	case titled && err == nil && !p.isTitle() && p.fill(into) == nil:
		return fmt.Errorf("it is above the header at line %d, and reads as a row: "+
			"remove it if it is a title, or else move it down", p.First)
	case titled:
		return errNoRecord
	case err != nil:
		return err
	case strings.TrimSpace(text[end:]) != "":
		return errors.New("it has several rows: send one in each message")
	case !slices.ContainsFunc(p.cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }):
		return errNoRecord
	case p.Names == nil:
		return stop{fmt.Errorf("%s, so line %d cannot be read", p.fields.noHeader(), p.at.lineOf(index))}
	case p.isHeader():
		return p.headerAgain(index, into)
	case p.named == 1 && p.Last > 0 && p.isName(p.cells[0]):
		return errors.New("it may be the header again, or a value: remove it, or if it is a value, give the column another name")
	case p.mayHaveTotals:
		if err := refuseTotals(p.cells); err != nil {
			return err
		}
	}
	return p.fill(into)
}

// isTitle reports whether a row above the header has text in only one cell, and no number that a field takes.
func (p *rowParser) isTitle() bool {
	filled := 0
	for _, cell := range p.cells {
		if cell != "" {
			filled++
		}
	}
	for i, column := range p.columns {
		if p.fields[i].isNumber && column >= 0 && column < len(p.cells) && p.cells[column] != "" {
			return false
		}
	}
	return filled <= 1
}

// isHeader reports whether the row is a header, as where files were joined. In a
// single column, that cannot be told from a value.
func (p *rowParser) isHeader() bool {
	if !slices.ContainsFunc(p.cells[:min(2, len(p.cells))], p.isName) {
		return false
	}
	names := foldAll(p.cells)
	m := p.fields.match(names)
	return m.whole() && m.found > 1 || p.named > 1 && slices.Equal(sorted(names), sorted(p.Names))
}

func sorted(names []string) []string { return slices.Sorted(slices.Values(names)) }

func (p *rowParser) isName(cell string) bool {
	for i := range len(cell) {
		if !p.inName[cell[i]] {
			return false
		}
	}
	return cell != "" && slices.Contains(p.Names, fold(cell))
}

func (p *rowParser) headerAgain(index int, into unsafe.Pointer) error {
	names := foldAll(p.cells)
	same := true
	for i, f := range p.fields {
		same = same && slices.Index(names, f.folded) == p.columns[i]
	}
	switch {
	case same && !slices.Equal(sorted(names), sorted(p.Names)) && p.fill(into) == nil:
		return errors.New("it reads as a row, and as a header with other columns: remove it if it is a header, or else rename a column")
	case same:
		return errNoRecord
	case p.at.Header == nil:
		return errors.New("it is a header with other columns than format.Columns gives")
	}
	return stop{fmt.Errorf("line %d is a header with its columns in another order, so the rows below it would be misread: "+
		"move it and them to a file of their own", p.at.lineOf(index))}
}

func (p *rowParser) fill(into unsafe.Pointer) error {
	if n := len(p.cells); n > len(p.Names) {
		return fmt.Errorf("it has %d cells for %d columns: put a cell that has a %q in quotes", n, len(p.Names), p.Separator)
	} else if n < p.named {
		return fmt.Errorf("it has only %d of %d cells, with %q between them", n, p.named, p.Separator)
	}
	for i, column := range p.columns {
		f := &p.fields[i]
		if column < 0 || f.optional && p.cells[column] == "" {
			continue
		}
		if err := f.set(p.cells[column], p.notation, unsafe.Add(into, f.offset)); err != nil {
			return fmt.Errorf("column %s is %.60q: %w", f.name, p.cells[column], err)
		}
	}
	return nil
}
