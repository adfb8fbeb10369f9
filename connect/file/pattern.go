package file

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tine/tine/batch"
)

// pattern is a path or a glob, made absolute.
type pattern struct {
	given   string
	literal string
	// base is the directory above the first wildcard, and glob the rest, with slashes.
	base, glob string
}

func newPattern(given string) (p *pattern, err error) {
	if given == "" {
		return nil, batch.Errorf(batch.ErrInvalid, "the path of the input is empty")
	}
	p = &pattern{given: given}
	if p.literal, err = filepath.Abs(given); err != nil {
		return nil, err
	}
	p.base, p.glob = doublestar.SplitPattern(filepath.ToSlash(filepath.Clean(given)))
	p.base, err = filepath.Abs(filepath.FromSlash(p.base))
	return p, err
}

// covers reports whether the pattern would list a file at this path.
func (p *pattern) covers(path string) bool {
	rel, err := filepath.Rel(p.base, path)
	return path == p.literal || err == nil && filepath.IsLocal(rel) && doublestar.MatchUnvalidated(p.glob, filepath.ToSlash(rel))
}

// list returns the paths that match. A file with exactly the given name takes precedence, so that a name such as
// "data[1].txt" needs no escapes.
func (p *pattern) list() ([]string, error) {
	if info, err := os.Stat(p.literal); err == nil {
		if info.IsDir() {
			return nil, batch.Errorf(batch.ErrInvalid, "%s is a directory: name its files with a glob, such as '%s'",
				p.given, filepath.Join(p.given, "*"))
		}
		return []string{p.literal}, nil
	}
	paths, err := doublestar.Glob(tree(p.base), p.glob, doublestar.WithFailOnIOErrors(),
		doublestar.WithFilesOnly(), doublestar.WithNoHidden())
	if errors.Is(err, doublestar.ErrBadPattern) {
		return nil, batch.Errorf(batch.ErrInvalid, "%s is no file, and no well-formed glob", p.given)
	}
	for i, name := range paths {
		paths[i] = tree(p.base).path(name)
	}
	slices.Sort(paths)
	return paths, err
}

// tree is the file system that a glob searches. Unlike [os.DirFS], it accepts names that are not UTF-8, and one
// odd entry does not end the search.
type tree string

func (t tree) path(name string) string { return filepath.Join(string(t), filepath.FromSlash(name)) }

func (t tree) Open(name string) (fs.File, error) { return os.Open(t.path(name)) }

func (t tree) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(t.path(name))
	if isAbsent(err) {
		return nil, fs.ErrNotExist
	}
	return entries, err
}

// Stat hides a link to a directory above it, which ** would follow without end.
func (t tree) Stat(name string) (fs.FileInfo, error) {
	info, err := os.Stat(t.path(name))
	if isAbsent(err) {
		return nil, fs.ErrNotExist
	}
	for err == nil && info.IsDir() && name != path.Dir(name) {
		name = path.Dir(name)
		if above, err := os.Stat(t.path(name)); err == nil && os.SameFile(above, info) {
			return nil, fs.ErrNotExist
		}
	}
	return info, err
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
