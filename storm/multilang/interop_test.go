//go:build interop

package multilang_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/storm"
	"github.com/tine/tine/storm/multilang"
)

// installed returns a path under bin/ that a script of .ci/interop makes.
func installed(t *testing.T, path string) string {
	t.Helper()
	path = must(filepath.Abs("../../bin/" + path))
	if _, err := os.Stat(path); err != nil && os.Getenv("REQUIRE_SERVERS") == "" {
		t.Skipf("%v; `make interop` installs it", err)
	} else if err != nil {
		t.Fatal(err)
	}
	return path
}

type numbered struct {
	ID   int64  `json:"id"`
	Text string `json:"text"`
}

func pystorm(t *testing.T, role string) multilang.Command {
	return multilang.Command{
		Args: []string{installed(t, "pystorm/bin/python"), "testdata/pystorm_words.py", role},
		Conf: fmt.Appendf(nil, `{"lines": ["to be", "crash", "naïve 字"], "marker": %q}`, filepath.Join(t.TempDir(), "marker")),
	}
}

func TestInteropPystormSpoutAndBolt(t *testing.T) {
	topology := storm.New("pystorm")
	lines := storm.AddSpout(topology, "lines", multilang.Spout[numbered](pystorm(t, "spout")))
	split := storm.AddBolt(topology, "split", multilang.Bolt[numbered, numbered](pystorm(t, "bolt")), lines.Shuffle()).TickEvery(time.Millisecond)
	words := collect(topology, "words", split.Shuffle())
	log := drain(t, topology)
	got := slices.SortedFunc(slices.Values(words.list()), func(a, b numbered) int { return cmp.Compare(a.Text, b.Text) })
	const id = math.MaxInt64
	wantEqual(t, slices.Compact(got), []numbered{{id, "be"}, {id - 1, "crash"}, {id - 2, "naïve"}, {id, "to"}, {id - 2, "字"}})
	wantText(t, log, "ValueError: once", "exit status 1", fmt.Sprint("acked ", id), fmt.Sprint("acked ", id-1), fmt.Sprint("acked ", id-2))
	if strings.Contains(log, "unknown tuple ID") {
		t.Error(log)
	}
}

func TestInteropPystormBoltAsAFunction(t *testing.T) {
	f := open[numbered](t, pystorm(t, "bolt"))
	lines := []numbered{{1, "to be"}, {2, "crash"}}
	if _, err := f.CallChunk(t.Context(), lines); !errors.Is(err, multilang.ErrFailed) {
		t.Fatal(err)
	}
	wantEqual(t, slices.Concat(must(f.CallChunk(t.Context(), lines))...), []numbered{{1, "to"}, {1, "be"}, {2, "crash"}})
}

type wide struct {
	N    int
	Big  int64
	Half float64
}

type widener struct {
	task  storm.Task
	out   *storm.Output[wide]
	went  []int
	ticks int
}

func (w *widener) Execute(_ context.Context, in storm.Tuple[int]) error {
	w.out.Emit(wide{in.Value, math.MaxInt64 - int64(in.Value), float64(in.Value) / 2}, in.Anchor)
	w.went = w.out.Receivers()
	w.out.Ack(in.Anchor)
	return nil
}

// Tick speaks up once Storm has had time to send heartbeats.
func (w *widener) Tick(context.Context) error {
	w.ticks++
	if w.ticks > 3 {
		notes.EmitDirect(w.out, w.task.Components["print"].Tasks[0], fmt.Sprint(w.task.Topology, " 字 ", w.task.Tick, " ", slices.Equal(w.went, w.task.Components["print"].Tasks)))
		fmt.Println("a stray line")
	}
	return nil
}

func init() {
	roles["widener"] = func([]string) {
		exitOn(multilang.ServeBolt(func(_ context.Context, task storm.Task, out *storm.Output[wide]) (storm.Bolt[int], error) {
			return &widener{task: task, out: out}, nil
		}, multilang.Declare(notes)))
	}
}

func TestInteropGoSpoutAndBoltInApacheStorm(t *testing.T) {
	home := installed(t, "storm")
	dir := t.TempDir()
	output := &logs{}
	tool := func(name string, args ...string) *exec.Cmd {
		if own, err := exec.LookPath(filepath.Join(home, "tools", "bin", name)); err == nil {
			name = own
		}
		return exec.CommandContext(t.Context(), name, append([]string{"-cp", filepath.Join(home, "libs", "*") + string(os.PathListSeparator) + dir}, args...)...)
	}
	if out, err := tool("javac", "-proc:none", "-d", dir, "testdata/GoInStorm.java").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	java := tool("java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8",
		"-Djava.io.tmpdir="+dir, "-Dlog4j2.level=INFO", "GoInStorm", as().Args[0])
	java.Dir = dir
	java.Stdout = output
	java.Stderr = output
	input := must(java.StdinPipe())
	check(java.Start())
	defer func() {
		_ = input.Close()
		_ = java.Wait()
		if t.Failed() {
			t.Log(output)
		}
	}()
	want := []string{"failed n=7\n", `java got notes ["go-in-storm 字 1s true"]`, "a stray line"}
	for n := range 20 {
		want = append(want, fmt.Sprintf("acked n=%d\n", n), fmt.Sprintf("java got default [%d,%d,%.1f]", n, math.MaxInt64-n, float64(n)/2))
	}
	eventually(t, "Storm printed all that it should", func() bool {
		text := output.String()
		want = slices.DeleteFunc(want, func(part string) bool { return strings.Contains(text, part) })
		return len(want) == 0
	})
	if strings.Contains(output.String(), "Halting process") {
		t.Error("Storm gave a subprocess up")
	}
}
