package leader_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/leader"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/programtest"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

var (
	must  = programtest.Must
	lines = []string{"a", "b", "c", "d", "e"} // They make three batches.
)

// rig is a lone process. As its own ledger, it logs each write and may disturb it.
type rig struct {
	state.Ledger
	t        *testing.T
	settings *program.Settings
	copy     *programtest.Copy
	leader   *leader.Leader
	last     *reads.LastCommit
	stop     chan struct{}
	// around, if set, stands in for each write, which it may make or not.
	around func(call string, write func() error) error

	mu    sync.Mutex
	calls []string
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	bubbletest.Run(t, func(t *testing.T) {
		r := &rig{Ledger: programtest.Ledger(t), t: t, settings: programtest.Settings(1), stop: make(chan struct{})}
		r.settings.Drain = true
		r.copy = &programtest.Copy{Lines: lines, Delivering: func(txid batch.TxID) { r.log(fmt.Sprint("deliver ", txid)) }}
		test(t, r)
	})
}

func (r *rig) log(call string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call)
}

func (r *rig) write(call string, write func() error) error {
	r.log(call)
	if r.around != nil {
		return r.around(call, write)
	}
	return write()
}

func (r *rig) Fence(ctx context.Context, token uint64) (head state.Head, _ error) {
	err := r.write("fence", func() (err error) {
		head, err = r.Ledger.Fence(ctx, token)
		return err
	})
	return head, err
}

func (r *rig) Alter(ctx context.Context, epoch batch.Epoch, catalog []byte, moves []state.Move) error {
	return r.write("alter", func() error { return r.Ledger.Alter(ctx, epoch, catalog, moves) })
}

func (r *rig) Append(ctx context.Context, epoch batch.Epoch, parent batch.Commit, entry state.Entry) error {
	return r.write(fmt.Sprint("append ", entry.Commit.TxID), func() error { return r.Ledger.Append(ctx, epoch, parent, entry) })
}

func (r *rig) Mark(ctx context.Context, epoch batch.Epoch, sink string, through batch.Commit) error {
	return r.write(fmt.Sprint("mark ", through.TxID), func() error { return r.Ledger.Mark(ctx, epoch, sink, through) })
}

func (r *rig) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	return r.write(fmt.Sprint("fold ", piece.Through.TxID), func() error { return r.Ledger.Fold(ctx, epoch, piece) })
}

func (r *rig) Trim(ctx context.Context, epoch batch.Epoch, through batch.Commit) error {
	return r.write(fmt.Sprint("trim ", through.TxID), func() error { return r.Ledger.Trim(ctx, epoch, through) })
}

func (r *rig) Leading() *leader.Leader { return r.leader }
func (*rig) Elsewhere() (cluster.Member, batch.Epoch, bool) {
	return cluster.Member{}, batch.Epoch{}, false
}
func (*rig) InEpoch(batch.Epoch) bool { return true }

// start runs a new leader with a new worker, as after a restart.
func (r *rig) start() <-chan leader.Outcome {
	p := r.copy.Program(r.t)
	self := cluster.Member{ID: "a", Tasks: 2}
	m := monitor.New(p.Topology, r.settings, self)
	r.last = reads.NewLastCommit(nil)
	r.leader = leader.New(leader.Config{
		Settings: r.settings, Program: p, Ledger: r, Monitor: m, Feed: reads.NewFeed(), LastCommit: r.last,
		Worker: worker.New(worker.Config{Settings: r.settings, Program: p, Self: self, Ledger: r, Monitor: m, LastCommit: r.last}),
		Self:   self, Membership: cluster.Alone(self), Started: func() {},
	})
	outcome := make(chan leader.Outcome, 1)
	go func() { outcome <- r.leader.Run(r.t.Context(), r.stop) }()
	return outcome
}

func (r *rig) command(verb leader.Verb) query.Status {
	r.t.Helper()
	status, err := (&leader.Client{Settings: r.settings, Locator: r}).Command(r.t.Context(), leader.Command{Verb: verb})
	must(r.t, err)
	return status
}

func (r *rig) wantOutput(want []string) {
	r.t.Helper()
	if got := r.copy.Output(); !slices.Equal(got, want) {
		r.t.Errorf("the sink has %q, want %q, after %q", got, want, r.calls)
	}
}

func TestABatchIsStoredThenDeliveredThenMarkedThenTrimmed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.copy.Lines = lines[:2]
		must(t, (<-r.start()).Err)
		want := []string{"fence", "alter", "fence", "append 1", "deliver 1", "mark 1", "fold 1", "trim 1"}
		if got := slices.Compact(r.calls); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}

		head, err := r.Head(t.Context())
		must(t, err)
		if h, err := journal.ReadHistory(t.Context(), r, head, 0); err != nil || len(h) != 2 || h.Commit(1) != head.Commit {
			t.Errorf("the stored history, %v, does not lead to %s: %v", h, head.Commit, err)
		}

		r.calls = nil
		must(t, (<-r.start()).Err)
		if !slices.Equal(r.calls, []string{"fence"}) {
			t.Errorf("a restart with no new input did %q", r.calls)
		}
		r.wantOutput(lines[:2])
	})
}

