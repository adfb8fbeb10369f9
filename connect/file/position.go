package file

import (
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/zeebo/xxh3"
)

// identity tells files apart across renames. An inode is used again as soon as
// its file is gone, so the time of birth goes with it where the system has one.
// The device is left out, since its number can change at a reboot.
type identity struct {
	Inode uint64
	Birth int64
}

const (
	// window is how many bytes each hash covers.
	window = 1 << 10
	// openingSize is how many of a file's first bytes are kept as they are.
	openingSize = 256
)

// position is what is stored for a file, as CBOR.
type position struct {
	// Path is where the file was last seen, and Listed where a pattern last matched it.
	Path, Listed string
	ID           identity
	// WorkDir is the working directory of the program that last saw it.
	WorkDir string
	// Modified is its time of modification when it was last seen, in Unix nanoseconds.
	Modified int64
	// Opening is its first bytes, read or not. Unlike a hash, they can be compared
	// with a copy that is shorter.
	Opening string

	// Offset and Lines say how much has been read. The offset is in unpacked bytes.
	Offset, Lines int64
	// Head and Tail are the hashes of the first and the last window of what has been read.
	Head, Tail uint64
	// Unended says that the last line was taken without its line break, which may yet come.
	Unended bool
	// Unread says that the file had more lines.
	Unread bool
	// Packed is the size of a gzip file that has been read to its end.
	Packed int64

	// Rotated says that the file has had another name, so its writer may be done with it.
	Rotated bool
	// Copy says that the file is a rotated copy, which may lack the last lines that were read.
	Copy bool
	// Replaced says that the file with this ID now holds something else.
	Replaced bool
	// Gone is the Unix time in nanoseconds at which the file was missed, or zero.
	Gone int64
}

// begins reports whether content starts with the first window of what has been
// read or, if that is nothing, with what has been seen.
func (p *position) begins(content []byte) bool {
	if p.Offset == 0 {
		return strings.HasPrefix(openingOf(content), p.Opening)
	}
	n := min(p.Offset, window)
	return int64(len(content)) >= n && xxh3.Hash(content[:n]) == p.Head
}

// mayBegin is begins for content that may have been cut short.
func (p *position) mayBegin(content []byte) bool {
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

// tracked is a file that the source knows of.
type tracked struct {
	position
	key    string
	stored position // As it was last handed over for a commit.

	// The rest is known only while the source is open.
	info    fs.FileInfo // From the last look at it. Nil if it has not been found.
	changed time.Time   // When info was last found to differ.
	packed  bool
	file    *os.File
	unzip   *unzipper
	seen    int       // The last survey that found it.
	awaited int       // The last survey that saw it perhaps being rewritten.
	settled bool      // It has been read as far as info says.
	partial bool      // It ends in part of a line.
	warning string    // What to log if it goes quiet as it is.
	missed  time.Time // When this process first missed it.
	layout  Layout
	stall   stall
}

func (t *tracked) quiet() bool { return time.Since(t.changed) > quietAfter }

func (t *tracked) close() {
	if t.file != nil {
		_ = t.file.Close() // It was only read.
		t.file, t.unzip, t.layout = nil, nil, nil
	}
}
