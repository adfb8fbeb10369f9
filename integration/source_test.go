//go:build unix

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (w workspace) seek(args ...string) result {
	w.t.Helper()
	return w.run("tine", append([]string{"source", "seek", "--source", "lines"}, args...)...)
}

// obey gives a shell the seek command that a failed run has named.
func (w workspace) obey(failed result) result {
	w.t.Helper()
	_, rest, _ := strings.Cut(failed.exits(1).says("`tine source seek ").stderr, "`tine ")
	args, _, _ := strings.Cut(rest, "`")
	return w.run("/bin/sh", "-c", `"$0" `+args, filepath.Join(binaries, "tine")).exits(0)
}

func TestSeekGivesUpALostFileByTheCommandInTheError(t *testing.T) {
	t.Parallel()
	const name = "it's $a (b).txt"
	w, flags := newWorkspace(t), []string{"--state", "my state.db", "--name", "trial"}
	w.write(name, "one\ntwo\nthree\nfour\n")
	w.write("other.txt", "other\n")
	w.drain("wordcount", flags...).exits(0)
	w.append(name, "five\nsix\n")
	w.seek("--state", "my state.db", "--partition", name, "--to", "6").exits(0)
	w.must(os.Remove(w.path(name)))
	w.run("tine", "source", "list", "--state", "my state.db").exits(0).shows("source lines\n",
		"  "+name+": gone with lines unread, counted up to line 5\n", "  other.txt: present, counted up to line 1\n")

	w.obey(w.drain("wordcount", flags...)).prints(name + ": gave up its lost lines, from 6 on\n")
	w.drain("wordcount", flags...).exits(0)
	w.holds("counts", table{"one": 1, "two": 1, "three": 1, "four": 1, "other": 1}, "--state", "my state.db")
}

func TestSeekGivesUpAllLostFiles(t *testing.T) {
	t.Parallel()
	w, want := counted(t)
	for _, name := range []string{"b.txt", "c.txt"} {
		w.write(name, name+"\nunread\n")
		w.seek("--partition", name, "--to", "2").exits(0)
		w.must(os.Remove(w.path(name)))
	}
	w.drain("wordcount").exits(1).says("b.txt was deleted")
	w.seek("--lost").exits(0).prints("b.txt: gave up its lost lines, from 2 on\nc.txt: gave up its lost lines, from 2 on\n")
	w.seek("--lost").exits(0).prints("nothing to skip\n")
	w.drain("wordcount").exits(0)
	w.holds("counts", want)
}

func TestSeekPassesALongLine(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "before\n")
	w.drain("wordcount").exits(0)
	w.append("a.txt", strings.Repeat("x", 2<<20)+"\nafter\n")
	w.obey(w.drain("wordcount", "--max-line", "1")).prints("a.txt: skipped line 2; goes on at line 3\n")
	w.drain("wordcount", "--max-line", "1").exits(0)
	w.holds("counts", table{"before": 1, "after": 1})
}

func TestSeekTakesAnEditedFile(t *testing.T) {
	t.Parallel()
	w, text, want := newWorkspace(t), "", table{"typo": 1, "new": 1}
	for letter := range strings.SplitSeq("abcdefghijkl", "") {
		text, want[letter] = text+letter+"\n", 1
	}
	w.write("a.txt", text+"typo\n")
	w.drain("wordcount").exits(0)
	w.write("a.txt", text+"mended\n")
	w.obey(w.drain("wordcount")).shows("took the edited file", "line 14")
	w.append("a.txt", "new\n")
	w.drain("wordcount").exits(0)
	w.holds("counts", want)
}

func TestSeekMistakeChangesNothing(t *testing.T) {
	t.Parallel()
	w, _ := counted(t)
	w.refuses(w.seek, []mistake{
		{"", 2, "--lost"},
		{"--partition a.txt", 2, "--to"},
		{"--lost --to end", 2, "either"},
		{"--partition a.txt --to 0", 2, "from 1 on"},
		{"--partition a.txt --to 1", 1, "tine state restore"},
		{"--partition a.txt --to 3", 1, "ends at line 1"},
		{"--partition b.txt --to end", 1, "tine source list"},
		{"--lost --source line", 1, `no source "line"`},
	})
}
