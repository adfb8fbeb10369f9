package delivery_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/delivery"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/programtest"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

var must = programtest.Must

// rig is a deliverer between a real journal and a fake sink, which the rig itself stands for.
type rig struct {
	t         *testing.T
	journal   *journal.Journal
	history   history.History
	refused   *delivery.Refused
	deliverer *delivery.Deliverer
	failEpoch func()
	ended     chan error

	mark, held batch.Commit // The sink's mark, and the last commit in its buffer.
	buffers    bool
	dueAt      time.Time
	faults     []error // Those of its next writes.
	events     chan string
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	bubbletest.Run(t, func(t *testing.T) {
		r := &rig{t: t, history: history.History{{First: 1, Seed: 1}}, ended: make(chan error, 1), events: make(chan string, 100)}
		ledger := programtest.Ledger(t)
		head, err := ledger.Fence(t.Context(), 1)
		must(t, err)
		r.journal, _, err = journal.Recover(t.Context(), ledger, head)
		must(t, err)
		r.refused, err = delivery.NewRefused(r.journal, nil)
		must(t, err)
		test(t, r)
	})
}

func (r *rig) start(deadLetters bool) {
	open := func(context.Context, batch.Outlet) (operator.Writer, batch.Commit, error) { return r, r.mark, nil }
	r.deliverer = delivery.New(delivery.Config{
		Settings: programtest.Settings(1), Sink: program.Sink{Sink: operator.Sink{Name: "out", Open: open}, DeadLetters: deadLetters},
		Journal: r.journal, History: r.history, Refused: r.refused, Meter: &tasks.Meter{},
		Delivered: func(batch.TxID, bool) {},
		Failed:    func(err error) { r.events <- err.Error() },
	})
	life := delivery.Lifetime{Calls: r.t.Context()}
	life.Epoch, r.failEpoch = context.WithCancel(r.t.Context())
	go func() { r.ended <- r.deliverer.Run(life) }()
	synctest.Wait()
}

// commit publishes a batch whose output is a record for each letter.
func (r *rig) commit(records string) {
	output := state.Change{Table: state.TableID{Kind: state.Output, Name: "out"}}
	for _, letter := range []byte(records) {
		output.Rows.Put(nil, []byte{letter})
	}
	var changes []state.Change
	if records != "" {
		changes = append(changes, output)
	}
	stored, err := r.journal.Commit(r.t.Context(), r.history.Commit(r.journal.Head().Commit.TxID+1), changes)
	must(r.t, err)
	r.journal.Publish(stored)
	if r.deliverer != nil {
		r.deliverer.Deliver(false)
		synctest.Wait()
	}
}

// expect checks what has happened since its last call, and the mark that the store has.
func (r *rig) expect(mark batch.TxID, events ...string) {
	r.t.Helper()
	synctest.Wait()
	var happened []string
	for len(r.events) > 0 {
		happened = append(happened, <-r.events)
	}
	if got := r.journal.Head().Marks["out"].TxID; got != mark || !slices.Equal(happened, events) {
		r.t.Errorf("got %q and the mark %d, want %q and %d", happened, got, events, mark)
	}
}

// Deliver refuses each record "!".
func (r *rig) Deliver(_ context.Context, d batch.Delivery, rows state.Records, skip []int) (map[int]batch.KeptLetter, error) {
	if len(r.faults) > 0 {
		err := r.faults[0]
		r.faults = r.faults[1:]
		return nil, err
	}
	var records []byte
	letters := map[int]batch.KeptLetter{}
	for number, record := range rows.All() {
		switch {
		case slices.Contains(skip, number):
		case string(record) == "!":
			letters[number] = batch.KeptLetter{DeadLetter: batch.DeadLetter{Record: "!"}}
		default:
			records = append(records, record...)
		}
	}
	if len(letters) > 0 {
		return letters, batch.ErrBadRecord
	}
	r.events <- fmt.Sprintf("%d-%d %s", d.After.TxID, d.Commit.TxID, records)
	r.held = d.Commit
	if !r.buffers {
		r.mark = d.Commit
	}
	return nil, nil
}

func (r *rig) Buffer() batch.Buffer {
	if r.buffers {
		return r
	}
	return nil
}

