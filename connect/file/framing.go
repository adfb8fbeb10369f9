package file

import (
	"bytes"
	"strings"
	"unsafe"

	"golang.org/x/text/encoding/unicode"
)

// framing finds lines in a file's undecoded bytes, so that offsets are file offsets and blocks can be decoded in
// parallel.
type framing struct {
	bom    string // The byte-order mark.
	lf, cr string
	order  unicode.Endianness
}

var framings = []framing{
	{bom: "\xef\xbb\xbf", lf: "\n", cr: "\r"},
	{bom: "\xff\xfe", lf: "\n\x00", cr: "\r\x00", order: unicode.LittleEndian},
	{bom: "\xfe\xff", lf: "\x00\n", cr: "\x00\r", order: unicode.BigEndian},
}

func framingOf(opening string) framing {
	for _, f := range framings {
		if strings.HasPrefix(opening, f.bom) {
			return f
		}
	}
	return framing{lf: "\n", cr: "\r"}
}

// next returns the end of the first line with its break, or -1.
func (f framing) next(data []byte) int { return f.after(f.lf, data) }

// first cuts off the first line, with its break if it has one.
func (f framing) first(data []byte) (line, rest []byte) {
	if n := f.next(data); n >= 0 {
		return data[:n], data[n:]
	}
	return data, nil
}

func (f framing) ends(data []byte) bool { return bytes.HasSuffix(data, []byte(f.lf)) }

// lastStart returns where the last line begins.
func (f framing) lastStart(data []byte) int {
	unit := len(f.lf)
	start := max(0, len(data)/unit-1) * unit
	if unit == 1 {
		return bytes.LastIndexByte(data[:start], '\n') + 1
	}
	for start > 0 && !f.ends(data[:start]) {
		start -= unit
	}
	return start
}

// after returns the end of the first occurrence of a code unit, or -1.
func (framing) after(unit string, data []byte) int {
	if len(unit) == 1 {
		if i := bytes.IndexByte(data, unit[0]); i >= 0 {
			return i + 1
		}
		return -1
	}
	for i := 0; i+2 <= len(data); i += 2 {
		if data[i] == unit[0] && data[i+1] == unit[1] {
			return i + 2
		}
	}
	return -1
}

// cut returns the end of the first whole lines of data, up to maxLines of them. It stops before a line of more
// than maxLength code units, and then sets tooLong.
func (f framing) cut(data []byte, maxLines, maxLength int) (end, lines int, tooLong bool) {
	unit := len(f.lf)
	data = data[:len(data)/unit*unit]
	if unit == 1 && len(data) <= maxLength {
		lines = bytes.Count(data, []byte{'\n'})
		if lines <= maxLines {
			return bytes.LastIndexByte(data, '\n') + 1, lines, false
		}
	}
	for lines = 0; lines < maxLines; lines++ {
		n := f.next(data[end:])
		line := data[end:]
		if n >= 0 {
			line = line[:n]
		}
		tooLong = len(f.trim(line))/unit > maxLength
		if tooLong || n < 0 {
			break
		}
		end += n
	}
	return end, lines, tooLong
}

func (f framing) trim(line []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte(f.lf)), []byte(f.cr))
}

// onlyCRs reports whether data has no LF, but has a CR that may be meant as a line break.
func (f framing) onlyCRs(data []byte) bool {
	return f.next(data) < 0 && f.after(f.cr, f.trim(data)) >= 0
}

// text decodes data. The result may share its memory, so the caller must not change data afterwards.
func (f framing) text(data []byte) (_ string, err error) {
	if len(f.lf) == 2 {
		data, err = unicode.UTF16(f.order, unicode.IgnoreBOM).NewDecoder().Bytes(data)
	}
	return unsafe.String(unsafe.SliceData(data), len(data)), err
}

// split appends the lines of data to into. They may share its memory, so the caller must not change data
// afterwards.
func (f framing) split(data []byte, into []string) ([]string, error) {
	text, err := f.text(data)
	if err != nil {
		return nil, err
	}
	for text != "" {
		line := text
		if end := strings.IndexByte(text, '\n'); end >= 0 { // strings.Cut takes twice as long.
			line, text = text[:end], text[end+1:]
		} else {
			text = ""
		}
		if line != "" && line[0] == 0 { // A hole in the file, as after a truncation or a crash.
			line = strings.TrimLeft(line, "\x00")
		}
		into = append(into, strings.TrimSuffix(line, "\r"))
	}
	return into, nil
}
