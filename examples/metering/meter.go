package main

import (
	"context"
	"errors"
	"math"

	"github.com/tine/tine/trident"
)

// event is some usage, or the erasure of a customer. Both go through one inbox, so they keep their order.
type event struct {
	Customer string
	Month    string
	Units    int64
	Erase    bool
}

// months holds a customer's units by month.
type months map[string]int64

// meter is the topology, with its way in and its way out.
type meter struct {
	topology *trident.Topology
	inbox    trident.Inbox[event]
	usage    trident.Table[string, months]
}

func newMeter() meter {
	t := trident.New("metering")
	inbox := trident.NewInbox[event](t, "events")
	byCustomer := trident.GroupBy(inbox.Events(), func(e event) string { return e.Customer })
	_, usage := trident.EachWithState(byCustomer, "usage", apply)
	t.DeadLetters().ToFunc("log", logLetter)
	return meter{t, inbox, usage}
}

func apply(_ context.Context, state trident.State[string, months], e event, _ func(struct{})) error {
	if e.Erase {
		state.Delete()
		return nil
	}
	totals, known := state.Get()
	if !known {
		totals = months{}
	}
	if totals[e.Month] > math.MaxInt64-e.Units {
		return trident.BadRecord(errors.New("the month's total would overflow"))
	}
	totals[e.Month] += e.Units
	state.Set(totals)
	return nil
}