func (r *rig) Due() time.Time { return r.dueAt }
func (r *rig) Close() error   { return nil }

func (r *rig) Flush(context.Context) error {
	r.events <- "flush"
	r.mark = r.held
	return nil
}

func TestDeliveryGoesOnFromTheSinksOwnMarkInOrder(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		for _, records := range []string{"a", "bc", "", "d"} {
			r.commit(records)
		}
		r.mark = r.history.Commit(1) // The store has not heard of this write.
		r.start(false)
		r.expect(4, "1-2 bc", "2-4 d")
		r.commit("e")
		r.expect(5, "4-5 e")
	})
}

func TestAnOutageIsRetriedForEverAndOtherErrorsAreNot(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		odd := errors.New("odd")
		r.faults = append(slices.Repeat([]error{batch.ErrTransient}, 10), odd, odd)
		r.start(false)
		r.commit("a")
		time.Sleep(time.Minute)
		r.expect(1, append(slices.Repeat([]string{"sink out: transient failure"}, 10), "sink out: odd", "sink out: odd", "0-1 a")...)

		r.faults = []error{odd, odd, odd} // The write that succeeded has reset the count.
		r.commit("b")
		if err := <-r.ended; !errors.Is(err, odd) {
			t.Errorf("ended with %v", err)
		}
		r.expect(1, "sink out: odd", "sink out: odd")
	})
}

func TestAStrangeMarkIsRefusedBeforeAnyWrite(t *testing.T) {
	for want, mark := range map[string]batch.Commit{"is ahead of the store": {TxID: 9}, "is from another history": {TxID: 1, ID: 5}} {
		withRig(t, func(t *testing.T, r *rig) {
			r.commit("a")
			r.commit("b")
			r.mark = mark
			r.start(false)
			err := <-r.ended
			if !errors.Is(err, delivery.ErrRefused) || !errors.Is(err, batch.ErrMismatch) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want a refusal because it %s", err, want)
			}
			r.expect(0)
		})
	}
}

func TestABufferIsFlushedWhenDueOrHurriedOrTheEpochFails(t *testing.T) {
	for name, trigger := range map[string]func(*rig){
		"due":     func(*rig) { time.Sleep(time.Minute) },
		"hurried": func(r *rig) { r.deliverer.Deliver(true) },
		"failed":  func(r *rig) { r.failEpoch() },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(_ *testing.T, r *rig) {
				r.buffers = true
				r.dueAt = time.Now().Add(time.Minute)
				r.start(false)
				r.commit("a")
				r.commit("b")
				r.expect(0, "0-1 a", "1-2 b")
				trigger(r)
				r.expect(2, "flush")
			})
		})
	}
}

func TestARefusalEndsDeliveryWithoutDeadLetters(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start(false)
		r.commit("a!")
		if err := <-r.ended; !errors.Is(err, batch.ErrBadRecord) || errors.Is(err, delivery.ErrRefused) {
			t.Errorf("ended with %v", err)
		}
		r.expect(0)
	})
}

func TestRefusedRecordsAreSkippedOnlyOnceTheirLettersHaveCommitted(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		woken := make(chan struct{}, 1)
		letters, err := r.refused.Open(t.Context(), batch.Resume{Wake: func() { woken <- struct{}{} }})
		must(t, err)
		// setAside commits a batch of one letter.
		setAside := func() batch.Cut {
			cut, err := letters.Read(t.Context(), batch.Limit{Records: 1}, func(b batch.Block[batch.KeptLetter]) error {
				r.events <- fmt.Sprint(b.Len, " letter")
				return nil
			})
			must(t, err)
			must(t, r.refused.Committed(state.PositionChanges(state.RefusedSource, cut.Positions)))
			r.commit("")
			return cut
		}
		r.start(true)
		r.commit("a!b!")
		<-woken
		setAside()
		r.expect(0, "1 letter")
		setAside()
		r.expect(1, "1 letter", "0-1 ab")

		r.commit("!c")
		<-woken
		if position, moved := setAside().Positions["out/1"]; !moved || position != nil {
			t.Error("the refusals of output that is delivered are kept")
		}
		r.expect(4, "1 letter", "1-4 c")
	})
}
