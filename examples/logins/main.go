// Logins reports five failed logins and then a success, within ten minutes. It is exact
// though the attempts may arrive up to a minute out of order. Each is a line of JSON:
//
//	{"user":"ada","at":"2026-03-01T12:00:00Z","ok":false}
//
//	go run ./examples/logins --input attempts.jsonl --drain
package main

import (
	"context"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/format"
	"github.com/tine/tine/connect/stdout"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/app"
)

const (
	failures = 5
	within   = 10 * time.Minute
)

type attempt struct {
	User string    `json:"user"`
	At   time.Time `json:"at"`
	OK   bool      `json:"ok"`
}

type alert struct {
	User         string    `json:"user"`
	FirstFailure time.Time `json:"first_failure"`
	Success      time.Time `json:"success"`
}

// streak is the times of a user's last failures, since the last success.
type streak = trident.TimedState[string, []time.Time]

func main() {
	t := trident.New("logins")
	findAlerts(t, format.JSON[attempt](app.Input())).To("alerts", stdout.JSONLines[alert]())
	app.Main(t)
}

func findAlerts(t *trident.Topology, input batch.Source[attempt]) trident.Stream[alert] {
	attempts := trident.GroupBy(trident.From(t, "attempts", input), func(a attempt) string { return a.User })
	clock := trident.EventTime(func(a attempt) time.Time { return a.At }).Lag(time.Minute)
	return trident.Values(trident.EachInOrder(attempts, "failures", clock, onAttempt, forget).Results)
}

func onAttempt(_ context.Context, s streak, a attempt, emit func(alert)) error {
	failed, _ := s.Get()
	if !a.OK {
		failed = append(failed, a.At)
		s.Set(failed[max(0, len(failed)-failures):])
		s.SetTimer(a.At.Add(within + time.Second))
		return nil
	}
	if len(failed) == failures && a.At.Sub(failed[0]) <= within {
		emit(alert{User: a.User, FirstFailure: failed[0], Success: a.At})
	}
	s.Delete()
	return nil
}

// forget drops failures that are too old to matter, so that the table does not grow.
func forget(_ context.Context, s streak, _ func(alert)) error {
	s.Delete()
	return nil
}
