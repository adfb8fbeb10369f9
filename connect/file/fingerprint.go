package file

import (
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/zeebo/xxh3"
)

const (
	// hashSpan is how many bytes are hashed of a file's head, of its tail, and of a line.
	hashSpan = 1 << 10
	// openingSize is how many of a file's first bytes are kept as they are.
	openingSize = 256
	// lastSamples is how many of the last lines are sampled.
	lastSamples = 4
	// Among the first commentLines lines, one that begins with # counts as part of the header.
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
	// Head and Tail are the hashes of the first and the last hashSpan bytes. Sum is the checksum of all bytes.
	Head, Tail uint64
	Sum        uint32
	// Spread has the hashes of the lines that [nextSample] picks, and Last those of the last few, in 8 bytes each.
	Spread, Last string
}

// sample is the number and the hash of one line.
type sample struct {
	line int64
	hash uint64
}

// nextSample returns the next line to sample: each of the first lines, and then lines ever further apart.
func nextSample(after int64) int64 { return after + max(1, after/4) }

// hashLine hashes a line without regard to its encoding and line break. It returns zero for a blank line or a
// header comment, which do not help to tell files apart.
func hashLine(f framing, line []byte, number int64) uint64 {
	line = f.trim(line)
	text, _ := f.text(line[:min(len(line), hashSpan*len(f.lf))])
	if strings.TrimSpace(text) == "" || text[0] == '#' && number <= commentLines {
		return 0
	}
	return xxh3.HashString(text)
}

func appendHash(hashes string, hash uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(hashes), hash))
}

// advance extends the fingerprint by read[known:]. read[:known] is the tail of what it already covers. lines is
// the number of new lines, not counting the rest of an unended one.
func (p *fingerprint) advance(read []byte, known, lines int) {
	data := read[known:]
	if len(data) == 0 {
		return
	}
	if p.Offset <= hashSpan {
		p.Head = xxh3.Hash(read[:min(len(read), hashSpan)])
	}
	f := framingOf(p.Opening)
	rest := data
	p.Tail = xxh3.Hash(read[max(0, len(read)-hashSpan):])
	p.Sum = crc32.Update(p.Sum, castagnoli, data)
	if p.Offset == 0 {
		rest = rest[min(len(rest), len(f.bom)):]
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

// samples returns the sampled lines in order. all[:spread] are those that nextSample picks, and the others are the
// file's last lines.
func (p *fingerprint) samples() (all []sample, spread int) {
	if p.isFormat1() {
		known := fingerprint{Opening: p.Opening}
		opening := []byte(p.Opening)[:min(int64(len(p.Opening)), p.Offset)]
		end, lines, _ := framingOf(p.Opening).cut(opening, openingSize, openingSize)
		known.advance(opening[:end], 0, lines)
		return known.samples()
	}
	line := int64(1)
	for rest := []byte(p.Spread); len(rest) >= 8; rest = rest[8:] {
		all = append(all, sample{line, binary.BigEndian.Uint64(rest)})
		line = nextSample(line)
	}
	spread = len(all)
	for rest := []byte(p.Last); len(rest) >= 8; rest = rest[8:] {
		if line := p.Lines + 1 - int64(len(rest)/8); spread > 0 && line > all[spread-1].line {
			all = append(all, sample{line, binary.BigEndian.Uint64(rest)})
		}
	}
	return all, spread
}

// matchesHead reports whether content starts with the first hashSpan bytes that were read. If nothing was read
// yet, it compares with Opening.
func (p *fingerprint) matchesHead(content []byte) bool {
	if p.Offset == 0 {
		return strings.HasPrefix(openingOf(content), p.Opening)
	}
	n := min(p.Offset, hashSpan)
	return int64(len(content)) >= n && xxh3.Hash(content[:n]) == p.Head
}

// mayMatchHead is like matchesHead, but allows for content that was cut short.
func (p *fingerprint) mayMatchHead(content []byte) bool {
	if int64(len(content)) >= min(p.Offset, hashSpan) && p.Offset > 0 {
		return p.matchesHead(content)
	}
	n := min(len(content), len(p.Opening))
	return p.Opening != "" && string(content[:n]) == p.Opening[:n]
}

func openingOf(content []byte) string {
	if string(content) == gzipMagic[:1] {
		return "" // This may be the first byte of a gzip header, which is not content.
	}
	return string(content[:min(len(content), openingSize)])
}
