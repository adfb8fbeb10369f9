package inbox_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/state"
)

// failing is a ledger that refuses its puts after some, as a crash would.
type failing struct {
	state.Ledger
	left *int
}

var errCrash = errors.New("a crash")

func (l failing) Put(ctx context.Context, epoch batch.Epoch, on state.Basis, changes []state.Change) error {
	*l.left--
	if *l.left < 0 {
		return errCrash
	}
	return l.Ledger.Put(ctx, epoch, on, changes)
}

func (f *fixture) open(done inboxrow.Place) (*inbox.Inbox, error) {
	head, err := f.ledger.Fence(f.Context(), 7)
	f.want(err, nil)
	return inbox.Open(f.Context(), f.config(head.Epoch, done))
}

func (f *fixture) stored(kind state.Kind) state.Rows {
	page, err := f.ledger.Scan(f.Context(), state.TableID{Kind: kind, Name: "in"}, nil, 1e6)
	f.want(err, nil)
	return page.Rows
}

// Memory holds a few dozen ids, so most are found in the index, which is pruned meanwhile.
func TestIDsAgreeWithAModelThroughCrashes(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		f := newFixture(t)
		f.memory = 2 << 10
		left := 0
		f.ledger = failing{f.ledger, &left}
		type original struct {
			number uint64
			at     time.Time
		}
		model, last := map[string]original{}, uint64(0)
		var in *inbox.Inbox
		for step, err := 0, errCrash; step < 250; step++ {
			for err != nil {
				f.want(err, errCrash)
				left = 1 + random.IntN(80)
				in, err = f.open(inboxrow.Place{})
			}
			f.elapsed.Add(int64(random.IntN(int(2 * time.Minute))))
			if step%4 == 0 {
				_, end := in.Places()
				in.Done(end)
				_, err = in.Sweep(t.Context(), f.now())
				continue
			}
			var posts [][]inbox.Event
			for range 3 {
				posts = append(posts, []inbox.Event{{ID: fmt.Sprint("customer-", random.IntN(200))}})
			}
			var w inbox.Write
			if w, err = in.Add(t.Context(), posts, f.now(), false); err != nil {
				continue
			}
			in.Publish(w)
			for i, post := range posts {
				id := post[0].ID
				want := inbox.Outcome{Last: model[id].number}
				if f.now().Sub(model[id].at) >= time.Hour {
					last++
					model[id] = original{last, f.now()}
					want = inbox.Outcome{Last: last, Added: 1}
				}
				if w.Outcomes[i] != want {
					t.Fatalf("seed %d, step %d: %s gives %+v, want %+v", seed, step, id, w.Outcomes[i], want)
				}
			}
		}
		index := f.stored(state.IDs)
		if len(index) < 2500 || bytes.Contains(index, []byte("customer")) || bytes.Contains(f.stored(state.Events), []byte("customer")) {
			t.Errorf("the index is unused, or an id can be read: %q", index)
		}

		left = 1000
		f.elapsed.Add(int64(time.Hour))
		in, err := f.open(inboxrow.Place{Passed: last})
		f.want(err, nil)
		for more := true; more; {
			more, err = in.Sweep(t.Context(), f.now())
			f.want(err, nil)
		}
		if _, _, size := f.stored(state.IDs).First(); f.rows() != "04" || size != len(f.stored(state.IDs)) {
			t.Errorf("in the end the log has the rows %s, and the index %d bytes", f.rows(), len(f.stored(state.IDs)))
		}
	}
}

func TestIDsOfTheFirstFormatAreHashedWhereverACrashComes(t *testing.T) {
	const groups, size = 10, 1000
	for puts, opened := 0, false; !opened; puts++ {
		f := newFixture(t)
		head, err := f.ledger.Fence(t.Context(), 7)
		f.want(err, nil)
		at := uint64(f.now().UnixNano())
		end := inboxrow.Place{Passed: groups * size, Group: groups}
		rows := map[string][]byte{inboxrow.End: end.Encode()}
		var all [][]inbox.Event
		for group := range uint64(groups) {
			ids := state.Rows(binary.BigEndian.AppendUint64(nil, at))
			for number := group*size + 1; number <= (group+1)*size; number++ {
				id := fmt.Sprint("customer-", number)
				ids.Put(nil, []byte(id))
				rows[inboxrow.PlainID+id] = inboxrow.Remembered{Number: number, At: at}.Append(nil)
				all = append(all, []inbox.Event{{ID: id}})
			}
			rows[string(inboxrow.GroupKey(inboxrow.PlainIDs, group))] = ids
		}
		table := state.TableID{Kind: state.Events, Name: "in"}
		f.want(f.ledger.Put(t.Context(), head.Epoch, state.Basis{Inbox: "in"}, state.ChangesOf(table, rows)), nil)

		left := puts
		f.ledger = failing{f.ledger, &left}
		_, err = f.open(end)
		opened = err == nil
		left = 1000
		in, err := f.open(end)
		f.want(err, nil)
		w, err := in.Add(t.Context(), all, f.now(), false)
		f.want(err, nil)
		for i, got := range w.Outcomes {
			if got != (inbox.Outcome{Last: uint64(i + 1)}) {
				t.Fatalf("after a crash at put %d, id %d gives %+v", puts, i+1, got)
			}
		}
		if bytes.Contains(f.stored(state.Events), []byte("customer")) {
			t.Errorf("after a crash at put %d, an id can still be read", puts)
		}
	}
}
