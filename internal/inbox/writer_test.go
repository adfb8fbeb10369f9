package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

// fixture is a running writer on a real file. It remembers ids for an hour.
type fixture struct {
	*testing.T
	*inbox.Writer
	ledger       state.Ledger
	maxBytes     int64
	keep         time.Duration
	memory       int
	elapsed      atomic.Int64 // The fixture's clock.
	acknowledged atomic.Uint64
	stop         func() error
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, maxBytes: 1 << 20, keep: time.Hour, memory: 1 << 20}
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	f.want(err, nil)
	t.Cleanup(func() { f.want(store.Close(), nil) })
	f.ledger = store.Ledger("main")
	return f
}

func (f *fixture) want(err, kind error) {
	f.Helper()
	if !errors.Is(err, kind) {
		f.Fatalf("got error %v, want %v", err, kind)
	}
}

func (f *fixture) now() time.Time { return time.Unix(1e9, f.elapsed.Load()) }

func (f *fixture) config(epoch batch.Epoch, done inboxrow.Place) inbox.Config {
	return inbox.Config{
		Ledger: f.ledger, Epoch: epoch, Name: "in", Done: done, Committed: func() batch.TxID { return 0 },
		Remember: time.Hour, Keep: f.keep, Memory: f.memory, Now: f.now,
	}
}

// start takes an epoch, and runs a writer whose events are committed up to done.
func (f *fixture) start(done inboxrow.Place) *fixture {
	head, err := f.ledger.Fence(f.Context(), 7)
	f.want(err, nil)
	in, err := inbox.Open(f.Context(), f.config(head.Epoch, done))
	f.want(err, nil)
	w := inbox.NewWriter(in, inbox.WriterConfig{
		MostBytes: f.maxBytes, Acknowledge: f.acknowledged.Store, Go: func(call func()) { go call() },
	})
	closing := make(chan struct{})
	ended := make(chan error)
	go func() { ended <- w.Run(context.WithoutCancel(f.Context()), closing) }()
	stop := sync.OnceValue(func() error {
		close(closing)
		return <-ended
	})
	f.Cleanup(func() { _ = stop() })
	f.Writer, f.stop = w, stop
	return f
}

// post appends events whose data is their id.
func (f *fixture) post(ids ...string) (inbox.Appended, error) {
	var events []inbox.Event
	for _, id := range ids {
		events = append(events, inbox.Event{ID: id, Data: []byte(id)})
	}
	return f.Append(f.Context(), events, inboxrow.EventRef{})
}

func (f *fixture) wantPost(added int, last uint64, ids ...string) inboxrow.EventRef {
	f.Helper()
	got, err := f.post(ids...)
	if err != nil || got.Added != added || got.Last.Number != last {
		f.Fatalf("posting %s gives %+v and %v, want %d added and the last number %d", ids, got, err, added, last)
	}
	return got.Last
}

// reader returns a function that checks the next read, as "FIRST [EVENTS] MORE".
func (f *fixture) reader(from batch.Resume) func(records int, want string) batch.Cut {
	if from.Wake == nil {
		from.Wake = func() {}
	}
	read := f.Open(from)
	return func(records int, want string) batch.Cut {
		f.Helper()
		events, first, cut, err := read(f.Context(), batch.Limit{Records: records, Bytes: 1 << 20})
		if got := fmt.Sprintf("%d %s %t", first, events, cut.More); err != nil || got != want {
			f.Fatalf("a read gives %s and %v, want %s", got, err, want)
		}
		return cut
	}
}

// rows returns the kind of each row in the store: see package inboxrow.
func (f *fixture) rows() (kinds string) {
	page, err := f.ledger.Scan(f.Context(), state.TableID{Kind: state.Events, Name: "in"}, nil, 100)
	f.want(err, nil)
	for key := range page.Rows.All() {
		kinds += string(key[:1])
	}
	return kinds
}

func TestRepeatGetsTheNumberOfTheOriginalWhileItsIDIsRemembered(t *testing.T) {
	f := newFixture(t).start(inboxrow.Place{})
	f.wantPost(2, 2, "a", "b", "a")
	f.wantPost(1, 3, "c", "b")
	f.elapsed.Store(int64(time.Hour - 1))
	f.wantPost(0, 1, "a")
	f.elapsed.Add(1)
	f.wantPost(1, 4, "a")
	f.reader(batch.Resume{})(10, "1 [a b c a] false")
}

func TestIDWithAnotherDigestRefusesItsWholePost(t *testing.T) {
	f := newFixture(t).start(inboxrow.Place{})
	send := func(events ...inbox.Event) error {
		_, err := f.Append(t.Context(), events, inboxrow.EventRef{})
		return err
	}
	f.want(send(inbox.Event{ID: "a", Digest: 1}), nil)
	f.want(send(inbox.Event{ID: "a", Digest: 1}, inbox.Event{ID: "a"}), nil)
	f.want(send(inbox.Event{ID: "b"}, inbox.Event{ID: "a", Digest: 2}), query.ErrConflict)
	f.wantPost(1, 2, "b")
}

func TestFullInboxTakesOnlyRepeatsUntilABatchCommits(t *testing.T) {
	f := newFixture(t)
	f.maxBytes = 1
	f.start(inboxrow.Place{}).wantPost(1, 1, "a")
	f.wantPost(0, 1, "a")
	cut := f.reader(batch.Resume{})(10, "1 [a] false")
	_, err := f.post("a", "b")
	f.want(err, query.ErrFull)
	cut.Committed()
	f.wantPost(1, 2, "a", "b")
}

