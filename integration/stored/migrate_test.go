package stored

import (
	"context"
	"errors"
	"io"
	"reflect"
	"testing"

	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
)

// watched is a context that calls a function whenever the client is about to use a connection.
type watched struct {
	context.Context
	look func()
}

func (w watched) Done() <-chan struct{} {
	w.look()
	return w.Context.Done()
}

// fenceFor lets a Fence make so many writes, and reports whether it needed no more.
func fenceFor(t *testing.T, server *redistest.Server, store state.Store, writes int) (finished bool) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	versions := map[string]bool{}
	_, err := store.Ledger(name).Fence(watched{ctx, func() {
		versions[server.Do(t, "HGET", "tine:{"+name+"}:head", "version")] = true
		if len(versions) > writes {
			cancel()
		}
	}}, 1)
	if !errors.Is(err, context.Canceled) {
		check(t, err)
	}
	return err == nil
}

// contents checks a store, and returns all its folded rows.
func contents(t *testing.T, store state.Store) map[state.TableID]string {
	report := must(state.Check(t.Context(), store, name, state.CheckOptions{}))(t)
	if len(report.Damage) > 0 {
		t.Fatal(report.Damage)
	}
	tables := map[state.TableID]string{}
	for _, part := range report.Parts {
		id := state.TableID{Kind: part.Kind, Name: part.Name}
		for from := []byte{}; from != nil; {
			page := must(store.Ledger(name).Scan(t.Context(), id, from, 100))(t)
			tables[id] += string(page.Rows)
			from = page.Next
		}
	}
	return tables
}

func TestRedisOfFormat1IsReadWithNoMigration(t *testing.T) {
	server := redistest.Start(t)
	loadRedis(t, server, unzip(t, "testdata/v1", redisFile))
	before, store := string(dumpRedis(t, server)), openRedis(t, server)
	contents(t, store)
	must(state.Backup(t.Context(), store, name, io.Discard))(t)
	if string(dumpRedis(t, server)) != before {
		t.Error("a check and a backup have changed the store")
	}
}

func TestMigrationOfRedisMayStopAfterAnyWrite(t *testing.T) {
	server, dump, want := redistest.Start(t), unzip(t, "testdata/v1", redisFile), uninterrupted(t, 1)
	writes := 1
	for finished := false; !finished && !t.Failed(); writes++ {
		t.Run("", func(t *testing.T) {
			server.Do(t, "FLUSHALL")
			loadRedis(t, server, dump)
			store := openRedis(t, server)
			before := contents(t, store)
			finished = fenceFor(t, server, store, writes)
			if !reflect.DeepEqual(contents(t, store), before) {
				t.Fatalf("the rows have changed after %d writes", writes)
			}
			if writes%16 == 2 { // A whole run takes too long for each.
				goOn(t, 1, store, unzip(t, "testdata/v1", redisSink), 1, want)
				return
			}
			must(store.Ledger(name).Fence(t.Context(), 2))(t)
			if !reflect.DeepEqual(contents(t, store), before) || server.Do(t, "KEYS", "*:keys:*") != "[]" {
				t.Fatalf("the migration has changed the rows, or has left %s", server.Do(t, "KEYS", "*:keys:*"))
			}
		})
	}
	if writes < 10 {
		t.Errorf("it was stopped at only %d places", writes-2)
	}
}
