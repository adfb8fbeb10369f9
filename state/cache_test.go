package state_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/state"
)

func TestCacheKeepsToItsBudgetAfterFolds(t *testing.T) {
	r, all := newRig(t, 80_000), rows{}
	cache := r.cache
	for round := range 10 {
		changed := rows{}
		for i := range 300 {
			changed[fmt.Sprint(round, " ", i)] = strings.Repeat("v", 200)
		}
		if r.run(changed); !cache.Full() {
			t.Fatalf("round %d: the cache holds %d bytes, which cannot be all that is unfolded", round, cache.Bytes())
		}
		if r.fold(); cache.Full() {
			t.Fatalf("round %d: the cache holds %d bytes after a fold", round, cache.Bytes())
		}
		all = all.with(changed)
	}
	r.wantStored(counts, all)
}

func TestCacheDropsReplacedValues(t *testing.T) {
	r := newRig(t, roomy)
	empty := r.cache.Bytes()
	for i := range 100 {
		r.run(rows{"a": fmt.Sprintf("%01000d", i)})
	}
	if grown := r.cache.Bytes() - empty; grown > 10_000 {
		t.Errorf("one key of 1,000 bytes takes %d", grown)
	}
}

func TestCacheThatHoldsAllReadsNothing(t *testing.T) {
	r := newRig(t, roomy)
	r.run(rows{"a": "1"})
	r.fold()
	r.ledger.failIn(0, false)
	got, err := r.read(counts, r.next(), "a", "new")
	r.ok(err)
	r.wantRows("a read", got, rows{"a": "1"})
}

func TestPinnedReadOutlastsAFold(t *testing.T) {
	r := newRig(t, 0)
	r.run(rows{"evicted": "1", "deleted": "1"})
	r.fold()
	r.run(rows{"kept": "2"})
	txid, unpin := r.cache.Pin()
	defer unpin()
	r.run(rows{"kept": "3", "evicted": "3", "deleted": gone, "new": "3"})
	r.fold()
	got, err := r.read(counts, txid, "kept", "evicted", "deleted", "new")
	r.ok(err)
	r.wantRows("a pinned read", got, rows{"kept": "2", "evicted": "1", "deleted": "1"})
}

func TestPinThatCostsTooMuchIsRevoked(t *testing.T) {
	r := newRig(t, 1<<20)
	txid, unpin := r.cache.Pin()
	defer unpin()
	r.run(rows{"large": strings.Repeat("v", 33<<20)})
	if r.fold(); r.cache.Full() {
		t.Errorf("the cache holds %d bytes after a fold", r.cache.Bytes())
	}
	_, err := r.read(counts, txid, "large")
	wantError(t, err, state.ErrOvertaken)
}

func TestTransfersNeverMoveTheTotal(t *testing.T) {
	for _, budget := range []int{0, roomy} {
		r, accounts, balances := newRig(t, budget), crowded(30, 4), map[string]int{}
		check := func() error {
			txid, unpin := r.cache.Pin()
			defer unpin()
			found, err := r.read(counts, txid, accounts...)
			total := 0
			for _, value := range found {
				n, _ := strconv.Atoi(value)
				total += n
			}
			if total != 0 {
				return fmt.Errorf("the total at txid %d is %d", txid, total)
			}
			return err
		}
		var done atomic.Bool
		var group sync.WaitGroup
		commits := make(chan struct{}, 1)
		group.Go(func() {
			for !done.Load() {
				if err := check(); err != nil {
					t.Error(err)
					return
				}
			}
		})
		group.Go(func() {
			for range commits {
				if err := errors.Join(r.foldAt(state.Pace{}), r.journal.Trim(t.Context())); err != nil {
					t.Error(err)
				}
			}
		})
		random := rand.New(rand.NewPCG(1, 0))
		for range 100 {
			from, to := accounts[random.IntN(len(accounts))], accounts[random.IntN(len(accounts))]
			balances[from]--
			balances[to]++
			r.run(rows{from: strconv.Itoa(balances[from]), to: strconv.Itoa(balances[to])})
			select {
			case commits <- struct{}{}:
			default:
			}
		}
		done.Store(true)
		close(commits)
		group.Wait()
		r.ok(check())
	}
}

func TestValuesThatWereReadOutlastLaterWrites(t *testing.T) {
	r, key := newRig(t, roomy), [][]byte{[]byte("a")}
	r.run(rows{"a": "1"})
	values := make([][]byte, 1)
	r.ok(r.cache.Table(counts).Read(t.Context(), batch.ShardOf(key[0]), r.next(), key, values))
	if r.run(rows{"a": "2"}); string(values[0]) != "1" {
		t.Errorf("a value that was read as 1 has become %s", values[0])
	}
}

func TestReadBeforeEveryPinIsRefused(t *testing.T) {
	r := newRig(t, roomy)
	first := r.run(rows{"a": "1"})
	r.run(rows{"a": "2"})
	r.run(rows{"a": "3"})
	_, err := r.read(counts, first.TxID, "a")
	wantError(t, err, state.ErrOvertaken)
}

func TestWorkingSetOutlastsAnEvictionOfItsKeys(t *testing.T) {
	r, keys := newRig(t, 0), crowded(2, 1)
	r.run(rows{keys[0]: "1", keys[1]: "1"})
	w, pinned := cache.WorkingSet{Table: r.cache.Table(counts)}, r.next()-1
	w.Begin(t.Context(), 0, r.next())
	w.Get([]byte(keys[0]))
	r.fold()
	r.prepare(r.next(), rows{keys[1]: "2"}.changes(counts)) // It takes the place of the other's cell.
	w.SetAt(0, []byte("3"))
	_, err := w.Flush()
	r.ok(err)
	for txid, want := range map[batch.TxID]rows{pinned: {keys[0]: "1", keys[1]: "1"}, r.next(): {keys[0]: "3", keys[1]: "2"}} {
		got, err := r.read(counts, txid, keys...)
		r.ok(err)
		r.wantRows(fmt.Sprint("a read at txid ", txid), got, want)
	}
}

func TestFoldOfALongJournalHasEachKeysLastValue(t *testing.T) {
	r, random, all := newRig(t, roomy), rand.New(rand.NewPCG(1, 0)), rows{}
	for round := range 12 {
		changed := rows{}
		for range 1000 {
			key := strconv.Itoa(random.IntN(3000))
			if changed[key] = gone; random.IntN(10) > 0 {
				changed[key] = fmt.Sprintf("%02000d", round)
			}
		}
		r.run(changed)
		all = all.with(changed)
	}
	r.wantStored(counts, all)
	r.fold()
	r.wantStored(counts, all)
}
