package file

import (
	"context"

	"github.com/tine/tine/batch"
)

// DefaultMaxLine is the most bytes that a line may have, unless [Source.MaxLine] says otherwise.
const DefaultMaxLine = 16 << 20

// Source is the lines of some files.
type Source struct {
	patterns []string
	maxLine  int
}

// Lines reads the lines of files, and follows them as they grow, appear and are
// rotated. Each pattern is a path or a glob, in which ** matches any directories.
//
// A line ends at LF or CRLF, which is not part of it. A byte-order mark is
// dropped, UTF-16 that has one is decoded, and gzip is unpacked. NULs at the start
// of a line are dropped. Other bytes pass through, UTF-8 or not.
func Lines(patterns ...string) Source { return Source{patterns: patterns, maxLine: DefaultMaxLine} }

// MaxLine sets the most bytes that a line may have. A longer one stops the topology.
func (s Source) MaxLine(bytes int) Source {
	s.maxLine = bytes
	return s
}

// Open implements [batch.Source].
func (s Source) Open(ctx context.Context, from batch.Resume) (batch.Reader[string], error) {
	if len(s.patterns) == 0 || s.maxLine < 1 {
		return nil, batch.Errorf(batch.ErrInvalid, "file.Lines needs a path or a glob, and a line limit above zero")
	}
	c, err := openCatalog(s.patterns, from)
	if err != nil {
		return nil, err
	}
	r := &reader{catalog: c, maxLine: s.maxLine}
	r.ctx, r.cancel = context.WithCancel(ctx)
	return r, nil
}
