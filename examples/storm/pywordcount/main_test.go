package main

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_PYWORDCOUNT") != "" {
		main()
		return
	}
	m.Run()
}

func TestCountsAsGoWould(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("REQUIRE_SERVERS") == "" {
		t.Skip(err)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	text := strings.Repeat("to be or not to be\n\nend\n\"q\\ naïve\u00a0字\u2028😀\ta\x1cb\n", 1000)
	dir := t.TempDir()
	for name, content := range map[string]string{"input.txt": text, "json.py": "raise SystemExit"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var logs bytes.Buffer
	run := exec.CommandContext(t.Context(), self, "--input", "input.txt", "--drain")
	run.Dir = dir
	run.Env = append(os.Environ(), "RUN_AS_PYWORDCOUNT=1", "LC_ALL=C")
	run.Stderr = &logs
	out, err := run.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &logs)
	}
	got := map[string]int{}
	want := map[string]int{}
	for line := range strings.Lines(string(out)) {
		word, count, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		got[word], _ = strconv.Atoi(count)
	}
	for word := range strings.FieldsSeq(text) {
		want[word]++
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v\n%s", got, want, &logs)
	}
}
