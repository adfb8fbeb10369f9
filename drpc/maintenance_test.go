package drpc_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/drpc/drpcpb"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

var _ query.Maintenance = (*drpc.Client)(nil)

// startWords counts words. Those that end in "?" are dead letters at first, and are counted when they are re-driven.
func startWords(t *testing.T) *trident.Handle {
	var mended atomic.Bool
	topology := trident.New("test")
	topology.KeepDeadLetters()
	in := trident.From(topology, "in", tridenttest.NewFeed("", "the", "sea", "sky", "a?", "b?", "c?"))
	words := trident.Each(in, func(_ context.Context, word string, emit func(string)) error {
		if strings.HasSuffix(word, "?") && !mended.Load() {
			return trident.BadRecord(errors.New("a question"))
		}
		emit(word)
		return nil
	}).Named("check")
	trident.PersistentAggregate(trident.GroupBy(words, ops.Self), "counts", ops.Count[string]())
	store, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"))
	must(t, err)
	h, err := trident.Start(context.Background(), topology, store, trident.WithLogger(slog.New(slog.DiscardHandler)))
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(h.Close(), store.Close())) })
	must(t, h.CatchUp(t.Context()))
	mended.Store(true)
	return h
}

func serveTopology(t *testing.T, topology drpc.Topology, access drpc.Access) *rig {
	ports, err := drpc.Listen(loopback, loopback, access)
	must(t, err)
	ports.Open(slog.New(slog.DiscardHandler))
	ports.Serve(topology)
	t.Cleanup(ports.Close)
	r := &rig{T: t, ports: ports}
	r.client = r.dial(ports.GRPC, drpc.Credentials{Token: access.Token})
	return r
}

func (r *rig) keys(table string) (keys []string) {
	r.Helper()
	page, err := drpc.NewTable[string, json.RawMessage](r.client, table).Page(r.Context(), query.Range[string]{})
	must(r.T, err)
	for _, row := range page.Rows {
		keys = append(keys, row.Key)
	}
	return keys
}

func (r *rig) isUnchanged() {
	r.Helper()
	equal(r.T, r.keys("counts"), []string{"", "sea", "sky", "the"})
	equal(r.T, len(r.keys(query.LettersTable)), 3)
}

func TestMaintenanceOverHTTP(t *testing.T) {
	r := serveTopology(t, startWords(t), drpc.Access{})
	r.post("/erase", `{"table":"counts","key":""}`).has(200, `"rows":1,"timers":0}`)
	r.post("/erase", `{"table":"counts","key":"s","prefix":true}`).has(200, `"rows":2`)
	ids := r.keys(query.LettersTable)
	r.post("/redrive", `{"ids":["`+ids[1]+`"],"discard":true}`).has(200, `"letters":1,"left":0}`)
	r.post("/redrive", `{}`).has(200, `"letters":2,"left":0}`)
	equal(t, r.keys("counts"), []string{"a?", "c?", "the"})
}

func TestMaintenanceOverGRPC(t *testing.T) {
	r := serveTopology(t, startWords(t), drpc.Access{})
	for erasure, rows := range map[query.Erasure]int64{{Table: "counts"}: 1, {Table: "counts", Key: "s", Prefix: true}: 2} {
		done, err := r.client.Erase(t.Context(), erasure)
		must(t, err)
		equal(t, done.Rows, rows)
	}
	for _, c := range []struct {
		query.Redrive
		letters int64
	}{
		{query.Redrive{Key: "other"}, 0},
		{query.Redrive{Step: "other"}, 0},
		{query.Redrive{IDs: r.keys(query.LettersTable)[1:2], Discard: true}, 1},
		{query.Redrive{Step: "check", Into: "check"}, 2},
	} {
		done, err := r.client.Redrive(t.Context(), c.Redrive)
		must(t, err)
		equal(t, done.Letters, c.letters)
	}
	equal(t, r.keys("counts"), []string{"a?", "c?", "the"})
}

func TestMalformedMaintenanceChangesNothing(t *testing.T) {
	r := serveTopology(t, startWords(t), drpc.Access{})
	for _, c := range [][3]string{
		{"/erase", `{"table":"counts"}`, "has no"},
		{"/erase", `{"table":"counts","key":null}`, "has no"},
		{"/erase", `{"table":"counts","key":"s","prefix":"s"}`, "prefix"},
		{"/erase", "{\"table\":\"counts\",\"key\":\"\xff\"}", "UTF-8"},
		{"/redrive", ``, "one JSON object"},
		{"/redrive", `null`, "one JSON object"},
		{"/redrive", `{}{"step":"other"}`, "one JSON object"},
		{"/redrive", `{"id":"1","discard":true}`, "unknown field"},
		{"/redrive", `{"ids":[],"discard":true}`, "is empty"},
		{"/redrive?step=other", `{}`, "no parameters"},
	} {
		r.post(c[0], c[1]).has(400, c[2])
	}
	r.post("/erase", `{"table":"count","key":"the"}`).has(404, "no table")
	r.get("/redrive").has(405, "only POST")

	ctx := t.Context()
	failsWith(t, failure(r.client.Erase(ctx, query.Erasure{Table: "count"})), query.ErrUnknown, "no table")
	failsWith(t, failure(r.client.Erase(ctx, query.Erasure{Table: "counts", Key: "\xff"})), query.ErrArgument, "UTF-8")
	failsWith(t, failure(r.client.Redrive(ctx, query.Redrive{Step: "check", Into: "other"})), query.ErrArgument, "no step")
	failsWith(t, failure(drpcpb.NewLifecycleClient(connect(t, r.ports.GRPC)).Erase(ctx, &drpcpb.EraseRequest{Table: "counts"})), nil, "has no")
	r.isUnchanged()
}

func TestMaintenanceIsRefusedToReadersAndOtherOrigins(t *testing.T) {
	r := serveTopology(t, startWords(t), bothTokens)
	for path, body := range map[string]string{"/erase": `{"table":"counts","key":"the"}`, "/redrive": `{}`} {
		r.post(path, body).has(401, "missing or wrong")
		r.post(path, body, asReader).has(403, onlyRead)
		r.post(path, body, "Authorization: Bearer "+token, "Sec-Fetch-Site: cross-site").has(403, "another origin")
	}
	reader := r.dial(r.ports.GRPC, drpc.Credentials{Token: readToken})
	failsWith(t, failure(reader.Erase(t.Context(), query.Erasure{Table: "counts", Key: "the"})), query.ErrDenied, onlyRead)
	failsWith(t, failure(reader.Redrive(t.Context(), query.Redrive{})), query.ErrDenied, onlyRead)
	r.isUnchanged()
	r.post("/redrive", `{}`, "Authorization: Bearer "+token).has(200, `"letters":3`)
}

func TestTopologyNeedNotOfferMaintenance(t *testing.T) {
	r := serveTopology(t, struct{ drpc.Topology }{startWords(t)}, drpc.Access{})
	r.post("/redrive", `{}`).has(404, "no query.Maintenance")
	failsWith(t, failure(r.client.Erase(t.Context(), query.Erasure{Table: "counts"})), query.ErrUnknown, "no query.Maintenance")
	r.isUnchanged()
}
