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
	// Former is where one matched it before that.
	Former string `cbor:",omitempty"`
	ID     identity
	// WorkDir is the working directory of the program that last saw it.
	WorkDir string
	// Modified is its time of modification when it was last seen, in Unix nanoseconds.
	Modified int64
	// Hole is the number of NULs before its content.
	Hole int64 `cbor:",omitempty"`

	// Unread says that the file had more lines, and Seen how long its content was, if that is known.
	Unread bool
	Seen   int64 `cbor:",omitempty"`
	// Recalled is how far it had been read by commits that the store has lost.
	Recalled int64 `cbor:",omitempty"`
	// Failed says that a batch with those lines has failed, so the file may have been mended since.
	Failed bool `cbor:",omitempty"`
	// Skipped says that a seek has passed the line that is unended, so the rest of it is passed too.
	Skipped bool `cbor:",omitempty"`
	// Verified is the size of a gzip file whose checksums are right, and Packed that of one that has been read.
	Verified int64 `cbor:",omitempty"`
	Packed   int64

	// Rotated says that the file has had another name, so its writer may be done with it.
	Rotated bool
	// Copy says that the file is a copy that ends within what was read.
	Copy bool
	// Replaced says that the file with this ID now holds something else.
	Replaced bool
	// Follows is the key of the file whose path this one took, while it is too short to rule out an edit of that.
	Follows string `cbor:",omitempty"`
	// Gone is the Unix time in nanoseconds at which the file was missed, or zero.
	Gone int64
}

// tracked is a file that the source knows of.
type tracked struct {
	position
	key    string
	stored position // As it was last handed over for a commit.

	// The rest is known only while the source is open.
	info    fs.FileInfo // From the last look at it. Nil if it has not been found.
	changed time.Time   // When info was last found to differ.
	written time.Time   // Its time of modification then.
	checkAt time.Time   // When all that was read may be checked again, though the file has only grown.
	packed  bool
	file    *os.File
	unzip   *unzipper
	seen    int       // The last survey that found it.
	settled bool      // It has been read as far as info says.
	partial bool      // It ends in part of a line.
	warning string    // What to log if it goes quiet as it is.
	warned  time.Time // What changed was when that was logged.
	missed  time.Time // When this process first missed it.
	layout  Layout
	stall   stall
}

// quiet reports whether the file has been watched for a while, and has not changed.
func (t *tracked) quiet() bool { return time.Since(t.changed) > quietAfter }

// fresh reports whether the file was written a moment ago.
func (t *tracked) fresh() bool {
	return max(time.Since(t.changed), time.Since(t.written)) < moment
}

// refresh notes a change since the last survey, which may be long ago if other files had a backlog.
func (t *tracked) refresh() {
	if info, err := t.file.Stat(); err == nil && !unchanged(t.info, info) {
		t.changed = time.Now()
		t.written = info.ModTime()
	}
}

func (t *tracked) close() {
	if t.file != nil {
		_ = t.file.Close() // It was only read.
		t.file, t.unzip, t.layout = nil, nil, nil
	}
}
