package rpc_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/engine"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/programtest"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/rpc"
	"github.com/tine/tine/internal/rpc/rpctest"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/state"
)

var must = programtest.Must

func TestAFollowerJoinsWithAValueOverTheLimitOfItsServer(t *testing.T) {
	counts := state.TableID{Kind: state.Values, Name: "counts"}
	p := (&programtest.Copy{}).Program(t)
	p.Catalog.Tables = map[string]state.TableSchema{counts.Name: {}}
	transport, _, address := rpctest.Listen(t, time.Minute)
	peers := rpc.Peers{Transport: transport}
	self := cluster.Member{ID: "w", Address: address, Tasks: 2}
	settings, ledger := programtest.Settings(1), programtest.Ledger(t)
	w := worker.New(worker.Config{
		Settings: settings, Program: p, Self: self, Ledger: ledger, Peers: peers,
		Monitor: monitor.New(p.Topology, settings, self), LastCommit: reads.NewLastCommit(nil),
		Life: t.Context(), Leaving: t.Context(), Following: func() {},
	})
	peers.Serve(&engine.Parts{Self: self, Worker: w})

	head, err := ledger.Fence(t.Context(), 1)
	must(t, err)
	key, large := []byte("k"), bytes.Repeat([]byte("x"), 5<<20)
	none := make([]map[string][]byte, 1)
	setup := worker.Setup{Head: head, Era: history.Era{First: 1, Seed: 1}, Self: 1, Positions: none, Reached: none}
	setup.Layout.Workers = []cluster.Member{{ID: "leader", Address: address, Tasks: 1}, self}
	setup.Layout.Owners[batch.ShardOf(key)] = 1
	change := state.Change{Table: counts, Shard: batch.ShardOf(key)}
	change.Rows.Put(key, large)

	remote, err := peers.Join(t.Context(), self)
	must(t, err)
	remote.Join(setup, func(yield func(state.Change, error) bool) { yield(change, nil) })
	if r, err := remote.Receive(); err != nil || r.Ack == nil {
		t.Fatalf("got %+v, %v", r, err)
	}
	s := w.Session()
	t.Cleanup(s.Wait)
	values, err := s.Read(t.Context(), counts, 0, [][]byte{key})
	if must(t, err); !bytes.Equal(values[0], large) {
		t.Errorf("the follower has %d bytes", len(values[0]))
	}

	// The cause quotes a record that no message could hold.
	must(t, peers.Dismiss(t.Context(), self, head.Epoch, worker.Dismissal{Cause: batch.Errorf(batch.ErrBadRecord, "%s", large)}))
	if d := <-w.Dismissed(); !errors.Is(d.Cause, batch.ErrBadRecord) {
		t.Errorf("the follower was dismissed for %.100v", d.Cause)
	}
}
