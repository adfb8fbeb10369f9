//go:build unix

package integration

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// workspace is a test's working directory, with the variables that its programs get.
type workspace struct {
	t   *testing.T
	dir string
	env []string
}

func newWorkspace(t *testing.T) workspace { return workspace{t: t, dir: t.TempDir()} }

func (w workspace) with(variables ...string) workspace {
	w.env = slices.Concat(w.env, variables)
	return w
}

func (w workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w workspace) write(name, text string) {
	w.t.Helper()
	w.must(os.WriteFile(w.path(name), []byte(text), 0o600))
}

func (w workspace) append(name, text string) {
	w.t.Helper()
	f, err := os.OpenFile(w.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	w.must(err)
	_, err = f.WriteString(text)
	w.must(errors.Join(err, f.Close()))
}

func (w workspace) read(name string) string {
	w.t.Helper()
	data, err := os.ReadFile(w.path(name))
	w.must(err)
	return string(data)
}

func (w workspace) lacks(name string) {
	w.t.Helper()
	if _, err := os.Stat(w.path(name)); !errors.Is(err, os.ErrNotExist) {
		w.t.Fatalf("%s should not exist: stat says %v", name, err)
	}
}

func (w workspace) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w workspace) run(program string, args ...string) result {
	w.t.Helper()
	return w.start(program, args...).wait()
}

// drain runs a program to the end of the files *.txt.
func (w workspace) drain(program string, args ...string) result {
	w.t.Helper()
	return w.run(program, append([]string{"--input", "*.txt", "--drain"}, args...)...)
}

// state runs a `tine state` command.
func (w workspace) state(args ...string) result {
	w.t.Helper()
	return w.run("tine", append([]string{"state"}, args...)...)
}

// holds checks a table against what `tine state dump` prints, given these further flags.
func (w workspace) holds(name string, want table, flags ...string) {
	w.t.Helper()
	got := w.state(append([]string{"dump", "--table", name}, flags...)...).table()
	for key, value := range want {
		if n, ok := got[key]; !ok || n != value {
			w.t.Fatalf("table %s has %d for %.40q, want %d; it has %d keys, want %d", name, n, key, value, len(got), len(want))
		}
	}
	if len(got) != len(want) {
		w.t.Fatalf("table %s has %d keys, want %d", name, len(got), len(want))
	}
}

// table is the counts of wordcount, or the totals of spend.
type table map[string]int64

func (t table) sum() (sum int64) {
	for _, n := range t {
		sum += n
	}
	return sum
}

// table parses the output of a dump.
func (r result) table() table {
	r.t.Helper()
	rows := table{}
	for line := range strings.Lines(r.exits(0).stdout) {
		var row struct {
			Key   string
			Value int64
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			r.t.Fatalf("the dump has the line %.80q: %v", line, err)
		}
		if _, ok := rows[row.Key]; ok {
			r.t.Fatalf("the dump has the key %.40q twice", row.Key)
		}
		rows[row.Key] = row.Value
	}
	return rows
}
