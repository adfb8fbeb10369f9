package app

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/internal/stores"
)

// Input gives the program the flag --input, and returns the lines of what it
// names: a file or a glob, as for [file.Lines]. The flag may be repeated. Call
// Input once, before [Main].
func Input() batch.Source[string] {
	in := &input{}
	flag.Var(in, "input", "a `file` or a quoted glob to read; may be repeated")
	flag.IntVar(&in.maxLineMiB, "max-line", file.DefaultMaxLine>>20, "most `MiB` in a line of the input")
	return in
}

type input struct {
	patterns   []string
	maxLineMiB int
}

func (in *input) String() string { return strings.Join(in.patterns, " ") }

// Set leaves refusals to check: package flag would echo a URL, password and all.
func (in *input) Set(pattern string) error {
	in.patterns = append(in.patterns, pattern)
	return nil
}

func (in *input) check() error {
	for _, pattern := range in.patterns {
		if scheme := stores.Scheme(pattern); scheme != "" {
			return fmt.Errorf("there is no source for %s:// URLs: give --input a file or a glob", scheme)
		}
	}
	switch {
	case len(in.patterns) == 0 || slices.Contains(in.patterns, ""):
		return errors.New("--input is missing: give a file or a glob")
	case slices.Contains(in.patterns, "-"):
		return errors.New("give --input a file or a glob: standard input cannot be read again after a crash")
	case in.maxLineMiB < 1 || in.maxLineMiB > 1024:
		return errors.New("--max-line must be from 1 to 1024")
	}
	return nil
}

func (in *input) source() batch.Source[string] {
	return file.Lines(in.patterns...).MaxLine(in.maxLineMiB << 20)
}

func (in *input) Open(ctx context.Context, from batch.Resume) (batch.Reader[string], error) {
	return in.source().Open(ctx, from)
}

func (in *input) Sharing() batch.Sharing[string] { return batch.SharingOf(in.source()) }
