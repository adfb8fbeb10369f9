//go:build unix

package stdout_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/stdout"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

const records = 50_000 // Far more than a pipe holds.

// TestMain is also the program under test, since a closed pipe and a kill act on a process.
func TestMain(m *testing.M) {
	path := os.Getenv("STDOUT_TEST_STATE")
	if path == "" {
		os.Exit(m.Run())
	}
	if err := printNumbers(path); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func printNumbers(path string) error {
	feed := tridenttest.NewFeed[string]()
	t := trident.New("numbers")
	for i := range records {
		feed.Add(fmt.Sprint("number ", i))
	}
	trident.From(t, "in", feed).To("out", stdout.JSONLines[string]())
	store, err := bolt.Open(path)
	if err != nil {
		return err
	}
	defer store.Close()
	h, err := trident.Start(context.Background(), t, store, trident.WithDrain())
	if err != nil {
		return err
	}
	return h.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func program(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "STDOUT_TEST_STATE="+filepath.Join(dir, "state.db"))
	return cmd
}

// wantAll runs the program again, and checks that it has printed every record and only whole lines.
func wantAll(t *testing.T, dir string, before []byte) {
	t.Helper()
	after, err := program(t, dir).Output()
	must(t, err)
	seen := map[string]bool{}
	for line := range strings.Lines(string(before) + string(after)) {
		if want := fmt.Sprintf("\"number %d\"\n", len(seen)); !seen[line] && line != want {
			t.Fatalf("got %q, want %q or a repeat", line, want)
		}
		seen[line] = true
	}
	if len(seen) != records {
		t.Fatalf("got %d records, want %d", len(seen), records)
	}
}

func TestKillLeavesWholeLinesAndLosesNone(t *testing.T) {
	dir := t.TempDir()
	cmd := program(t, dir)
	pipe, err := cmd.StdoutPipe()
	must(t, errors.Join(err, cmd.Start()))
	reader := bufio.NewReaderSize(pipe, 100_000)
	_, err = reader.Peek(reader.Size()) // By now it is in a batch that the pipe cannot hold.
	must(t, errors.Join(err, cmd.Process.Kill()))
	before, err := io.ReadAll(reader)
	must(t, err)
	_ = cmd.Wait()
	wantAll(t, dir, before)
}

func TestClosedPipeIsAnError(t *testing.T) {
	dir := t.TempDir()
	stderr := &bytes.Buffer{}
	reader, writer, err := os.Pipe()
	must(t, errors.Join(err, reader.Close()))
	defer writer.Close()
	cmd := program(t, dir)
	cmd.Stdout = writer
	cmd.Stderr = stderr
	err = cmd.Run()
	if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(stderr.String(), "standard output has been closed") {
		t.Fatalf("%v: %s", err, stderr)
	}
	wantAll(t, dir, nil)
}

func redirect(t *testing.T) (printed func() string) {
	f, err := os.Create(filepath.Join(t.TempDir(), "out"))
	must(t, err)
	was := os.Stdout
	os.Stdout = f
	t.Cleanup(func() { os.Stdout = was; f.Close() })
	return func() string {
		text, err := os.ReadFile(f.Name())
		must(t, err)
		return string(text)
	}
}

func TestWhatJSONCannotHoldIsADeadLetter(t *testing.T) {
	type reading struct {
		Name  string
		Value float64
	}
	printed := redirect(t)
	long := strings.Repeat("x", 10_000)
	topology := trident.New("test")
	dead := tridenttest.NewSink[trident.DeadLetter]()
	feed := tridenttest.NewFeed(reading{"<a>\n", 1}, reading{"b", math.Inf(1)}, reading{"\xff", 2}, reading{long, 3})
	trident.From(topology, "in", feed).To("out", stdout.JSONLines[reading]())
	topology.DeadLetters().To("dead", dead)
	tridenttest.Start(t, topology)
	if got := printed(); got != `{"Name":"<a>\n","Value":1}`+"\n"+`{"Name":"`+long+`","Value":3}`+"\n" || len(dead.Records()) != 2 {
		t.Fatalf("got %q and %v", got, dead.Records())
	}
}

// A limit on the size of files cuts a write short, as a full disk does.
func TestLineThatWasCutShortIsFinished(t *testing.T) {
	printed := redirect(t)
	sink := stdout.JSONLines[string]()
	write := func() error {
		w, _, err := sink.Open(t.Context(), batch.Outlet{})
		must(t, err)
		return errors.Join(w.Write(t.Context(), batch.Output[string]{Records: []string{"one", "two"}}), w.Close())
	}
	const start = 1 << 20 // Past the size of any file that the test runner writes.
	_, err := os.Stdout.Seek(start, io.SeekStart)
	var limit syscall.Rlimit
	must(t, errors.Join(err, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit)))
	signal.Ignore(syscall.SIGXFSZ)
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: start + 8, Max: limit.Max}))
	failures := []error{write(), write()}
	must(t, errors.Join(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit), write()))
	if got := printed()[start:]; slices.Contains(failures, nil) || got != "\"one\"\n\"two\"\n\"one\"\n\"two\"\n" {
		t.Fatalf("got %q after %v", got, failures)
	}
}
