package file

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/zeebo/xxh3"
)

// A position stored in format 1 has no checksum and no samples. It gets them the next time that a scan finds its
// file intact.

// isFormat1 reports whether p was stored in format 1.
func (p *fingerprint) isFormat1() bool { return p.Lines > 0 && p.Spread == "" }

// countedHole reports whether p counts the file's leading NULs as content, as format 1 did.
func (p *fingerprint) countedHole() bool {
	return p.isFormat1() && strings.HasPrefix(p.Opening, "\x00")
}

// sharesHashedSpan detects an edit of a file whose position is in format 1. If c contains the last hashSpan bytes
// that were read of t, it returns the line at which they end. Otherwise it returns 1 if c has replaced t and has
// the same head, and 0 if not.
func (c *content) sharesHashedSpan(ctx context.Context, t *trackedFile, r relation) (shared int64, err error) {
	if !t.isFormat1() || t.Offset < hashSpan || r == otherPath {
		return 0, nil
	}
	if r == originalGone && t.matchesHead(c.head) {
		shared = 1
	}
	err = c.read(ctx, 0, func(content io.Reader) error {
		var tail []byte
		var line int64
		in := bufio.NewReader(content)
		for ctx.Err() == nil {
			data, err := in.ReadSlice('\n')
			tail = append(tail[max(0, len(tail)-hashSpan):], data...)
			switch {
			case err == nil:
				line++
			case err == io.EOF:
				return nil
			case !errors.Is(err, bufio.ErrBufferFull):
				return err
			}
			if xxh3.Hash(tail[max(0, len(tail)-hashSpan):]) == t.Tail {
				shared = line
			}
		}
		return ctx.Err()
	})
	return shared, err
}
