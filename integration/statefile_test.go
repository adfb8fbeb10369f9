//go:build unix

package integration

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestStateFileInUse(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "ann,5\nmalformed\n")
	holder := w.start("spend", "--input", "*.txt")
	holder.awaitLog("a.txt:2")

	w.drain("spend").exits(1).prints("").says("spend.db", "in use by another process")
	w.state("dump", "--table", "totals").exits(1).prints("").says("in use by another process")
	w.state("drop", "--table", "totals", "--yes").exits(1).says("in use by another process")

	holder.signal(syscall.SIGTERM)
	holder.wait().exits(0)
	w.holds("totals", table{"ann": 5})
}

func TestUnusableStateFileIsLeftAlone(t *testing.T) {
	t.Parallel()
	source := newWorkspace(t)
	words.feed(source, rand.New(rand.NewPCG(1, 2)), 5000, table{})
	source.drain("wordcount", "--state", "whole.db").exits(0)
	whole, metaPages := source.read("whole.db"), 2*os.Getpagesize()

	for _, c := range []struct{ name, content, says string }{
		{"short text", "not a database\n", "no Tine state file"},
		{"long text", strings.Repeat("not a database\n", 10_000), "no Tine state file"},
		{"cut off", whole[:2*metaPages], "damaged"},
		{"start erased", strings.Repeat("\x00", metaPages) + whole[metaPages:], "damaged"},
		{"rest erased", whole[:metaPages] + strings.Repeat("\x00", len(whole)-metaPages), "damaged"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t).with("TINE_STATE=bad.db")
			w.write("a.txt", "one\n")
			w.write("bad.db", c.content)
			w.drain("wordcount").exits(1).prints("").says("bad.db", c.says)
			w.state("dump", "--table", "counts").exits(1).prints("").says("bad.db", c.says)
			if w.read("bad.db") != c.content {
				t.Error("the file was changed")
			}
		})
	}
}

func TestDamagedRowIsNotDumped(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t).with("TINE_STATE=state.db")
	w.write("a.txt", "narwhal\n")
	w.drain("wordcount").exits(0)
	w.write("state.db", strings.ReplaceAll(w.read("state.db"), "narwhal", "narwhol"))
	w.state("dump", "--table", "counts").exits(1).prints("").says("damaged")
}

// drainWithin stands in for a full disk: no file may grow past some blocks, which
// are of 512 or 1,024 bytes, depending on the shell.
func (w workspace) drainWithin(blocks, program string) result {
	w.t.Helper()
	return w.run("/bin/sh", "-c", `ulimit -f "$1" && exec "$2" --input '*.txt' --drain --batch-size 500`, "sh", blocks, filepath.Join(binaries, program))
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	w, want := newWorkspace(t), table{}
	payments.feed(w, rand.New(rand.NewPCG(1, 2)), 1000, want)

	w.drainWithin("4", "spend").exits(1).prints("").says("no room", "spend.db")
	w.lacks(".tine/spend.db")
	w.drain("spend").exits(0)
	before := want.sum()

	payments.feed(w, rand.New(rand.NewPCG(3, 4)), 100_000, want)
	w.drainWithin("1024", "spend").exits(1).prints("").says("no room", "free some disk space")
	if got := w.state("dump", "--table", "totals").table().sum(); got <= before || got >= want.sum() {
		t.Fatalf("the disk should have filled midway from %d to %d cents, and did at %d", before, want.sum(), got)
	}

	w.drain("spend").exits(0)
	w.holds("totals", want)
}