func TestAFailedWriteLosesAndRepeatsNothing(t *testing.T) {
	for _, failing := range []string{"fence", "alter", "append 1", "append 2", "append 3", "mark 1", "mark 3", "fold 3", "trim 3"} {
		for _, applied := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, applied %t", failing, applied), func(t *testing.T) {
				withRig(t, func(t *testing.T, r *rig) {
					var failed atomic.Bool
					r.around = func(call string, write func() error) error {
						if call != failing || failed.Swap(true) {
							return write()
						}
						if applied {
							return errors.Join(batch.ErrTransient, write())
						}
						return batch.ErrTransient
					}
					must(t, (<-r.start()).Err)
					r.wantOutput(lines)
					if after := r.calls[slices.Index(r.calls, failing)+1:]; !failed.Load() || !slices.Contains(after, "fence") {
						t.Errorf("no new epoch followed the failure: %q", r.calls)
					}
				})
			})
		}
	}
}

func TestAFencedLeaderEndsAndDoesNotTakeTheStoreBack(t *testing.T) {
	// The leader learns of its successor from a refused write, when it recovers from an outage, or before it ends
	// the topology over an error that the successor may have caused.
	for _, failure := range []error{nil, batch.ErrTransient, batch.ErrLostInput} {
		withRig(t, func(t *testing.T, r *rig) {
			r.around = func(call string, write func() error) error {
				if call != "append 1" {
					return write()
				}
				_, err := r.Ledger.Fence(t.Context(), 7)
				return cmp.Or(err, failure, write())
			}
			if o := <-r.start(); !errors.Is(o.Err, state.ErrTakenOver) || o.Replaced {
				t.Errorf("ended with %+v", o)
			}
			if head, err := r.Head(t.Context()); err != nil || head.Epoch.Token != 7 || head.Commit.TxID != 0 {
				t.Errorf("the store is at %+v, %v", head, err)
			}
			r.wantOutput(nil)
		})
	}
}

func TestAnIdleLeaderOfAClusterFindsThatItIsReplaced(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.settings.Drain = false
		r.settings.Patience = time.Second
		r.copy.Lines = nil
		outcome := r.start()
		r.command(leader.CatchUp)
		_, err := r.Ledger.Fence(t.Context(), 7)
		must(t, err)
		time.Sleep(2 * time.Second)
		if len(outcome) == 0 || !(<-outcome).Replaced {
			t.Error("it has not given way")
		}
	})
}

func TestAPauseOutlastsARestart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.settings.Drain = false
		r.copy.Lines = lines[:2]
		outcome := r.start()
		r.command(leader.CatchUp)
		r.command(leader.Pause)
		r.command(leader.StopAll)
		if o := <-outcome; o.Err != nil || !o.StopsAll {
			t.Errorf("ended with %+v", o)
		}

		r.copy.Lines = lines
		outcome = r.start()
		time.Sleep(time.Minute)
		if status := r.command(leader.Status); status.State != query.Paused || status.TxID != 1 {
			t.Errorf("it is %s at txid %d", status.State, status.TxID)
		}
		r.command(leader.Resume)
		r.command(leader.CatchUp)
		r.wantOutput(lines)
		close(r.stop)
		must(t, (<-outcome).Err)
	})
}

func TestWhatALaterCutSawSkipsNoEarlierCut(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.copy.SeenFrom = 2
		var failed atomic.Bool
		r.around = func(call string, write func() error) error {
			if call != "append 1" || failed.Swap(true) {
				return write()
			}
			time.Sleep(time.Second) // The second batch is cut meanwhile.
			return batch.ErrTransient
		}
		must(t, (<-r.start()).Err)
		r.wantOutput(lines)
	})
}

func TestABatchThatIsStoredAsTheTopologyFailsCanBeRead(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		stored := make(chan struct{})
		r.around = func(call string, write func() error) error {
			switch call {
			case "append 2":
				defer time.Sleep(time.Millisecond) // The epoch ends meanwhile.
				defer close(stored)
			case "mark 1":
				<-stored
				return batch.ErrCorrupt
			}
			return write()
		}
		o := <-r.start()
		if last, _ := r.last.Get(); !errors.Is(o.Err, batch.ErrCorrupt) || last.TxID != 2 {
			t.Errorf("it ended with %v, and queries see %s", o.Err, last)
		}
	})
}
