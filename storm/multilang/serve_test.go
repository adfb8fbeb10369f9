package multilang_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tine/tine/storm"
	"github.com/tine/tine/storm/multilang"
	"github.com/tine/tine/trident/tridenttest"
)

const notes storm.Named[string] = "notes"

// squarer uses all that a bolt can do.
type squarer struct {
	task storm.Task
	out  *storm.Output[int64]
}

func (s *squarer) Execute(_ context.Context, in storm.Tuple[int64]) error {
	switch in.Value {
	case 0:
		return errors.New("zero")
	case 1:
		go s.out.Do(func() error {
			notes.EmitDirect(s.out, 9, fmt.Sprint(s.task.Index, s.task.Components["sink"], *in.From), in.Anchor)
			s.out.Ack(in.Anchor)
			s.out.Ack(in.Anchor)
			return nil
		})
		return nil
	case 2:
		fmt.Println("stray")
	case 3:
		storm.Named[int]("undeclared").Emit(s.out, 3, in.Anchor)
	case 4:
		panic("four")
	default:
		s.out.Emit(in.Value*in.Value, in.Anchor)
		s.task.Logger.Warn("sent", "to", s.out.Receivers())
	}
	s.out.Ack(in.Anchor)
	return nil
}

func (s *squarer) Tick(context.Context) error {
	log.Print("tick")
	return nil
}

func (s *squarer) Close() error {
	fmt.Println("closed")
	return nil
}

// counter sends the numbers below a limit, each as a message of some copies, until they are acked.
type counter struct {
	out    *storm.SpoutOutput[int, int]
	logger *slog.Logger
	unsent []int
	copies int
}

func openCounter(limit, copies int) storm.OpenSpout[int, int] {
	return func(_ context.Context, task storm.Task, out *storm.SpoutOutput[int, int]) (storm.Spout[int], error) {
		return &counter{out, task.Logger, upTo(limit), copies}, nil
	}
}

func (c *counter) Next(context.Context) error {
	for ; len(c.unsent) > 0 && c.out.Room() > 0; c.unsent = c.unsent[1:] {
		message := c.out.Track(c.unsent[0])
		for range c.copies {
			c.out.Emit(c.unsent[0], message)
		}
	}
	return nil
}

func (c *counter) Ack(_ context.Context, n int) error {
	c.logger.Info("acked", "n", n)
	return nil
}

