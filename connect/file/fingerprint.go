package file

import (
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/zeebo/xxh3"
)

const (
	// window is how many bytes the hashes of the head, of the tail and of a line cover.
	window = 1 << 10
	// openingSize is how many of a file's first bytes are kept as they are.
	openingSize = 256
	// lastSamples is how many of the last lines are sampled.
	lastSamples = 4
	// commentLines is how far down a line that begins with # is taken for part of a header.
	commentLines = 256
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// fingerprint describes what has been read of a file's content.
type fingerprint struct {
	// Opening is the file's first bytes, read or not. Unlike a hash, they can be compared with a shorter copy.
	Opening       string
	Offset, Lines int64
	// Unended says that the last line has no line break yet.
	Unended bool
	// Head and Tail are the hashes of the first and the last window, and Sum the checksum of all.
	Head, Tail uint64
	Sum        uint32
	// Spread has the hashes of the lines that [nextSample] picks, and Last those of the last few, in 8 bytes each.
	Spread, Last string
}

// sample is a line of a file.
type sample struct {
	line int64
	hash uint64
}

// nextSample picks each of the first lines, and then ever fewer.
func nextSample(after int64) int64 { return after + max(1, after/4) }

// hashLine ignores the encoding and the line break. It gives zero for a line that says nothing about its file.
func hashLine(f framing, line []byte, number int64) uint64 {
	line = f.trim(line)
	text, _ := f.text(line[:min(len(line), window*len(f.lf))])
	if strings.TrimSpace(text) == "" || text[0] == '#' && number <= commentLines {
		return 0
	}
	return xxh3.HashString(text)
}

func appendHash(hashes string, hash uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(hashes), hash))
}

// advance moves over read[known:]. The bytes before those are the tail that has been read already.
// What is new has so many lines, not counting the end of one that was unended.
func (p *fingerprint) advance(read []byte, known, lines int) {
	data := read[known:]
	if len(data) == 0 {
		return
	}
	if p.Offset <= window {
		p.Head = xxh3.Hash(read[:min(len(read), window)])
	}
	f := framingOf(p.Opening)
	rest := data
	p.Tail = xxh3.Hash(read[max(0, len(read)-window):])
	p.Sum = crc32.Update(p.Sum, castagnoli, data)
	if p.Offset == 0 {
		rest = rest[min(len(rest), len(f.mark)):]
	}
	p.Offset += int64(len(data))
	if len(rest) == 0 {
		return
	}
	if p.Unended {
		_, rest = f.first(rest)
	}
	p.Unended = !f.ends(data)
	p.sample(f, rest, int64(lines))
	p.Lines += int64(lines)
}

func (p *fingerprint) sample(f framing, data []byte, lines int64) {
	due := int64(1)
	for due <= p.Lines {
		due = nextSample(due)
	}
	for number, rest := p.Lines+1, data; due <= p.Lines+lines; number++ {
		var line []byte
		line, rest = f.first(rest)
		if number == due {
			p.Spread = appendHash(p.Spread, hashLine(f, line, number))
			due = nextSample(due)
		}
	}
	var last string
	for number := p.Lines + lines; number > p.Lines && len(last) < 8*lastSamples; number-- {
		start := f.lastStart(data)
		last = appendHash("", hashLine(f, data[start:], number)) + last
		data = data[:start]
	}
	last = p.Last + last
	p.Last = last[max(0, len(last)-8*lastSamples):]
}

// samples returns the lines that are known, in order. The first spread of them are those that nextSample picks.
func (p *fingerprint) samples() (all []sample, spread int) {
	if p.incomplete() {
		known := fingerprint{Opening: p.Opening}
		opening := []byte(p.Opening)[:min(int64(len(p.Opening)), p.Offset)]
		end, lines, _ := framingOf(p.Opening).cut(opening, openingSize, openingSize)
		known.advance(opening[:end], 0, lines)
		return known.samples()
	}
	line := int64(1)
	for rest := []byte(p.Spread); len(rest) >= 8; rest, line = rest[8:], nextSample(line) {
		all = append(all, sample{line, binary.BigEndian.Uint64(rest)})
	}
	spread = len(all)
	for rest := []byte(p.Last); len(rest) >= 8; rest = rest[8:] {
		if line := p.Lines + 1 - int64(len(rest)/8); spread > 0 && line > all[spread-1].line {
			all = append(all, sample{line, binary.BigEndian.Uint64(rest)})
		}
	}
	return all, spread
}

// begins reports whether content starts with the first window of what has been
// read or, if that is nothing, with what has been seen.
func (p *fingerprint) begins(content []byte) bool {
	if p.Offset == 0 {
		return strings.HasPrefix(openingOf(content), p.Opening)
	}
	n := min(p.Offset, window)
	return int64(len(content)) >= n && xxh3.Hash(content[:n]) == p.Head
}

// mayBegin is begins for content that may have been cut short.
func (p *fingerprint) mayBegin(content []byte) bool {
	if int64(len(content)) >= min(p.Offset, window) && p.Offset > 0 {
		return p.begins(content)
	}
	n := min(len(content), len(p.Opening))
	return p.Opening != "" && string(content[:n]) == p.Opening[:n]
}

func openingOf(content []byte) string {
	if string(content) == gzipMagic[:1] {
		return "" // This byte may yet turn out to be no part of the content.
	}
	return string(content[:min(len(content), openingSize)])
}
