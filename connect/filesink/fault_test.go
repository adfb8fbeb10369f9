package filesink

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/trident"
)

// eachStep runs a scenario for step 1, then step 2, until it has no such step.
func eachStep(t *testing.T, scenario func(r *rig, step int64) (reached bool)) {
	t.Parallel()
	step := int64(0)
	for reached := true; reached && !t.Failed(); {
		step++
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				r := newRig(t)
				r.add(4)
				reached = scenario(r, step)
			})
		})
	}
	if step < 30 {
		t.Errorf("only %d steps were tried", step)
	}
}

// Records have 9 bytes, so with this each file takes two batches.
var oneByOne = trident.WithBatchSize(1)

func (r *rig) pairs() Sink[string] { return Lines(r.dir).MaxSize(18) }

// crashAt drains until a step, from which on nothing reaches the disk.
func (r *rig) crashAt(step int64) (reached bool) {
	var steps atomic.Int64
	h := r.start(r.pairs().on(func(string, string) error {
		if steps.Add(1) >= step {
			return syscall.EIO
		}
		return nil
	}), oneByOne, trident.WithDrain())
	r.await("the step or the end", func() bool { return h.Health().Trouble != nil || h.Health().Stopped })
	h.crash()
	return steps.Load() >= step
}

// Among the steps are those after a file has appeared, and before the store knows.
func TestCrashAtAnyStepLeavesEachRecordOnce(t *testing.T) {
	eachStep(t, func(r *rig, step int64) bool {
		reached := r.crashAt(step)
		r.consume()
		r.crashAt(1 + step%14) // Once more, while it recovers.
		r.consume()
		must(r, r.drain(r.pairs(), oneByOne))
		r.wantAll()
		return reached
	})
}

func TestFailureOfAnyStepIsMadeGood(t *testing.T) {
	eachStep(t, func(r *rig, step int64) bool {
		var steps atomic.Int64
		must(r, r.drain(r.pairs().on(func(string, string) error {
			if steps.Add(1) == step {
				return syscall.EIO
			}
			return nil
		}), oneByOne))
		r.wantAll()
		return steps.Load() >= step
	})
}

func TestWriterFrozenAtAnyStepAddsNothing(t *testing.T) {
	eachStep(t, func(r *rig, step int64) bool {
		var steps atomic.Int64
		thaw := make(chan struct{})
		stale := r.start(r.pairs().on(func(string, string) error {
			if steps.Add(1) == step {
				<-thaw
			}
			return nil
		}), oneByOne)
		synctest.Wait()
		reached := steps.Load() >= step
		steps.Add(1000)

		r.add(3)
		heir := r.start(r.pairs(), oneByOne)
		must(r, heir.CatchUp(r.Context()))
		r.wantLines(r.fed...)
		r.add(1) // The heir has a draft when the other thaws.
		r.await("the commit", func() bool { return heir.Health().Undelivered })
		synctest.Wait()
		close(thaw)
		failsWith(r, stale.Wait(), batch.ErrFenced, "")

		must(r, errors.Join(heir.CatchUp(r.Context()), heir.Close()))
		r.wantAll()
		return reached
	})
}

func TestRowsTakenBeforeAFailedFlushArriveOnce(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t)
		r.add(100)
		var full atomic.Bool
		full.Store(true)
		h := r.start(Lines(r.dir).on(func(step, path string) error {
			if info, err := os.Stat(path); step == "sync" && err == nil && !info.IsDir() && full.Load() {
				return syscall.ENOSPC
			}
			return nil
		}), trident.WithBatchSize(10))
		r.awaitTrouble(h, "no space left")
		time.Sleep(5 * time.Minute)
		r.wantLines()
		full.Store(false)
		must(t, h.CatchUp(t.Context()))
		r.wantAll()
		must(t, h.Health().Trouble)
	})
}

func TestEachStepIsDurableBeforeTheNext(t *testing.T) {
	r := newRig(t)
	var steps []string
	sink := Lines(r.dir).on(func(step, path string) error {
		name, _, _ := strings.Cut(strings.TrimPrefix(filepath.Base(path), "."), ".")
		if step == "sync" || step == "rename" {
			steps = append(steps, step+" "+name)
		}
		return nil
	})
	r.add(1)
	must(t, r.drain(sink))
	want := []string{"sync draft", "sync tine-sink", "rename at", "sync mark", "rename draft", "sync out", "sync tine-sink"}
	if got := steps[len(steps)-len(want):]; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestMissingVolumeIsWaitedFor(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t)
		volume := r.dir
		r.dir = filepath.Join(volume, "out")
		r.add(2)
		h := r.start(Lines(r.dir))
		r.awaitTrouble(h, "mount its volume")
		must(t, os.Mkdir(volume, 0o777))
		must(t, h.CatchUp(t.Context()))

		must(t, errors.Join(os.Rename(volume, volume+".away"), os.Mkdir(volume, 0o777)))
		r.add(2)
		r.awaitTrouble(h, "mount the volume")
		must(t, errors.Join(os.Remove(volume), os.Rename(volume+".away", volume))) // So nothing was made in its place.
		must(t, h.CatchUp(t.Context()))
		r.wantAll()
	})
}

func TestDeletedDraftIsWrittenAgain(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		r := newRig(t)
		r.add(3)
		h := r.start(Lines(r.dir))
		synctest.Wait()
		must(t, os.Remove(r.glob(".tine-sink/draft.*")[0]))
		must(t, h.CatchUp(t.Context()))
		r.wantAll()
	})
}

// The writers run in parallel on the real disk, and each starts over when it loses.
func TestRivalsWriteEachRecordOnce(t *testing.T) {
	r := newRig(t)
	r.add(60)
	sink := Lines(r.dir).on(func(string, string) error { return nil })
	next := func(ctx context.Context) (done bool, err error) {
		w, mark, err := sink.Open(ctx, batch.Outlet{Topology: "test", Sink: "out"})
		if err != nil {
			return false, err
		}
		defer func() { _ = w.Close() }()
		if int(mark.TxID) == len(r.fed) {
			return true, nil
		}
		out := batch.Output[string]{Delivery: batch.Delivery{After: mark, Commit: batch.Commit{TxID: mark.TxID + 1}}, Records: r.fed[mark.TxID:][:1]}
		if err := w.Write(ctx, out); err != nil {
			return false, err
		}
		return false, w.(batch.Buffer).Flush(ctx)
	}
	var rivals sync.WaitGroup
	for i := range 4 {
		rivals.Go(func() {
			for {
				switch done, err := next(t.Context()); {
				case done:
					return
				case batch.Permanent(err):
					t.Error(err)
					return
				case err != nil:
					time.Sleep(time.Duration(i) * time.Millisecond)
				}
			}
		})
	}
	rivals.Wait()
	r.wantAll()
}