func (c *counter) Fail(_ context.Context, n int) error {
	c.logger.Info("failed", "n", n)
	c.unsent = append(c.unsent, n)
	return nil
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func init() {
	roles["squarer"] = func([]string) {
		exitOn(multilang.ServeBolt(func(_ context.Context, task storm.Task, out *storm.Output[int64]) (storm.Bolt[int64], error) {
			return &squarer{task, out}, nil
		}, multilang.Declare(notes)))
	}
	roles["counter"] = func(args []string) {
		exitOn(multilang.ServeSpout(openCounter(must(strconv.Atoi(args[0])), must(strconv.Atoi(args[1])))))
	}
}

// converse plays Apache Storm to a child. Lines of the script that begin with > are sent, and the
// others must come back in order. At "EOF" the input is closed. It returns how the child exits.
func converse(t *testing.T, script string, role ...string) error {
	t.Helper()
	child := exec.CommandContext(t.Context(), as().Args[0], as(role...).Args[1:]...)
	dir := t.TempDir()
	input := must(child.StdinPipe())
	p := &peer{in: bufio.NewReader(must(child.StdoutPipe())), out: input}
	check(child.Start())
	p.send(`{"pidDir": %q, "conf": {"topology.name": "t", "topology.max.spout.pending": 1, "topology.tick.tuple.freq.secs": null, "x": [1]},
		"context": {"taskid": 8, "componentid": "go", "task->component": {"7": "go", "8": "go", "9": "sink"},
		"stream->target->grouping": {"notes": {"sink": {"type": "DIRECT"}}}}}`, dir)
	pid := strconv.Itoa(child.Process.Pid)
	for line := range strings.Lines(`{"pid":` + pid + "}" + script) {
		line = strings.TrimSpace(line)
		if line == "EOF" {
			check(input.Close())
		} else if text, ok := strings.CutPrefix(line, "> "); ok {
			p.send("%s", text)
		} else if got, _ := p.frame(); got != line && !(strings.HasSuffix(line, "...") && strings.HasPrefix(got, line[:len(line)-3])) {
			t.Fatalf("got %s\nwant %s", got, line)
		}
	}
	if more, ok := p.frame(); ok {
		t.Errorf("it also sent %s", more)
	}
	must(os.Stat(filepath.Join(dir, pid)))
	return child.Wait()
}

func TestAGoBoltAsAChild(t *testing.T) {
	check(converse(t, `
		> {"id": "-9223372036854775807", "comp": "in", "stream": "default", "task": 1, "tuple": [3037000499]}
		{"command":"emit","stream":"default","anchors":["-9223372036854775807"],"tuple":[9223372030926249001]}
		> {"id": "5", "comp": null, "stream": "__heartbeat", "task": -1, "tuple": []}
		> [4, 5]
		{"command":"log","level":3,"msg":"sent to=\"[4 5]\""}
		{"command":"ack","id":"-9223372036854775807"}
		{"command":"sync"}
		> {"id": "a", "comp": "__system", "stream": "__tick", "task": -1, "tuple": [1]}
		{"command":"log","level":2,"msg":"tick"}
		{"command":"ack","id":"a"}
		> {"id": "b", "comp": "in", "stream": "default", "task": 1, "tuple": [0]}
		{"command":"error","msg":"zero"}
		{"command":"fail","id":"b"}
		> {"id": "c", "comp": "in", "stream": "s", "task": 1, "tuple": [1]}
		{"command":"emit","stream":"notes","anchors":["c"],"task":9,"tuple":["1 {[9] [{go notes direct}]} {in s 1}"]}
		{"command":"ack","id":"c"}
		EOF
		{"command":"log","level":2,"msg":"closed"}`, "squarer"))
}

func TestAChildAcksNothingThatItHasNotDone(t *testing.T) {
	for tuple, says := range map[int]string{3: "its host does not forward the stream", 4: "panic"} {
		script := `
			> {"id": "a", "comp": "in", "stream": "default", "task": 1, "tuple": [%d]}
			{"command":"log","level":2,"msg":"closed"}
			{"command":"error","msg":"%s...`
		if err := converse(t, fmt.Sprintf(script, tuple, says), "squarer"); err == nil {
			t.Errorf("it exited with 0 after %q", says)
		}
	}
	check(converse(t, `
		> {"id": "a", "comp": "in", "stream": "default", "task": 1, "tuple": ["text"]}
		{"command":"error","msg":"a tuple from in does not fit...
		{"command":"fail","id":"a"}
		EOF
		{"command":"log","level":2,"msg":"closed"}`, "squarer"))
}

func TestAGoSpoutsMessageHasSeveralTuples(t *testing.T) {
	check(converse(t, `
		> {"command": "next", "id": ""}
		{"command":"emit","stream":"default","id":"2","tuple":[0]}
		{"command":"emit","stream":"default","id":"3","tuple":[0]}
		{"command":"sync"}
		> {"command": "ack", "id": "2"}
		{"command":"sync"}
		> {"command": "next", "id": ""}
		{"command":"sync"}
		> {"command": "ack", "id": "3"}
		{"command":"log","level":2,"msg":"acked n=0"}
		{"command":"sync"}
		> {"command": "next", "id": ""}
		{"command":"emit","stream":"default","id":"5","tuple":[1]}
		{"command":"emit","stream":"default","id":"6","tuple":[1]}
		{"command":"sync"}
		> {"command": "fail", "id": "5"}
		{"command":"log","level":2,"msg":"failed n=1"}
		{"command":"sync"}
		> {"command": "ack", "id": "6"}
		{"command":"sync"}
		> {"command": "next", "id": ""}
		{"command":"emit","stream":"default","id":"8","tuple":[1]}
		{"command":"emit","stream":"default","id":"9","tuple":[1]}
		{"command":"sync"}
		EOF
		{"command":"log","level":2,"msg":"failed n=1"}`, "counter", "2", "2"))
}

func TestBothSidesTogether(t *testing.T) {
	topology := storm.New("both")
	got := failEachOnce(topology, storm.AddSpout(topology, "counter", multilang.Spout[int](as("counter", "1000", "1"))).Stream)
	two := storm.From(topology, "two", tridenttest.NewFeed[int64](2, 5))
	squares := collect(topology, "squares", storm.AddBolt(topology, "squarer", multilang.Bolt[int64, int64](as("squarer")), two.Shuffle()).Shuffle())
	log := drain(t, topology)
	wantEqual(t, slices.Sorted(slices.Values(got.list())), upTo(1000))
	wantEqual(t, squares.list(), []int64{25})
	wantText(t, log, "msg=stray", `level=WARN msg="sent to=[5]"`, "acked n=999")
}
