package file

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/tine/tine/batch"
)

// A file's content is its bytes, decompressed, without any leading NULs. Such NULs are called a hole. They appear
// when a file is truncated and its writer continues at the old offset.

const gzipMagic = "\x1f\x8b"

// gzipBuffer is how much of a gzip file is read at once.
const gzipBuffer = 32 << 10

const cutOffWarning = "a gzip file is cut off; waiting for the rest"

var errChanged = errors.New("the file has just changed: try again")

// content is a snapshot of a file's identity and first bytes, through which the rest can be read.
type content struct {
	path    string
	info    fs.FileInfo
	id      identity
	gzipped bool
	hole    int64
	head    []byte // At most hashSpan bytes.
}

// probePath takes a snapshot of a file. hole is the number of leading NULs that it had before, which saves reading
// them again.
func probePath(path string, info fs.FileInfo, hole int64) (*content, error) {
	if !info.Mode().IsRegular() {
		return nil, batch.Errorf(batch.ErrInvalid,
			"%s is a pipe or a device, which cannot be read again after a crash: save it to a file first", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return probeFile(path, f, hole)
}

func probeFile(path string, f *os.File, hole int64) (*content, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	c := &content{path: path, info: info, id: identify(f, info)}
	var magic, before [2]byte
	_, _ = f.ReadAt(magic[:], 0) // The reads below report any error.
	c.gzipped = string(magic[:]) == gzipMagic
	if n, _ := f.ReadAt(before[:], max(0, hole-2)); hole > hashSpan && n == 2 && magic == before && before[0]|before[1] == 0 {
		c.hole = hole
	}
	r, err := c.from(context.Background(), f, 0)
	if err == nil {
		err = c.readHead(bufio.NewReader(r))
	}
	if errors.As(err, new(*fs.PathError)) { // Damage to a gzip file is reported when it is read.
		return nil, err
	}
	return c, nil
}

func (c *content) readHead(r *bufio.Reader) error {
	for {
		head, err := r.Peek(r.Size())
		nuls := len(head) - len(bytes.TrimLeft(head, "\x00"))
		if nuls == 0 || c.hole == 0 && unsupportedFormat(openingOf(head)) != "" {
			c.head = slices.Clone(head[:min(len(head), hashSpan)])
			return err
		}
		c.hole += int64(nuls)
		_, _ = r.Discard(nuls) // They are in the buffer.
	}
}

func (t *trackedFile) content() *content {
	return &content{path: t.Path, info: t.info, id: t.ID, gzipped: t.gzipped, hole: t.Hole, head: []byte(t.Opening)}
}

// from returns a reader of the content from an offset on. A gzip file is read only up to its size in the snapshot.
func (c *content) from(ctx context.Context, f *os.File, offset int64) (io.Reader, error) {
	if !c.gzipped {
		return io.NewSectionReader(f, c.hole+offset, math.MaxInt64), nil
	}
	r, err := gzip.NewReader(bufio.NewReaderSize(io.NewSectionReader(f, 0, c.info.Size()), gzipBuffer))
	if err != nil {
		return nil, err
	}
	return r, discard(ctx, r, c.hole+offset)
}

// discard skips n bytes of r. Reaching the end of r first is not an error.
func discard(ctx context.Context, r io.Reader, n int64) error {
	for n > 0 && ctx.Err() == nil {
		passed, err := io.CopyN(io.Discard, r, min(n, 4<<20))
		if err == io.EOF { //nolint:errorlint // A gzip file that is cut off has another error.
			return nil
		} else if err != nil {
			return err
		}
		n -= passed
	}
	return ctx.Err()
}

// read opens the file, and passes its content from an offset on to a function.
func (c *content) read(ctx context.Context, offset int64, use func(io.Reader) error) error {
	f, err := os.Open(c.path)
	if isAbsent(err) {
		return errChanged
	} else if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !os.SameFile(info, c.info) {
		return errors.Join(errChanged, err)
	}
	r, err := c.from(ctx, f, offset)
	if err == nil {
		err = use(r)
	}
	return c.wrapGzipError(err)
}

// wrapGzipError gives the kind [batch.ErrCorrupt] to an error that came from unpacking.
func (c *content) wrapGzipError(err error) error {
	interrupted := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	if err == nil || !c.gzipped || interrupted || errors.As(err, new(*fs.PathError)) {
		return err
	}
	return batch.Errorf(batch.ErrCorrupt, "%s is a gzip file that is damaged or cut off (%w): replace it with a whole one", c.path, err)
}

// peek returns up to size bytes from an offset on.
func (c *content) peek(ctx context.Context, offset, size int64) (data []byte, err error) {
	err = c.read(ctx, offset, func(r io.Reader) error {
		data, err = io.ReadAll(io.LimitReader(r, size))
		return err
	})
	return data, err
}

// readFingerprint computes the fingerprint of the content up to an offset or a number of lines, whichever comes
// first. rest is the number of bytes after that, counted up to more. If visit is not nil, it is called with the
// hash of each line. A line never has to fit in memory.
func (c *content) readFingerprint(
	ctx context.Context, offset, lines, more int64, visit func(line int64, hash uint64),
) (p fingerprint, rest int64, err error) {
	p.Opening = openingOf(c.head)
	f := framingOf(p.Opening)
	err = c.read(ctx, 0, func(r io.Reader) error {
		size := int64(maxBlock)
		if !c.gzipped {
			size = min(size, max(minBlock, c.info.Size()))
		}
		in := bufio.NewReaderSize(r, int(size)&^1)
		var read []byte
		for p.Offset < offset && (p.Lines < lines || p.Unended) && ctx.Err() == nil {
			data, err := in.Peek(int(min(int64(in.Size()), offset-p.Offset)))
			if err != nil && err != io.EOF {
				return err
			} else if len(data) == 0 {
				break
			}
			end, n := p.split(f, data, lines-p.Lines, visit)
			known := min(len(read), hashSpan)
			read = append(append(read[:0], read[len(read)-known:]...), data[:end]...)
			p.advance(read, known, n)
			_, _ = in.Discard(end) // They are in the buffer.
		}
		rest, err = io.Copy(io.Discard, io.LimitReader(in, more))
		return errors.Join(err, ctx.Err())
	})
	return p, rest, err
}

// split returns where the next lines of data end, and how many they are, up to maxLines. The end is inside a line
// only if data has no line break.
func (p *fingerprint) split(f framing, data []byte, maxLines int64, visit func(int64, uint64)) (end, lines int) {
	if p.Offset == 0 {
		end = min(len(data), len(f.bom))
	} else if p.Unended {
		line, _ := f.first(data)
		return len(line), 0
	}
	body := data[end:]
	size, lines, _ := f.cut(body, int(min(maxLines, math.MaxInt)), math.MaxInt)
	if lines == 0 && len(body) > 0 {
		size, lines = len(body), 1
	}
	for i := 1; visit != nil && i <= lines; i++ {
		var line []byte
		line, body = f.first(body)
		visit(p.Lines+int64(i), hashLine(f, line, p.Lines+int64(i)))
	}
	return end + size, lines
}

// gzipReader is an [io.ReaderAt] over a gzip stream. Offsets must never decrease, and must not skip past what has
// been read. It unpacks straight into the caller's slice and keeps that, so the caller must not change it afterwards.
type gzipReader struct {
	r     io.Reader
	start int64 // The offset of buf.
	buf   []byte
	err   error
}

func (u *gzipReader) ReadAt(p []byte, offset int64) (int, error) {
	u.buf = u.buf[offset-u.start:]
	u.start = offset
	n := copy(p, u.buf)
	for n < len(p) && u.err == nil {
		var more int
		more, u.err = u.r.Read(p[n:])
		n += more
		u.buf = p[:n]
	}
	if n < len(p) {
		return n, u.err
	}
	return len(p), nil
}

func unchanged(a, b fs.FileInfo) bool {
	return a != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
