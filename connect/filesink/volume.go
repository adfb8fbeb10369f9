package filesink

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"github.com/tine/tine/batch"
)

// volume is all that the sink asks of a file system, so that tests can fail or pause each step.
type volume interface {
	List(dir string) ([]string, error)
	Mkdir(dir string) error
	Sync(dir string) error
	Create(path string) (file, error)
	// Rename is atomic, and does not replace a directory that has entries.
	Rename(from, to string) error
	RemoveAll(path string) error
}

type file interface {
	io.WriteCloser
	Sync() error
}

type disk struct{}

func (disk) Mkdir(dir string) error       { return os.Mkdir(dir, 0o777) }
func (disk) Rename(from, to string) error { return os.Rename(from, to) }
func (disk) RemoveAll(path string) error  { return os.RemoveAll(path) }

func (disk) Create(path string) (file, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

func (disk) List(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

func (disk) Sync(dir string) error {
	if runtime.GOOS == "windows" { // Windows cannot sync a directory.
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// classifyError gives a file system error its kind. A disk that is full, failing or gone is a transient error.
func classifyError(err error) error {
	_, onPath := errors.AsType[*fs.PathError](err)
	_, onLink := errors.AsType[*os.LinkError](err)
	switch {
	case !onPath && !onLink:
		return err
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR),
		errors.Is(err, syscall.ENAMETOOLONG), errors.Is(err, syscall.EINVAL):
		return batch.Errorf(batch.ErrInvalid, "%w: give the sink a directory that this user can write to", err)
	}
	return batch.Mark(batch.ErrTransient, err)
}
