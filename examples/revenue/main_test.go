package main

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/tine/tine/examples/revenue/sales"
	"github.com/tine/tine/internal/shoptest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

type rig struct {
	*tridenttest.Kit
	t       *testing.T
	feed    *tridenttest.Feed[string]
	dead    *tridenttest.Sink[trident.DeadLetter]
	revenue trident.Table[string, int64]
}

func start(t *testing.T) rig {
	r := rig{t: t, feed: tridenttest.NewFeed[string](), dead: tridenttest.NewSink[trident.DeadLetter]()}
	topology := trident.New("revenue")
	r.revenue, _ = build(topology, r.feed)
	topology.DeadLetters().To("dead", r.dead)
	r.Kit = tridenttest.Start(t, topology)
	return r
}

// commitsTo checks the table and the query after the next commit.
func (r rig) commitsTo(want map[string]int64) {
	r.t.Helper()
	r.Commit()
	if got := tridenttest.Rows(r.Kit, r.revenue); !maps.Equal(got, want) {
		r.t.Fatalf("the revenue is %v, want %v", got, want)
	}
	var top []sales.Region
	answer, err := r.Handle().Service().Ask(r.t.Context(), query.Request{Op: query.Call, Name: "top"})
	if err = cmp.Or(err, json.Unmarshal(answer.Result, &top)); err != nil {
		r.t.Fatal(err)
	}
	best := slices.SortedFunc(maps.Values(want), func(a, b int64) int { return cmp.Compare(b, a) })
	same := func(got sales.Region, cents int64) bool { return got.Value == cents && want[got.Key] == cents }
	if !slices.EqualFunc(top, best[:min(10, len(best))], same) {
		r.t.Fatalf("the top of %v is %v", want, top)
	}
}

func TestRevenueFollowsOrdersAndCustomers(t *testing.T) {
	type cents = map[string]int64
	r := start(t)
	for _, step := range []struct {
		line string
		want cents
	}{
		{`{"op":"c","source":{"table":"orders"},"after":{"id":1,"customer":7,"cents":500}}`, nil},
		{`{"op":"r","source":{"table":"customers"},"after":{"id":7,"region":"north"}}`, cents{"north": 500}},
		{`{"op":"c","source":{"table":"customers"},"after":{"id":8,"region":"south"}}`, cents{"north": 500}},
		{`{"op":"u","source":{"table":"orders"},"after":{"id":1,"customer":8,"cents":500}}`, cents{"south": 500}},
		{`{"op":"d","source":{"table":"customers"},"before":{"id":8}}`, nil},
		{`null`, nil},
		{`{"op":"c","source":{"table":"customers"},"after":{"id":8,"region":"east"}}`, cents{"east": 500}},
		{`{"op":"u","source":{"table":"orders"},"before":{"id":1},"after":{"id":2,"customer":7,"cents":0}}`, cents{"north": 0}},
		{`{"op":"c","source":{"table":"orders"},"after":{"customer":7,"cents":9}}`, cents{"north": 0}},
		{`{"op":"d","source":{"table":"orders"},"before":{"id":99}}`, cents{"north": 0}},
		{`{"op":"d","source":{"table":"orders"},"before":{"id":2}`, cents{"north": 0}},
		{`{"op":"d","source":{"table":"orders"},"before":{"id":2}}`, nil},
	} {
		r.feed.Add(step.line)
		r.commitsTo(step.want)
	}
	if letters := r.dead.Records(); len(letters) != 2 {
		t.Errorf("got %v, want the order with no id and the line that is cut short", letters)
	}
}

func TestRevenueEqualsABruteForce(t *testing.T) {
	r, shop := start(t), shoptest.New(1)
	for round := range 150 {
		for range 1 << (round % 9) {
			_, envelope := shop.Change()
			r.feed.Add(envelope)
		}
		if round%7 == 0 {
			r.Restart()
		}
		r.commitsTo(shop.Revenue())
	}
}
