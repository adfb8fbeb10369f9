package connecttest

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"time"
)

// waitLimit bounds each wait, so that a broken connector fails the test instead of hanging it.
const waitLimit = time.Minute

// tester is the part of [testing.T] that checks use, so that they can be tested in turn.
type tester interface {
	Helper()
	Cleanup(func())
	Context() context.Context
	Output() io.Writer
	Fatalf(format string, args ...any)
}

type check[R any] struct {
	name string
	run  func(R)
}

func logger(t tester) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

func must(t tester, call string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", call, err)
	}
}

// same fails the test if the lists differ. It shows only the first difference, since they can be long.
func same(t tester, what string, got, want []string) {
	t.Helper()
	if slices.Equal(got, want) {
		return
	}
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	t.Fatalf("%s: got %d records, want %d; from index %d on, got %q, want %q",
		what, len(got), len(want), i, got[i:min(i+5, len(got))], want[i:min(i+5, len(want))])
}
