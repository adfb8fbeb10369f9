package file

import (
	"errors"
	"io/fs"
	"os"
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

// list returns the paths that match. A file that has the very name wins, so that
// a name such as "data[1].txt" needs no escapes.
func (p *pattern) list() ([]string, error) {
	if info, err := os.Stat(p.literal); err == nil {
		if info.IsDir() {
			return nil, batch.Errorf(batch.ErrInvalid, "%s is a directory: name its files with a glob, such as '%s'", p.given, filepath.Join(p.given, "*"))
		}
		return []string{p.literal}, nil
	}
	paths, err := doublestar.Glob(os.DirFS(p.base), p.glob, doublestar.WithFailOnIOErrors(), doublestar.WithFilesOnly(), doublestar.WithNoHidden())
	if errors.Is(err, doublestar.ErrBadPattern) {
		return nil, batch.Errorf(batch.ErrInvalid, "%s is no file, and no well-formed glob", p.given)
	}
	for i, path := range paths {
		paths[i] = filepath.Join(p.base, filepath.FromSlash(path))
	}
	slices.Sort(paths)
	return paths, err
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
