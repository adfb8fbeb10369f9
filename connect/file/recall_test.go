package file_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
)

// drainFrom reads a directory to its end, and returns the lines and the new positions.
func drainFrom(dir string, positions, reached map[string][]byte) (lines []string, after map[string][]byte, err error) {
	after = map[string][]byte{}
	maps.Copy(after, positions)
	from := batch.Resume{Positions: positions, Reached: reached, Drain: true, Logger: slog.New(slog.DiscardHandler)}
	r, err := file.Lines(filepath.Join(dir, "*")).Open(context.Background(), from)
	if err != nil {
		return nil, nil, err
	}
	for cut := (batch.Cut{More: true}); cut.More && err == nil; maps.Copy(after, cut.Positions) {
		cut, err = r.Read(context.Background(), batch.Limit{Records: 100, Bytes: 1 << 20}, func(b batch.Block[string]) (err error) {
			lines, err = b.Decode(lines)
			return err
		})
	}
	slices.Sort(lines)
	return lines, after, errors.Join(err, r.Close())
}

func TestStoreThatGoesBackNeedsTheLinesThatItHadRead(t *testing.T) {
	for name, c := range map[string]struct {
		then func(dir string) error
		lost bool
	}{
		"all is there":          {func(string) error { return nil }, false},
		"renamed":               {func(dir string) error { return os.Rename(dir+"/b", dir+"/b.1") }, false},
		"finished, then gone":   {func(dir string) error { return os.Remove(dir + "/c") }, false},
		"grown, then gone":      {func(dir string) error { return os.Remove(dir + "/a") }, true},
		"new, then gone":        {func(dir string) error { return os.Remove(dir + "/b") }, true},
		"new, then overwritten": {func(dir string) error { return os.WriteFile(dir+"/b", []byte("other\n"), 0o600) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write := func(name, text string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600) }
			err := errors.Join(write("a", "a1\n"), write("c", "c1\n"))
			_, older, first := drainFrom(dir, nil, nil)
			err = errors.Join(err, first, write("a", "a1\na2\n"), write("b", "b1\n"))
			_, reached, second := drainFrom(dir, older, nil)
			if err := errors.Join(err, second, c.then(dir)); err != nil {
				t.Fatal(err)
			}

			lines, _, err := drainFrom(dir, older, reached)
			if errors.Is(err, batch.ErrLostInput) != c.lost || !c.lost && fmt.Sprint(lines, err) != "[a2 b1] <nil>" {
				t.Errorf("got %q and %v", lines, err)
			}
		})
	}
}
