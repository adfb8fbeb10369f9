package multilang_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/storm"
	"github.com/tine/tine/storm/multilang"
)

const bigID = 1<<63 - 100

// popper is a spout that takes the numbers to 20 off a queue on disk, and keeps those
// that are pending in memory alone. before is called with each command.
func popper(dir string, before func(p *peer, m heard, head int)) {
	p, _ := greet()
	pending := map[string]int{}
	head := 0
	active := false
	var failed []int
	for ; ; p.send(`{"command": "sync"}`) {
		m := p.next()
		before(p, m, head)
		n, known := pending[string(m.ID)]
		delete(pending, string(m.ID))
		switch {
		case m.Command == "activate" || m.Command == "deactivate":
			active = m.Command == "activate"
			continue
		case m.Command != "next" && !known || m.Command == "next" && !active:
			panic("unexpected: " + m.text)
		case m.Command == "fail":
			failed = append(failed, n)
			continue
		case m.Command == "ack":
			continue
		case len(failed) > 0:
			n, failed = failed[0], failed[1:]
		default:
			for ; head < 20 && !first(filepath.Join(dir, strconv.Itoa(head))); head++ {
			}
			n = head
			if n == 20 {
				continue
			}
		}
		pending[strconv.Itoa(bigID+n)] = n
		p.send(`{"command": "emit", "id": %d, "tuple": [%d]}`, bigID+n, n)
		if went := p.taskIDs(); went != "[2]" {
			panic("unexpected: " + went)
		}
	}
}

func init() {
	roles["popper"] = func(args []string) {
		popper(filepath.Dir(args[1]), func(p *peer, m heard, head int) {
			if head == 7 {
				misbehave(p, m, args)
			}
		})
	}
	roles["dies after fail"] = func(args []string) {
		told := false
		popper(args[0], func(_ *peer, m heard, _ int) {
			told = told || m.Command == "fail"
			if told && m.Command == "next" && first(filepath.Join(args[0], "marker")) {
				os.Exit(1)
			}
		})
	}
	// It raises an exception as pystorm does, when nothing is pending.
	roles["raises"] = func(args []string) {
		popper(args[0], func(p *peer, m heard, _ int) {
			if m.Command == "next" && first(filepath.Join(args[0], "marker")) {
				p.send(`{"command": "error", "msg": "KeyError"}`)
				p.send(`{"command": "sync"}`)
				os.Exit(1)
			}
		})
	}
	roles["gusher"] = func([]string) {
		p, _ := greet()
		for sent := false; ; p.send(`{"command": "sync"}`) {
			m := p.next()
			fmt.Fprintln(os.Stderr, m.Command, string(m.ID))
			for n := 0; m.Command == "next" && !sent; n++ {
				p.send(`{"command": "emit", "id": "m%d", "tuple": [%[1]d], "need_task_ids": false}`, n)
				p.send(`{"command": "emit", "id": null, "stream": "loose", "tuple": [%d], "need_task_ids": false}`, n)
				sent = n == 999
			}
		}
	}
}

// drainPopper fails each message once, and wants all.
func drainPopper(t *testing.T, c multilang.Command) (log string) {
	t.Helper()
	topology := storm.New("popper")
	got := failEachOnce(topology, storm.AddSpout(topology, "popper", multilang.Spout[int](c)).Stream)
	log = drain(t, topology)
	wantEqual(t, distinct(got.list()), upTo(20))
	if strings.Contains(log, "unexpected") {
		t.Error(log)
	}
	return log
}

func TestASpoutsFaultLosesNoMessage(t *testing.T) {
	for name, f := range faults {
		if !f.boltOnly {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				wantText(t, drainPopper(t, faulty(t, "popper", name)), f.says, `noise\nmy last words`)
			})
		}
	}
}

func TestASpoutThatDiesBeforeItSendsAFailedMessageAgain(t *testing.T) {
	t.Parallel()
	wantText(t, drainPopper(t, as("dies after fail", t.TempDir())), "exit status 1")
}

func TestASpoutsExceptionDoesNotEndADrain(t *testing.T) {
	wantText(t, drainPopper(t, as("raises", t.TempDir())), "the last error that it reported: KeyError")
}

func TestASpoutThatEmitsPastItsCapIsHeldToIt(t *testing.T) {
	const loose = storm.Named[int]("loose")
	topology := storm.New("gusher")
	gusher := storm.AddSpout(topology, "gusher", multilang.Spout[int](as("gusher"), multilang.Declare(loose))).MaxPending(100)
	untracked := collect(topology, "untracked", loose.Of(gusher).Shuffle())
	batcher := storm.AddBolt(topology, "batcher", multilang.Bolt[int, int](as("batcher")), gusher.Shuffle()).TickEvery(5 * time.Millisecond)
	sizes := collect(topology, "sizes", batcher.Shuffle())
	log := drain(t, topology)
	wantEqual(t, untracked.list(), upTo(1000))
	most := slices.Max(sizes.list())
	acks := strings.Count(log, `line="ack "m`)
	if most > 100 || acks != 1000 {
		t.Errorf("%d were pending, and %d acked", most, acks)
	}
}
