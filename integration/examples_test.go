//go:build unix

package integration

import (
	"strings"
	"testing"
)

func TestWordcountResumes(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "to be or\tnot  to be\r\n\nTo\n")
	w.write("b.txt", "be\n")
	want := table{"be": 3, "to": 2, "To": 1, "not": 1, "or": 1}
	first := w.drain("wordcount").exits(0)
	w.holds("counts", want)

	listed := w.state("list").exits(0).shows("at txid")
	w.drain("wordcount").exits(0).prints(first.stdout)
	w.holds("counts", want)
	w.state("list").prints(listed.stdout)

	w.append("a.txt", "be quick\n")
	w.drain("wordcount").exits(0)
	want["be"], want["quick"] = 4, 1
	w.holds("counts", want)
}

func TestWordcountPrintsTheTopTen(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "l k j i h g f e d c b a\nl l k \x1b[2J \x1b[2J\n")
	ended := w.drain("wordcount").exits(0).prints(`        3  l
        2  "\x1b[2J"
        2  k
        1  a
        1  b
        1  c
        1  d
        1  e
        1  f
        1  g
`)
	if ended.stderr != "" {
		t.Errorf("a run with no terminal and no trouble should log nothing: %v", ended)
	}
}

func TestWordcountSetsOversizedWordsAside(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	longest := strings.Repeat("x", 16<<10)
	w.write("a.txt", longest+" a\na "+longest+"y b\n"+longest+" "+longest+longest+"\n")
	want := table{longest: 2, "a": 2, "b": 1}
	w.drain("wordcount").exits(0).says("dead letters in this run: 2\n", "a.txt:2", "a.txt:3")
	w.holds("counts", want)

	if again := w.drain("wordcount").exits(0); again.stderr != "" {
		t.Errorf("a second run should have no dead letters: %v", again)
	}
	w.holds("counts", want)
}

func TestSpendSetsMalformedLinesAside(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	good := "ann,100\r\n bob , 7 \n\"Lee, Kim\",\"5\"\n\nann,-30\n"
	bad := "no comma\n,5\nann,\nann,1.50\nann,1,2\nann,9223372036854775808\n\"ann,1\n" + strings.Repeat("x", 16<<10+1) + ",1\n"
	w.write("a.txt", good+bad+"bob,1\n")
	want := table{"ann": 70, "bob": 8, "Lee, Kim": 5}
	w.drain("spend").exits(0).
		prints("lines read in this run: 14\ndead letters in this run: 8\n").
		says("a.txt:6", "not of the form user,cents", "a.txt:9", "not a whole number of cents", "a.txt:13")
	w.holds("totals", want)

	w.drain("spend").exits(0).prints("lines read in this run: 0\ndead letters in this run: 0\n")
	w.holds("totals", want)
}

func TestSpendStopsAtAnOverflow(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "ann,9223372036854775807\n")
	w.drain("spend").exits(0)
	w.append("a.txt", "bob,1\nann,1\n")
	w.drain("spend").exits(1).prints("").says("overflows", `"ann"`)
	if got := w.state("dump", "--table", "totals").table(); got["ann"] != 1<<63-1 {
		t.Errorf("the overflow changed the total: %v", got)
	}
}
