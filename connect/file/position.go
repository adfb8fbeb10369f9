package file

import (
	"io/fs"
	"os"
	"time"
)

// identity tells files apart across renames. An inode is used again as soon as
// its file is gone, so the time of birth goes with it where the system has one.
// The device is left out, since its number can change at a reboot.
type identity struct {
	Inode uint64
	Birth int64
}

// position is what is stored for a file, as CBOR.
type position struct {
	fingerprint
	// Path is where the file was last seen, and Listed where a pattern last matched it.
	Path, Listed string
	// Former is the previous value of Listed.
	Former string `cbor:",omitempty"`
	ID     identity
	// WorkDir is the working directory of the program that last saw it.
	WorkDir string
	// Modified is its time of modification when it was last seen, in Unix nanoseconds.
	Modified int64
	// Hole is the number of NULs before its content.
	Hole int64 `cbor:",omitempty"`

	// Unread is true if the file had lines after Offset. Seen is the length of its content then, if known.
	Unread bool
	Seen   int64 `cbor:",omitempty"`
	// Recalled is the offset reached by commits that the store has since lost.
	Recalled int64 `cbor:",omitempty"`
	// Failed is true if a batch with the unread lines has failed, so the user may have corrected them since.
	Failed bool `cbor:",omitempty"`
	// Skipped is true if a seek skipped the unended last line, so the rest of that line is skipped too.
	Skipped bool `cbor:",omitempty"`
	// Verified is a gzip file's size when its checksums were verified. Packed is its size when it was read to the
	// end.
	Verified int64 `cbor:",omitempty"`
	Packed   int64

	// Rotated says that the file has had another name, so its writer may be done with it.
	Rotated bool
	// Copy says that the file is a copy that ends within what was read.
	Copy bool
	// Replaced says that the file with this ID now holds something else.
	Replaced bool
	// Follows is the key of the file that had this path before. It is set while this file is too short to rule out
	// that it is an edit of that one.
	Follows string `cbor:",omitempty"`
	// Gone is the Unix time in nanoseconds at which the file was missed, or zero.
	Gone int64
}

// trackedFile is a file that the source knows: its stored position, and its state in this process.
type trackedFile struct {
	position
	key    string
	stored position // As it was last handed over for a commit.

	// The rest is known only while the source is open.
	info     fs.FileInfo // From the last scan. Nil if the file was not found.
	changed  time.Time   // When info was last found to differ.
	written  time.Time   // Its time of modification then.
	checkAt  time.Time   // If the file has only grown, the earliest time to checksum it again.
	gzipped  bool
	file     *os.File
	gunzip   *gzipReader
	lastScan int       // The number of the last scan that found it.
	caughtUp bool      // It has been read up to the size in info.
	partial  bool      // It ends in part of a line.
	warning  string    // What to log if the file stays as it is.
	warned   time.Time // The value of changed when the warning was logged.
	missed   time.Time // When this process first missed it.
	layout   Layout
	stall    stall
}

// quiet reports whether the file has been watched for a while, and has not changed.
func (t *trackedFile) quiet() bool { return time.Since(t.changed) > quietAfter }

// justWritten reports whether the file was written a moment ago.
func (t *trackedFile) justWritten() bool {
	return max(time.Since(t.changed), time.Since(t.written)) < writeGrace
}

// refresh notes a change since the last scan, which may be long ago if other files had a backlog.
func (t *trackedFile) refresh() {
	if info, err := t.file.Stat(); err == nil && !unchanged(t.info, info) {
		t.changed = time.Now()
		t.written = info.ModTime()
	}
}

func (t *trackedFile) close() {
	if t.file != nil {
		_ = t.file.Close() // It was only read.
		t.file, t.gunzip, t.layout = nil, nil, nil
	}
}
