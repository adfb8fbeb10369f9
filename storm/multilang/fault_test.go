package multilang_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/storm/multilang"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

type fault struct {
	commit   func(p *peer, m heard)
	says     string
	slow     bool // It takes a time-out to notice.
	boltOnly bool
}

func sends(text string) func(*peer, heard) { return func(p *peer, _ heard) { p.send("%s", text) } }

var faults = map[string]fault{
	"exit":         {commit: func(*peer, heard) { os.Exit(3) }, says: "ended (exit status 3)"},
	"clean exit":   {commit: func(*peer, heard) { os.Exit(0) }, says: "ended (exit status 0)"},
	"half message": {commit: func(*peer, heard) { fmt.Print(`{"command": "a`); os.Exit(4) }, says: "ended (exit status 4)"},
	"closed":       {commit: func(*peer, heard) { os.Stdout.Close() }, says: "closed its standard output"},
	"hang":         {commit: func(*peer, heard) {}, says: "hangs: it has", slow: true},
	"print":        {commit: func(*peer, heard) { fmt.Println("hello, world") }, says: `printed "hello, world", which is no message`},
	"bad JSON":     {commit: sends(`{'a': 1}`), says: `sent "{'a': 1}", which is no message`},
	"no command":   {commit: sends(`{}`), says: "has no command"},
	"long line":    {commit: func(*peer, heard) { fmt.Print("{" + strings.Repeat("x", 17<<20)) }, says: "over the limit of 16 MiB"},
	"many lines":   {commit: func(*peer, heard) { fmt.Print("{" + strings.Repeat(strings.Repeat(" ", 1023)+"\n", 17<<10)) }, says: "over the limit of 16 MiB"},
	"wrong type":   {commit: sends(`{"command": "emit", "tuple": ["x"]}`), says: "does not fit the stream"},
	"wrong length": {commit: sends(`{"command": "emit", "tuple": [1, 2]}`), says: "it has 2 values, and the fields are [value]"},
	"null":         {commit: sends(`{"command": "emit", "tuple": [null]}`), says: "its field value is null"},
	"wrong stream": {commit: sends(`{"command": "emit", "stream": "s", "tuple": [1]}`), says: `the stream "s", which is not declared`},
	"wrong task":   {commit: sends(`{"command": "emit", "task": 99, "tuple": [1]}`), says: "emitted to task 99"},
	"wrong ack":    {commit: sends(`{"command": "ack", "id": "77777"}`), says: "which is not pending", boltOnly: true},
	"late anchor":  {commit: func(p *peer, m heard) { p.emit(m, "7"); p.ack(m); p.emit(m, "7") }, says: "anchored a tuple to the id", boltOnly: true},
	"no acks": {commit: func(p *peer, _ heard) {
		for {
			p.next()
		}
	}, says: "acked none of its", slow: true, boltOnly: true},
}

// misbehave commits a fault, once, if args has its name and a marker.
func misbehave(p *peer, m heard, args []string) {
	if len(args) == 2 && first(args[1]) {
		fmt.Fprintln(os.Stderr, strings.Repeat("noise\n", 1000)+"my last words")
		faults[args[0]].commit(p, m)
		forever()
	}
}

func faulty(t *testing.T, role, name string) multilang.Command {
	c := as(role, name, filepath.Join(t.TempDir(), "marker"))
	if faults[name].slow {
		c.Timeout = time.Second
	}
	return c
}

func init() {
	roles["echo"] = func(args []string) {
		for p, _ := greet(); ; {
			m := p.next()
			if string(m.Tuple[0]) == "7" {
				misbehave(p, m, args)
			}
			values := string(must(json.Marshal(m.Tuple)))
			p.emit(m, values[1:len(values)-1])
			p.ack(m)
		}
	}
	roles["mute"] = func(args []string) {
		if first(args[0]) {
			forever()
		}
		roles["echo"](nil)
	}
	roles["deaf"] = func([]string) {
		greet()
		fmt.Fprintln(os.Stderr, "started")
		forever()
	}
	roles["broken"] = func([]string) {
		fmt.Fprintln(os.Stderr, "SyntaxError")
		os.Exit(1)
	}
}

func numbers(t *storm.Topology, n int) storm.Stream[int] {
	return storm.From(t, "numbers", tridenttest.NewFeed(upTo(n)...)).Stream
}

