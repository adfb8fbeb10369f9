package inbox_test

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

// watched is a ledger with small pieces, as Redis has. It counts what the index is asked for and given.
type watched struct {
	state.Ledger
	reads, rows, firstPut int
}

func (l *watched) Traits() state.Traits { return state.Traits{PieceRows: 1000} }

func (l *watched) Get(ctx context.Context, id state.TableID, keys [][]byte) ([][]byte, state.Cursor, error) {
	if id.Kind == state.IDs {
		l.reads += len(keys)
	}
	return l.Ledger.Get(ctx, id, keys)
}

func (l *watched) Put(ctx context.Context, epoch batch.Epoch, on state.Basis, changes []state.Change) error {
	for _, c := range changes {
		for key, value := range c.Rows.All() {
			switch _, isID := inboxrow.ParseKey(key); {
			case c.Table.Kind != state.IDs || !isID:
			case value == nil:
				l.rows--
			default:
				l.rows++
			}
		}
	}
	l.firstPut = cmp.Or(l.firstPut, l.rows)
	return l.Ledger.Put(ctx, epoch, on, changes)
}

// newWatched returns a fixture whose memory holds 16,384 ids.
func newWatched(t *testing.T) (*fixture, *watched) {
	f := newFixture(t)
	l := &watched{Ledger: f.ledger}
	f.ledger = l
	return f, l
}

func (f *fixture) reopen() *inbox.Inbox {
	in, err := f.open(inboxrow.Place{})
	f.want(err, nil)
	return in
}

// addRange adds the ids from one number up to another in one write, and returns how many were new.
func (f *fixture) addRange(in *inbox.Inbox, from, to int, digest uint64) int {
	var events []inbox.Event
	for n := from; n < to; n++ {
		events = append(events, inbox.Event{ID: fmt.Sprint(n), Digest: digest})
	}
	w, err := in.Add(f.Context(), [][]inbox.Event{events}, f.now(), false)
	f.want(err, nil)
	return w.Outcomes[0].Added
}

// Nothing sweeps in these tests, as if the writes always came first.
func TestWritesMakeAFilterThatHidesNoID(t *testing.T) {
	const old, each = 100_000, 200
	f, l := newWatched(t)
	in := f.reopen()
	f.addRange(in, 0, old, 0)
	f.addRange(in, 0, 1, 0)

	in = f.reopen()
	for n := 0; n < 120*each; n += each {
		if added := f.addRange(in, old+n, old+n+each, 0); added != each {
			t.Fatalf("%d of %d new ids were added", added, each)
		}
		if added := f.addRange(in, n, n+each, 0); added != 0 {
			t.Fatalf("%d repeats were added, after %d new ids", added, n)
		}
	}
	l.reads = 0
	f.addRange(in, -1000, 0, 0)
	if l.reads > 100 {
		t.Errorf("1,000 new ids took %d reads", l.reads)
	}
	if added := f.addRange(in, -1000, old+120*each, 0); added != 0 {
		t.Errorf("in the end %d repeats were added", added)
	}
}

func TestPruningOutrunsTheWrites(t *testing.T) {
	const each, remembered = 16_000, 2 // Writes.
	f, l := newWatched(t)
	in := f.reopen()
	for write := range 12 {
		f.addRange(in, write*each, (write+1)*each, 0)
		f.elapsed.Add(int64(time.Hour/remembered - time.Minute))
		if l.rows > 2*remembered*each {
			t.Fatalf("after %d writes the index has %d ids", write+1, l.rows)
		}
	}
}

func TestDigestsCountAgainstMemory(t *testing.T) {
	f, l := newWatched(t)
	in := f.reopen()
	f.addRange(in, 0, 10_000, 1)
	f.addRange(in, 0, 1, 1)
	if inMemory := 10_000 - l.rows; inMemory > 16_384/2 {
		t.Errorf("memory has %d ids, each with a digest", inMemory)
	}
}

// A shard goes to the index whole, so the size of the first such write shows how many ids memory had.
func TestOpeningWithLessMemoryNeverHoldsAllIDs(t *testing.T) {
	const groups, each = 40, 1000
	f, l := newWatched(t)
	f.memory = 64 << 20
	in := f.reopen()
	for group := range groups {
		f.addRange(in, group*each, (group+1)*each, 0)
	}
	f.memory = 1 << 20
	in = f.reopen()
	if ofAll := groups * each / batch.Shards; l.firstPut == 0 || l.firstPut > ofAll*2/3 {
		t.Errorf("the first shard had %d ids in memory, of about %d", l.firstPut, ofAll)
	}
	if added := f.addRange(in, 0, groups*each, 0); added != 0 {
		t.Errorf("%d repeats were added", added)
	}
}
