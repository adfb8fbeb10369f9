package reads

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/programtest"
	"github.com/tine/tine/state"
)

var (
	must   = programtest.Must
	counts = state.TableID{Kind: state.Values, Name: "counts"}
	// The keys are of the shards 0 and 1.
	keys = [][]byte{batch.Shard(0).Place([]byte("a")), batch.Shard(1).Place([]byte("b"))}
)

// worker is a reader, and its own source of views.
type worker struct {
	*Reader
	view *View
}

func (w *worker) Current() (*View, error) { return w.view, nil }

func (w *worker) In(epoch batch.Epoch) (*View, error) {
	if epoch != w.view.Epoch {
		return nil, state.ErrOvertaken
	}
	return w.view, nil
}

func newWorker(t *testing.T, layout *cluster.Layout, self int) *worker {
	cfg := cache.Config{Tables: []state.TableID{counts}, Budget: 1 << 20}
	for shard, owner := range layout.Owners {
		cfg.Shards[shard] = owner == self
	}
	c, err := cache.New(t.Context(), programtest.Ledger(t), state.Head{}, cfg)
	must(t, err)
	w := &worker{view: &View{Layout: layout, Self: self, Cache: c}}
	w.Reader = New(t.Context(), Config{Settings: programtest.Settings(1), Views: w, Feed: NewFeed()})
	return w
}

func loneWorker(t *testing.T) *worker {
	return newWorker(t, &cluster.Layout{Workers: make([]cluster.Member, 1)}, 0)
}

// prepare has a batch set each key of this worker to the batch's txid.
func (w *worker) prepare(t *testing.T, txid batch.TxID) {
	for _, key := range keys {
		if shard := batch.ShardOf(key); w.view.Layout.Owners[shard] == w.view.Self {
			rows := cache.WorkingSet{Table: w.view.Cache.Table(counts)}
			rows.Begin(t.Context(), shard, txid)
			rows.Set(key, fmt.Append(nil, txid))
			_, err := rows.Flush()
			must(t, err)
		}
	}
}

func (w *worker) Tables(cluster.Member) Tables { return w.Service() }

func (w *worker) commit(t *testing.T, txid batch.TxID) {
	w.prepare(t, txid)
	w.view.Cache.Publish(txid)
}

func (w *worker) wantGet(t *testing.T, want string) {
	t.Helper()
	txid, values, err := w.Get(t.Context(), counts, keys, 100)
	if got := fmt.Sprintf("%s at %d", values, txid); err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestAReadSeesNeitherPreparedNorLaterCommits(t *testing.T) {
	w := loneWorker(t)
	w.commit(t, 1)
	w.prepare(t, 2)
	w.wantGet(t, "[1 1] at 1")

	var values [][]byte
	txid, err := w.pin(t.Context(), func(v *View, txid batch.TxID) (_ bool, err error) {
		v.Cache.Publish(2)
		w.commit(t, 3)
		w.commit(t, 4)
		values, err = v.Read(t.Context(), counts, txid, keys)
		return false, err
	})
	if got := fmt.Sprintf("%s at %d", values, txid); err != nil || got != "[1 1] at 1" {
		t.Errorf("the pinned read got %s, %v", got, err)
	}
	w.wantGet(t, "[4 4] at 4")
	if floor := w.view.Cache.Floor(); floor != 4 {
		t.Errorf("txid %d is still pinned", floor)
	}
	if _, _, err := w.Get(t.Context(), counts, keys, 1); !errors.Is(err, batch.ErrTooLarge) {
		t.Errorf("a read over its limit got %v", err)
	}
}

func TestAReadIsPinnedOnEveryWorker(t *testing.T) {
	layout := &cluster.Layout{Workers: []cluster.Member{{ID: "a", Tasks: 1}, {ID: "b", Tasks: 1}}}
	layout.Owners[1] = 1
	a := newWorker(t, layout, 0)
	b := newWorker(t, layout, 1)
	a.view.Peers = b

	b.view.Cache.Keep(1)
	a.commit(t, 1)
	b.commit(t, 1)
	b.commit(t, 2) // It has heard of this commit first.
	a.wantGet(t, "[1 1] at 1")

	a.view.Epoch.Count++
	if _, err := a.view.Read(t.Context(), counts, 1, keys); !errors.Is(err, state.ErrOvertaken) {
		t.Errorf("a read of another epoch got %v", err)
	}
}

func TestAPageHasTheRowsOfEveryWorkerAtOneTxid(t *testing.T) {
	layout := &cluster.Layout{Workers: []cluster.Member{{ID: "a", Tasks: 1}, {ID: "b", Tasks: 1}}}
	layout.Owners[1] = 1
	a := newWorker(t, layout, 0)
	b := newWorker(t, layout, 1)
	a.view.Peers = b
	b.view.Cache.Keep(1)
	a.commit(t, 1)
	b.commit(t, 1)
	b.commit(t, 2)

	afterFirst := append(bytes.Clone(keys[0]), make([]byte, 1<<20)...) // No key is so long.
	for from, want := range map[string]string{"": "a=1 b=1 ", string(afterFirst): "b=1 "} {
		txid, page, err := a.Page(t.Context(), counts, nil, []byte(from), 10)
		got := ""
		for key, value := range page.Rows.All() {
			got += fmt.Sprintf("%s=%s ", key[:1], value)
		}
		if err != nil || txid != 1 || got != want {
			t.Errorf("from %.10q: got %q at txid %d, %v; want %q", from, got, txid, err, want)
		}
	}
}

func TestWhichReadsAreRetried(t *testing.T) {
	for _, c := range []struct {
		err        error
		repeatable bool
		want       time.Duration // For how long it is retried.
	}{
		{state.ErrOvertaken, true, time.Minute},
		{state.ErrDiverged, true, time.Minute},
		{cluster.ErrUnreached, true, 10 * time.Second},
		{state.ErrOvertaken, false, 0},
		{batch.ErrCorrupt, true, 0},
	} {
		bubbletest.Run(t, func(t *testing.T) {
			w := loneWorker(t)
			w.cfg.Patience = 5 * time.Second
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, c.err)
			defer cancel()
			began := time.Now()
			err := w.retry(ctx, func(*View) (bool, error) { return c.repeatable, c.err })
			if took := time.Since(began).Round(time.Second); took != c.want || !errors.Is(err, c.err) {
				t.Errorf("%+v: got %v after %s", c, err, took)
			}
		})
	}
}

func TestAnOvertakenReadStartsAgainOnTheNewestView(t *testing.T) {
	w := loneWorker(t)
	next := loneWorker(t)
	next.commit(t, 7)
	txid, err := w.pin(t.Context(), func(v *View, txid batch.TxID) (bool, error) {
		if v != next.view { // A recovery gets in the way.
			v.Cache.Retire()
			w.view = next.view
		}
		_, err := v.Read(t.Context(), counts, txid, keys)
		return true, err
	})
	if txid != 7 || err != nil {
		t.Errorf("read at txid %d: %v", txid, err)
	}
}