func TestABoltsFaultFailsItsTuplesAndItIsRestarted(t *testing.T) {
	for name, f := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topology := storm.New("faults")
			echo := storm.AddBolt(topology, "echo", multilang.Bolt[int, int](faulty(t, "echo", name)), numbers(topology, 50).Shuffle())
			got := collect(topology, "got", echo.Shuffle())
			log := drain(t, topology)
			wantEqual(t, distinct(got.list()), upTo(50))
			_, cause, _ := strings.Cut(log, `msg="a tuple failed"`)
			if !f.slow { // A busy machine may have caused an earlier time-out.
				cause, _, _ = strings.Cut(cause, "\n")
			}
			wantText(t, cause, f.says, `noise\nmy last words`)
			wantText(t, log, `line="my last words"`)
		})
	}
}

func TestAnIdleBoltThatHangsIsRestarted(t *testing.T) {
	t.Parallel()
	c := as("deaf")
	c.Timeout = time.Second
	topology := storm.New("idle")
	storm.AddBolt(topology, "deaf", multilang.Bolt[int, int](c), numbers(topology, 0).Shuffle())
	_, log := start(t, trident.Storm(topology))
	eventually(t, "it was started again", func() bool {
		_, after, _ := strings.Cut(log.String(), "answered no heartbeat for 1s")
		return strings.Contains(after, "line=started")
	})
}

func TestAHandshakeThatIsNotAnswered(t *testing.T) {
	t.Parallel()
	c := as("mute", filepath.Join(t.TempDir(), "marker"))
	c.Timeout = time.Second
	topology := storm.New("mute")
	got := collect(topology, "got", storm.AddBolt(topology, "echo", multilang.Bolt[int, int](c), numbers(topology, 5).Shuffle()).Shuffle())
	wantText(t, drain(t, topology), "not answered the handshake")
	wantEqual(t, distinct(got.list()), upTo(5))
}

func TestASubprocessThatNeverWorksHoldsADrainButNotAStop(t *testing.T) {
	t.Parallel()
	topology := storm.New("broken")
	storm.AddSpout(topology, "broken", multilang.Spout[int](as("broken")))
	h, log := start(t, trident.Storm(topology), trident.WithDrain())
	eventually(t, "the pauses grew", func() bool { return strings.Contains(log.String(), "in=200ms") })
	if err := h.Close(); err != nil {
		t.Error(err)
	}
	wantText(t, log.String(), "in=50ms", "its standard error ends: SyntaxError")
}

func TestWaitingForASlowReceiverIsNoHang(t *testing.T) {
	t.Parallel()
	c := as("echo")
	c.Timeout = time.Second
	topology := storm.New("slow")
	echo := storm.AddBolt(topology, "echo", multilang.Bolt[int, int](c), numbers(topology, 3).Shuffle())
	calls := 0
	storm.AddBasicBolt(topology, "slow", func(context.Context, int, func(int)) error {
		calls++
		if calls == 1 {
			time.Sleep(2 * c.Timeout)
		}
		return nil
	}, echo.None())
	if log := drain(t, topology); calls != 3 || strings.Contains(log, "heartbeat") || strings.Contains(log, "acked none") {
		t.Errorf("%d calls:\n%s", calls, log)
	}
}

func TestMistakesInTheSetUpStopTheTopology(t *testing.T) {
	add := func(c multilang.Command, streams ...multilang.Stream) func(*storm.Topology) {
		return func(t *storm.Topology) { storm.AddSpout(t, "s", multilang.Spout[int](c, streams...)) }
	}
	echo := as("echo").Args
	for says, build := range map[string]func(*storm.Topology){
		"has no Args":             add(multilang.Command{}),
		"cannot run a subprocess": add(multilang.Command{Args: []string{"no such; program"}}),
		"must be a JSON object":   add(multilang.Command{Args: echo, Conf: []byte("[]")}),
		"Timeout of at least":     add(multilang.Command{Args: echo, Timeout: 30}),
		"declared twice":          add(as("echo"), multilang.Declare[int](storm.Default)),
		"that a table could hold": add(as("echo"), multilang.Declare[map[string]any]("loose")),
		"needs a multilang.Declare": func(t *storm.Topology) {
			collect(t, "got", storm.Named[int]("other").Of(storm.AddSpout(t, "s", multilang.Spout[int](as("echo")))).Shuffle())
		},
	} {
		topology := storm.New("mistake")
		build(topology)
		h, _ := start(t, trident.Storm(topology), trident.WithDrain())
		if err := h.Wait(); !errors.Is(err, batch.ErrInvalid) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
