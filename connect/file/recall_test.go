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
		"grown, then cut back":  {func(dir string) error { return os.Truncate(dir+"/a", 3) }, true},
		"grown, then cut short": {func(dir string) error { return os.Truncate(dir+"/a", 4) }, true},
		"new, then emptied":     {func(dir string) error { return os.Truncate(dir+"/b", 0) }, true},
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

func TestEndThatAFileHasLostCanBeGivenUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a")
	dir := filepath.Dir(path)
	write := func(text string) error { return os.WriteFile(path, []byte(text), 0o600) }
	err := write("a1\n")
	_, positions, first := drainFrom(dir, nil, nil)
	err = errors.Join(err, first, write("a1\na2\na3\n"))
	_, reached, second := drainFrom(dir, positions, nil)
	recalled, third := file.Recall(positions, reached)
	if err := errors.Join(err, second, third, os.Truncate(path, 6)); err != nil {
		t.Fatal(err)
	}
	maps.Copy(positions, recalled)
	if _, _, err := drainFrom(dir, positions, nil); !errors.Is(err, batch.ErrLostInput) {
		t.Fatalf("got %v, want lost input", err)
	}
	skipped, _, err := file.Seek(t.Context(), positions, path, file.End)
	if err != nil {
		t.Fatal(err)
	}
	maps.Copy(positions, skipped)
	if lines, _, err := drainFrom(dir, positions, nil); fmt.Sprint(lines, err) != "[a2] <nil>" {
		t.Errorf("got %q and %v", lines, err)
	}
}
