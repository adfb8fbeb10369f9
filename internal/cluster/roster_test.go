package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/cluster"
)

// testRoster is a roster of the workers b and c, and of s, which is of another build. a leads.
type testRoster struct {
	*cluster.Roster
	t      *testing.T
	view   cluster.View
	faults sync.Map // By ID: what vetting a worker finds, or a function that it calls.
}

func withRoster(t *testing.T, faults map[string]error, test func(*testRoster)) {
	bubbletest.Run(t, func(t *testing.T) {
		c := &testRoster{t: t}
		c.view.Workers = []cluster.Member{{ID: "s", Build: "new", Tasks: 9}, {ID: "a", Tasks: 1}, {ID: "b", Tasks: 2}, {ID: "c", Tasks: 3}}
		for id, err := range faults {
			c.faults.Store(id, err)
		}
		vet := func(_ context.Context, m cluster.Member) error {
			found, _ := c.faults.Load(m.ID)
			if meanwhile, ok := found.(func()); ok {
				meanwhile()
			}
			err, _ := found.(error)
			return err
		}
		c.Roster = cluster.NewRoster(c.view.Workers[1], vet, slog.New(slog.DiscardHandler))
		t.Cleanup(c.Wait)
		c.Update(t.Context(), c.view)
		c.AwaitFirst()
		test(c)
	})
}

// after lets some time pass, and then checks the workers that are wanted, each with its tasks.
func (c *testRoster) after(d time.Duration, want string) {
	c.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := describe(c.Wanted(0)); got != want {
		c.t.Fatalf("the roster wants %q, not %q", got, want)
	}
}

func describe(workers []cluster.Member) string {
	var all []string
	for _, w := range workers {
		all = append(all, fmt.Sprint(w.ID, w.Tasks))
	}
	return strings.Join(all, " ")
}

var errFault = errors.New("a fault")

func TestTheLeaderIsFirstAndStandbysAreLast(t *testing.T) {
	withRoster(t, nil, func(c *testRoster) {
		c.after(0, "a1 b2 c3 s0")
		if got := describe(c.Wanted(5)); got != "a5 b5 c5 s0" {
			t.Errorf("with five tasks each, it wants %q", got)
		}
		c.Leaves("b")
		c.Update(c.t.Context(), cluster.View{Workers: c.view.Workers[:3]})
		c.Retry(c.t.Context())
		c.after(time.Hour, "a1 s0")
	})
}

func TestAnUnfitWorkerIsLeftOutUntilItPasses(t *testing.T) {
	withRoster(t, map[string]error{"b": errFault}, func(c *testRoster) {
		if why := c.LeftOut(); why != nil {
			t.Errorf("one failure may be chance, but is reported: %v", why)
		}
		c.after(time.Second, "a1 c3 s0")
		if why := c.LeftOut(); !maps.Equal(why, map[string]string{"b": "a fault"}) {
			t.Errorf("left out: %v", why)
		}
		c.faults.Delete("b")
		c.after(2*time.Second, "a1 b2 c3 s0")

		c.faults.Store("b", errFault) // Now it stays in, and the fault is only shown.
		c.after(time.Minute, "a1 b2 c3 s0")
		if b := c.List()[2]; !errors.Is(b.Trouble, errFault) {
			t.Errorf("listed as %+v", b)
		}
	})
}

func TestASuspectWaitsTwiceAsLongEachTimeUntilItIsForgiven(t *testing.T) {
	withRoster(t, nil, func(c *testRoster) {
		staysOut := func(d time.Duration) {
			c.t.Helper()
			c.Suspect("b", errFault)
			c.Suspect("b", errFault) // Several workers report one fault.
			c.after(d-1, "a1 c3 s0")
			c.after(1, "a1 b2 c3 s0")
		}
		staysOut(250 * time.Millisecond)
		staysOut(500 * time.Millisecond)
		staysOut(time.Second)
		c.after(3*time.Minute, "a1 b2 c3 s0")
		staysOut(250 * time.Millisecond)

		c.Suspect("b", errFault)
		c.Retry(c.t.Context())
		c.after(0, "a1 b2 c3 s0")
	})
}

func TestOnlyAWorkerThatAccusesTwoIsAtFault(t *testing.T) {
	withRoster(t, nil, func(c *testRoster) {
		got := []bool{c.AccusesMany("b", "c"), c.AccusesMany("b", "c"), c.AccusesMany("b", "gone"), c.AccusesMany("b", "s")}
		time.Sleep(3 * time.Minute)
		got = append(got, c.AccusesMany("b", "c"))
		if want := []bool{false, false, false, true, false}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestALeaderIsCutOffOnlyAtTheSecondFinding(t *testing.T) {
	withRoster(t, map[string]error{"b": cluster.ErrCutOff}, func(c *testRoster) {
		first := len(c.CutOff())
		c.after(time.Second, "a1 c3 s0")
		if first != 0 || len(c.CutOff()) != 1 || c.LeftOut() != nil {
			t.Errorf("cut off at first: %d, later: %d; left out: %v", first, len(c.CutOff()), c.LeftOut())
		}
	})
}

func TestAWorkerThatLeavesWhileItIsVettedStaysOut(t *testing.T) {
	withRoster(t, nil, func(c *testRoster) {
		c.Suspect("b", errFault)
		c.faults.Store("b", func() { c.Leaves("b") })
		c.Retry(c.t.Context())
		c.after(time.Minute, "a1 c3 s0")
	})
}
