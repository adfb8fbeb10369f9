//go:build unix

package integration

import (
	"strings"
	"testing"
)

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ variable, args, says string }{
		{args: "--drain", says: "--input is missing"},
		{args: "--input= --drain", says: "--input is missing"},
		{args: "--input - --drain", says: "standard input"},
		{args: "--input a.txt b.txt --drain", says: `unexpected argument "b.txt"`},
		{args: "--input a.txt --drain --paralelism 2", says: "paralelism"},
		{args: "--input a.txt --drain --parallelism 0", says: "parallelism is 0"},
		{args: "--input a.txt --drain --batch-size -1", says: "batch size is -1"},
		{args: "--input a.txt --drain --batch-size many", says: `"many"`},
		{args: "--input a.txt --drain --batch-timeout 0s", says: "timeout"},
		{args: "--input a.txt --drain --cache 0", says: "--cache"},
		{args: "--input a.txt --drain --max-line 0", says: "--max-line"},
		{args: "--input a.txt --drain --name a/b", says: "cannot name a topology"},
		{args: "--explain=svg", says: "text or mermaid"},
		{variable: "TINE_BATCH_SIZE=many", args: "--input a.txt --drain", says: "TINE_BATCH_SIZE"},
	} {
		t.Run(c.variable+c.args, func(t *testing.T) {
			w := newWorkspace(t).with(strings.Fields(c.variable)...)
			w.write("a.txt", "one\n")
			w.run("wordcount", strings.Fields(c.args)...).exits(2).prints("").says(c.says, "--help")
			w.lacks(".tine")
		})
	}
}

func TestUnknownURLIsNotEchoed(t *testing.T) {
	t.Parallel()
	const url = "unknown://user:secret@localhost/0"
	w := newWorkspace(t)
	w.write("a.txt", "one\n")
	for _, ended := range []result{
		w.run("wordcount", "--drain", "--input", url).exits(2),
		w.drain("wordcount", "--state", url).exits(1),
		w.state("list", "--state", url).exits(1),
	} {
		if strings.Contains(ended.says("unknown://").stderr, "secret") {
			t.Errorf("the password is shown by %v", ended)
		}
	}
}

func TestHelp(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.run("wordcount", "--help").exits(0).shows("--input", "--state", "--name", "--drain", "--parallelism", "--batch-size", "--explain", "TINE_")
	w.run("tine", "--help").exits(0).shows("state list", "state dump", "state rename", "state drop")
}

func TestVariablesYieldToFlags(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t).with("TINE_INPUT=a.txt", "TINE_DRAIN=true", "TINE_STATE=own.db", "TINE_NAME=trial", "TINE_BATCH_SIZE=1")
	w.write("a.txt", "a\na\na\n")
	w.write("b.txt", "b\n")
	w.run("wordcount").exits(0)
	w.state("list").exits(0).shows("topology trial in own.db, at txid 3\n")
	w.holds("counts", table{"a": 3})

	w.run("wordcount", "--input", "b.txt", "--state", "other.db").exits(0)
	w.holds("counts", table{"b": 1}, "--state", "other.db")
	w.lacks(".tine")
}

func TestRepeatedInputCountsAFileOnce(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "a\n")
	w.write("b.log", "b\n")
	w.drain("wordcount", "--input", "b.log", "--input", "a.txt").exits(0)
	w.holds("counts", table{"a": 1, "b": 1})
}

func TestNameGivesStateOfItsOwn(t *testing.T) {
	t.Parallel()
	for name, variables := range map[string][]string{"a file each": nil, "one file": {"TINE_STATE=both.db"}} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t).with(variables...)
			w.write("a.txt", "old\n")
			w.drain("wordcount").exits(0)
			w.append("a.txt", "new\n")
			w.drain("wordcount", "--name", "trial").exits(0)

			w.holds("counts", table{"old": 1}, "--topology", "wordcount")
			w.holds("counts", table{"old": 1, "new": 1}, "--topology", "trial")
			w.state("list").exits(0).shows("topology trial", "topology wordcount")
			w.state("dump", "--table", "counts").exits(2).says("trial", "wordcount", "--topology")
		})
	}
}

func TestExplainRunsNothing(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.run("wordcount", "--explain", "--parallelism", "7").exits(0).shows("2 stages, 1 shuffle", "7 tasks", "source lines", "table counts")
	w.run("spend", "--explain=mermaid").exits(0).shows("flowchart", "table totals")
	w.lacks(".tine")
}
