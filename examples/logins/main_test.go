package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

func TestAlertsAreExactOnDisorderedInput(t *testing.T) {
	r, at := rand.New(rand.NewPCG(1, 2)), time.Date(2020, 3, 1, 12, 0, 0, 0, time.UTC)
	var attempts []attempt
	var want []alert
	before, arrival := map[string][]attempt{}, map[attempt]time.Time{}
	for range 2000 {
		at = at.Add(time.Duration(1+r.IntN(60)) * time.Second)
		a := attempt{fmt.Sprint("user ", r.IntN(4)), at, r.IntN(5) == 0}
		last := before[a.User][max(0, len(before[a.User])-5):]
		if a.OK && len(last) == 5 && !slices.ContainsFunc(last, func(a attempt) bool { return a.OK }) && at.Sub(last[0].At) <= 10*time.Minute {
			want = append(want, alert{a.User, last[0].At, at})
		}
		before[a.User] = append(before[a.User], a)
		attempts = append(attempts, a)
		arrival[a] = at.Add(time.Duration(r.IntN(60)) * time.Second)
	}
	slices.SortFunc(attempts, func(a, b attempt) int { return arrival[a].Compare(arrival[b]) })

	topology, feed, sink := trident.New("logins"), tridenttest.NewFeed[attempt](), tridenttest.NewSink[alert]()
	findAlerts(topology, feed).To("alerts", sink)
	k := tridenttest.Start(t, topology)
	for some := range slices.Chunk(attempts, 23) {
		feed.Add(some...)
		if r.IntN(10) == 0 {
			k.Restart()
		}
		k.Commit()
	}
	k.Drain()

	got := slices.SortedFunc(slices.Values(sink.Records()), func(a, b alert) int { return cmp.Compare(a.Success.Unix(), b.Success.Unix()) })
	if len(want) < 20 || !slices.Equal(got, want) {
		t.Errorf("got %d alerts, want %d:\n%v\n%v", len(got), len(want), got, want)
	}
}

func TestAnAlertWaitsForTheWatermark(t *testing.T) {
	feed, alerts := tridenttest.NewFeed[attempt](), tridenttest.NewSink[alert]()
	topology := trident.New("logins")
	findAlerts(topology, feed).To("alerts", alerts)
	kit := tridenttest.Start(t, topology)

	for i := range 6 {
		feed.Add(attempt{User: "ada", At: time.Date(2026, 3, 1, 12, 0, i, 0, time.UTC), OK: i == 5})
	}
	kit.Commit()
	early := len(alerts.Records())
	kit.Drain()
	if early != 0 || len(alerts.Records()) != 1 {
		t.Errorf("%d alerts came early, and then there were %v", early, alerts.Records())
	}
}
