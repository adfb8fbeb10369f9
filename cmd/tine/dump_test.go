package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestDumpJoinsWhatHasOutgrownARow(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	topology, feed := trident.New("test"), tridenttest.NewFeed[int64]()
	for n := range int64(150) {
		feed.Add(n)
	}
	numbers := trident.GroupAll(trident.From(topology, "in", feed))
	clock := trident.EventTime(func(n int64) time.Time { return time.Unix(n*10, 0) })
	sessions := trident.SessionWindow(numbers, "sessions", clock, time.Second, trident.KeepForever(), ops.Sum[int64]()).Table
	_, tallies := trident.CountWindow(numbers, "tallies", 100, 1, ops.Sum[int64]())

	path := filepath.Join(t.TempDir(), "state.db")
	store, err := bolt.Open(path)
	must(err)
	h, err := trident.Start(t.Context(), topology, store, trident.WithDrain())
	must(err)
	must(h.Wait())
	wantSessions, _, err := sessions.Get(t.Context(), h, trident.All{})
	must(err)
	wantTally, _, err := tallies.Get(t.Context(), h, trident.All{})
	must(err)
	must(store.Close())

	dump := func(table string, into any) {
		out, err := os.Create(path + "." + table)
		must(err)
		defer func(was *os.File) { os.Stdout = was }(os.Stdout)
		os.Stdout = out
		c := dumpCommand{Table: table}
		c.State = path
		must(c.Run(t.Context()))
		must(out.Close())
		text, err := os.ReadFile(out.Name())
		must(err)
		must(json.Unmarshal(text, &struct{ Value any }{into}))
	}
	var gotSessions []ops.Session[int64]
	var gotTally ops.Tally[int64]
	dump("sessions", &gotSessions)
	dump("tallies", &gotTally)
	if len(gotSessions) != 150 || !reflect.DeepEqual(gotSessions, wantSessions) {
		t.Errorf("got the sessions %v, want %v", gotSessions, wantSessions)
	}
	if len(gotTally.Open) != 99 || !reflect.DeepEqual(gotTally, wantTally) {
		t.Errorf("got the tally %v, want %v", gotTally, wantTally)
	}
}
