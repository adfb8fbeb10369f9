package app

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9/logging"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/connect/generate"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/internal/stores"
)

// Input gives the program the flag --input, and returns the records of what it names:
// the lines of files and globs, as for [file.Lines], for which the flag may be repeated; or
// one URL, as for [redisstream.Data] or [kafka.Values]. Call Input once, before [Main].
func Input() batch.Source[string] { return newInput() }

// InputOrGenerated is [Input] with a second flag, for demos: --generate RATE takes the place
// of --input, and gives that many lines a second, as for [generate.Records].
func InputOrGenerated(line func(n int64) string) batch.Source[string] {
	in := newInput()
	in.line = line
	flag.UintVar(&in.rate, "generate", 0, "make up input at this `rate`, in lines a second, in place of --input")
	return in
}

func newInput() *input {
	in := &input{}
	flag.Var(in, "input", "a `file` or a quoted glob to read, which may be repeated; "+
		"or redis://HOST:PORT?stream=NAME, or kafka://HOST:PORT/TOPIC")
	flag.IntVar(&in.maxLineMiB, "max-line", file.DefaultMaxLine>>20, "most `MiB` in a line of the input")
	return in
}

type input struct {
	patterns   []string
	maxLineMiB int
	line       func(n int64) string
	rate       uint
}

func (in *input) String() string { return strings.Join(in.patterns, " ") }

// Set leaves refusals to check: package flag would echo a URL, password and all.
func (in *input) Set(pattern string) error {
	in.patterns = append(in.patterns, pattern)
	return nil
}

func (in *input) check() error {
	switch {
	case in.rate > 0 && len(in.patterns) > 0:
		return errors.New("give --input or --generate, not both")
	case in.rate > 0:
		return nil
	case in.line != nil && len(in.patterns) == 0:
		return errors.New("--input is missing: give a file or a glob, or --generate RATE")
	}
	for _, pattern := range in.patterns {
		switch scheme := strings.ToLower(stores.Scheme(pattern)); {
		case scheme == "":
		case len(in.patterns) > 1:
			return errors.New("a URL must be the only --input")
		case isKafka(pattern):
			return kafka.CheckSource(pattern)
		case !isRedis(pattern):
			return fmt.Errorf("there is no source for %s:// URLs: give --input a file, a glob, or a redis:// or kafka:// URL", scheme)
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

func isKafka(url string) bool {
	return slices.Contains([]string{"kafka", "kafkas"}, strings.ToLower(stores.Scheme(url)))
}
func isRedis(url string) bool {
	return slices.Contains([]string{"redis", "rediss"}, strings.ToLower(stores.Scheme(url)))
}

func (in *input) source() batch.Source[string] {
	switch {
	case in.rate > 0:
		return generate.Records(in.line).PerSecond(float64(in.rate))
	case len(in.patterns) != 1:
	case isKafka(in.patterns[0]):
		return kafka.Values(in.patterns[0])
	case isRedis(in.patterns[0]):
		logging.Disable() // The client would repeat each error that Tine reports.
		return redisstream.Data(in.patterns[0])
	}
	return file.Lines(in.patterns...).MaxLine(in.maxLineMiB << 20)
}

func (in *input) Open(ctx context.Context, from batch.Resume) (batch.Reader[string], error) {
	return in.source().Open(ctx, from)
}

func (in *input) Sharing() batch.Sharing[string] { return batch.SharingOf(in.source()) }
