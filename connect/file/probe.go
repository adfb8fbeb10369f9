package file

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/zeebo/xxh3"

	"github.com/tine/tine/batch"
)

// probe is a look at a file: which it is, and how it begins.
type probe struct {
	path   string
	info   fs.FileInfo
	id     identity
	packed bool
	head   []byte // Up to a window of its unpacked content.
}

const gzipMagic = "\x1f\x8b"

func probePath(path string, info fs.FileInfo) (*probe, error) {
	if !info.Mode().IsRegular() {
		return nil, batch.Errorf(batch.ErrInvalid, "%s is a pipe or a device, which cannot be read again after a crash: save it to a file first", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return probeFile(path, f)
}

func probeFile(path string, f *os.File) (*probe, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	p := &probe{path: path, info: info, id: identify(f, info), head: make([]byte, window)}
	n, err := f.ReadAt(p.head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if p.packed = bytes.HasPrefix(p.head[:n], []byte(gzipMagic)); p.packed {
		// Damage is reported when the file is read.
		n = 0
		if r, err := gzip.NewReader(io.NewSectionReader(f, 0, info.Size())); err == nil {
			n, _ = io.ReadFull(r, p.head)
		}
	}
	p.head = p.head[:n]
	return p, nil
}

// continues reports whether the file holds what has been read of another. The
// tail of a gzip file is costly to reach, so that is left to the reader.
func (p *probe) continues(read *position) bool {
	if !read.begins(p.head) && (!read.Copy || len(p.head) == 0 || !read.mayBegin(p.head)) {
		return false
	}
	if p.packed || read.Offset <= window || read.Copy && p.info.Size() < read.Offset {
		return true
	}
	f, err := os.Open(p.path)
	if err != nil {
		return true // It has just moved. The reader checks again in any case.
	}
	defer f.Close()
	tail := make([]byte, window)
	n, _ := f.ReadAt(tail, read.Offset-window)
	now, err := f.Stat()
	return err == nil && !os.SameFile(now, p.info) || xxh3.Hash(tail[:n]) == read.Tail
}

func unchanged(a, b fs.FileInfo) bool {
	return a != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
