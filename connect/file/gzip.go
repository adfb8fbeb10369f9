package file

import (
	"compress/gzip"
	"errors"
	"io"
	"math"
	"slices"
)

// unzipper reads a gzip file at offsets that never fall.
type unzipper struct {
	packed *io.SectionReader
	r      *gzip.Reader
	start  int64 // The offset of buf.
	buf    []byte
	err    error
}

// errSeeking says that the offset is still some way off. A large file takes many
// calls, so that no batch runs out of time.
var errSeeking = errors.New("still seeking")

const seekBytes = 32 << 20

func newUnzipper(f io.ReaderAt) *unzipper {
	u := &unzipper{packed: io.NewSectionReader(f, 0, math.MaxInt64)}
	u.r, u.err = gzip.NewReader(u.packed)
	return u
}

// ReadAt fails with io.EOF at the end, and with io.ErrUnexpectedEOF if that is missing.
func (u *unzipper) ReadAt(p []byte, offset int64) (int, error) {
	drop := min(offset-u.start, int64(len(u.buf)))
	u.buf, u.start = u.buf[drop:], u.start+drop
	if u.start < offset && u.err == nil {
		var n int64
		n, u.err = io.CopyN(io.Discard, u.r, min(offset-u.start, seekBytes))
		if u.start += n; u.start < offset && u.err == nil {
			return 0, errSeeking
		}
	}
	u.buf = slices.Grow(u.buf, max(0, len(p)-len(u.buf)))
	for len(u.buf) < len(p) && u.err == nil {
		var n int
		n, u.err = u.r.Read(u.buf[len(u.buf):len(p)])
		u.buf = u.buf[:len(u.buf)+n]
	}
	if n := copy(p, u.buf); n < len(p) {
		return n, u.err
	}
	return len(p), nil
}

// consumed returns how much of the packed file has been read.
func (u *unzipper) consumed() int64 {
	at, _ := u.packed.Seek(0, io.SeekCurrent)
	return at
}
