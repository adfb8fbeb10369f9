//go:build unix

package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestStormProcessesEveryMessageThoughWorkersAreKilled(t *testing.T) {
	t.Parallel()
	c, lines := newCluster(t), 0
	c.program = "scatter"
	c.meanwhile = func() {
		for range 5 {
			lines++
			c.append("part-0.txt", fmt.Sprintf("a%d b%[1]d c%[1]d\n", lines))
		}
	}
	all := []*worker{c.add(), c.add(), c.add()}
	_, follower := c.settles()
	c.exclude(follower).signal(syscall.SIGKILL)
	c.settles()
	all = append(all, c.add())
	leader, _ := c.settles()
	c.exclude(leader).signal(syscall.SIGKILL)
	_, follower = c.settles()
	c.exclude(follower).signal(syscall.SIGTERM)
	follower.wait().exits(0)
	c.settles()
	c.eventually("every word is printed", func() error {
		printed := map[string]bool{}
		for _, w := range all {
			for word := range strings.FieldsSeq(w.stdout.String()) {
				printed[word] = true
			}
		}
		if len(printed) != 3*lines {
			return fmt.Errorf("%d of %d are", len(printed), 3*lines)
		}
		return nil
	})
	for _, w := range all {
		if w.stdout.String() == "" {
			t.Errorf("worker %s had no part", w.id())
		}
	}
	c.run("tine", "pause").exits(0).shows("topology scatter is paused")
	c.run("tine", "stop").exits(0).shows("topology scatter is stopped")
	c.workers[0].wait().exits(0)
}

func TestStormWordCount(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "to be or\nnot to be\n")
	w.run("gowordcount", "--explain").exits(0).shows("bolt count, each worker's tasks\n  <= fields from split, stream default\n")
	w.drain("gowordcount").exits(0).shows("to 2\n", "be 2\n", "or 1\n", "not 1\n")
	w.append("a.txt", "that\n")
	w.drain("gowordcount").exits(0).prints("that 1\n")
}