func TestReadsKeepToTheirLimitAndResumeInTheNextEpoch(t *testing.T) {
	f := newFixture(t).start(inboxrow.Place{})
	var wakes atomic.Int64
	read := f.reader(batch.Resume{Wake: func() { wakes.Add(1) }})
	read(10, "1 [] false")
	f.wantPost(3, 3, "a", "b", "c")
	f.wantPost(0, 3, "c")
	last := f.wantPost(2, 5, "d", "e")
	read(2, "1 [a b] true")
	cut := read(2, "3 [c d] true")
	if wakes.Load() != 2 || cut.Lag != 1 {
		t.Errorf("there were %d wakes and the lag is %d, want 2 and 1", wakes.Load(), cut.Lag)
	}

	done, err := inboxrow.PlaceOf(cut.Positions)
	f.want(errors.Join(err, f.stop()), nil)
	if again := f.start(done).wantPost(0, 5, "e"); again != last {
		t.Errorf("the event %v is now %v", last, again)
	}
	read = f.reader(batch.Resume{Drain: true})
	f.wantPost(2, 7, "f", "g")
	read(2, "5 [e f] false") // A drain asks for no more than was there at its start.
}

func TestLaterPartIsRefusedIfTheStoreHasLostTheFirst(t *testing.T) {
	lost := newFixture(t).start(inboxrow.Place{}).wantPost(1, 1, "a")
	f := newFixture(t).start(inboxrow.Place{})
	second := []inbox.Event{{ID: "b"}}
	_, err := f.Append(t.Context(), second, lost)
	f.want(err, batch.ErrTransient)
	kept := f.wantPost(1, 1, "another") // It has the same number.
	_, err = f.Append(t.Context(), second, lost)
	f.want(err, batch.ErrTransient)
	_, err = f.Append(t.Context(), second, kept)
	f.want(err, nil)
}

func TestSweepDeletesEventsThatAreCommittedAndOldAndThenTheirIDs(t *testing.T) {
	f := newFixture(t)
	f.keep = time.Minute
	f.start(inboxrow.Place{}).wantPost(2, 2, "a", "b")
	f.wantPost(1, 3, "c")
	read := f.reader(batch.Resume{})
	read(2, "1 [a b] true").Committed()
	cut := read(2, "3 [c] false")
	f.want(f.stop(), nil) // From here on only the test sweeps.
	sweep := func(at time.Duration, why, want string) {
		t.Helper()
		f.elapsed.Store(int64(at))
		_, err := f.Sweep(t.Context(), f.now())
		if got := f.rows(); err != nil || got != want {
			t.Errorf("%s: the rows are of the kinds %s with error %v, want %s", why, got, err, want)
		}
	}
	sweep(time.Minute-1, "all is kept", "033455")
	sweep(time.Minute, "the first group is old", "03455")
	sweep(time.Hour, "its ids are forgotten, and c still waits", "0345")
	cut.Committed()
	sweep(time.Hour, "c is committed", "04")
}

func TestWriterEndsWhenItIsFenced(t *testing.T) {
	f := newFixture(t).start(inboxrow.Place{})
	_, err := f.ledger.Fence(t.Context(), 8)
	f.want(err, nil)
	_, err = f.post("a")
	f.want(err, inbox.ErrEnded)
	f.want(f.stop(), batch.ErrFenced)
}

// slowToSync is a ledger whose writes are durable only when the test says so.
type slowToSync struct {
	state.Ledger
	begun chan chan error
}

func (l slowToSync) BeginPut(ctx context.Context, epoch batch.Epoch, on state.Basis, changes []state.Change) (func() error, error) {
	synced := make(chan error, 1)
	l.begun <- synced
	return func() error { return <-synced }, l.Put(ctx, epoch, on, changes)
}

func TestWritesOverlapAndAreAnsweredInOrderOnceDurable(t *testing.T) {
	bubbletest.Run(t, func(t *testing.T) {
		f := newFixture(t)
		begun := make(chan chan error)
		f.ledger = slowToSync{f.ledger, begun}
		read := f.start(inboxrow.Place{}).reader(batch.Resume{})
		answers := make(chan error, 3)
		send := func(id string) {
			_, err := f.post(id)
			answers <- err
		}
		go send("a")
		first := <-begun
		go send("b")
		second := <-begun
		go send("a") // A repeat must wait for its original too.

		second <- nil
		<-time.After(time.Second) // This passes at once, when the writer has done all that it can.
		read(10, "1 [] false")
		if len(answers) > 0 || f.acknowledged.Load() > 0 {
			t.Error("an append was answered before the first write was durable")
		}
		first <- nil
		f.want(errors.Join(<-answers, <-answers, <-answers), nil)
		read(10, "1 [a b] false")
		if got := f.acknowledged.Load(); got != 2 {
			t.Errorf("event %d is acknowledged, want 2", got)
		}
	})
}

func TestInWritesSplitsByCountAndBySize(t *testing.T) {
	events := make([]inbox.Event, 8005)
	events[8001].ID = strings.Repeat("x", 1<<20)
	var sizes []int
	err := inbox.InWrites(func(yield func(inbox.Event, error) bool) {
		for _, e := range events {
			yield(e, nil)
		}
	}, func(part []inbox.Event) error {
		sizes = append(sizes, len(part))
		return nil
	})
	if err != nil || !slices.Equal(sizes, []int{8000, 2, 3}) {
		t.Errorf("the parts have %v events, with error %v", sizes, err)
	}
}
