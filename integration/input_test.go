//go:build unix

package integration

import (
	"os"
	"strings"
	"testing"
)

func TestDrainNeedsAMatch(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "one\n")
	w.drain("wordcount").exits(0)
	w.run("wordcount", "--input", "typo/*.txt", "--drain").exits(1).prints("").says("no file matches", "typo/*.txt")

	w.drain("wordcount").exits(0)
	w.holds("counts", table{"one": 1})
}

func TestInputIsADirectory(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.must(os.Mkdir(w.path("logs"), 0o700))
	w.run("wordcount", "--input", "logs", "--drain").exits(1).says("is a directory", "logs/*")
}

func TestLineOverTheLimit(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "before\nlong"+strings.Repeat(" ", 1<<20)+"line\nafter\n")
	w.drain("wordcount", "--max-line", "1").exits(1).prints("").says("a.txt:2", "1 MiB", "--max-line")

	w.drain("wordcount", "--max-line", "2").exits(0)
	w.holds("counts", table{"before": 1, "long": 1, "line": 1, "after": 1})
}

func TestDefaultLineLimit(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", strings.Repeat(" ", 16<<20+1)+"\n")
	w.drain("wordcount").exits(1).says("a.txt:1", "16 MiB")
}
