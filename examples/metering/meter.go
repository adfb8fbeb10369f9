package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
)

// event is some usage, or the erasure of a customer. Both go through one inbox, so they keep their order, also when a
// restore has them read again.
type event struct {
	Customer string
	Month    string
	Units    int64
	Erase    bool
	// Request is the client's key for the usage, and Quota the month's limit when it came, or zero for none. So the
	// decision follows from the events alone, and is the same if they are read again.
	Request string
	Quota   int64
}

// month is what a customer has used in one, and how many requests were over the quota.
type month struct{ Units, Refused int64 }

// account has a customer's months, by names such as 2026-01.
type account map[string]month

// decision is what has become of some usage.
type decision struct {
	Month    string
	Units    int64
	Admitted bool
	// Exceeds says that it is the month's first to be refused.
	Exceeds bool
}

// meter is the topology, with its way in and its ways out.
type meter struct {
	topology *trident.Topology
	inbox    trident.Inbox[event]
	usage    trident.Table[string, account]
	// admitted has the answer to each of a customer's requests.
	admitted trident.MapTable[string, string, bool]
}

// notice tells of a customer who has run into the quota.
type notice = trident.Pair[string, decision]

func newMeter(notify func(ctx context.Context, id string, n notice) error) meter {
	t := trident.New("metering")
	inbox := trident.NewInbox[event](t, "events")
	byCustomer := trident.GroupBy(inbox.Events(), func(e event) string { return e.Customer })
	// An answer must outlast its id in the inbox, which is remembered for a day.
	admitted := trident.NewMapTable[string, string, bool](t, "admitted").ExpireAfter(48 * time.Hour)
	m := meter{topology: t, inbox: inbox, admitted: admitted}
	decisions, usage := trident.EachWithState(byCustomer, "usage", m.apply, admitted)
	m.usage = usage

	// The table's first version had only the units.
	trident.MigrateValues(usage, 1, func(_ string, old map[string]int64) (account, error) {
		months := account{}
		for name, units := range old {
			months[name] = month{Units: units}
		}
		return months, nil
	})

	used := decisions.Filter(func(n notice) bool { return n.Value.Admitted })
	trident.Window(used, "hourly", trident.ProcessingTime[decision](), ops.Tumbling(time.Hour), trident.KeepFor(7*24*time.Hour),
		ops.On(func(d decision) int64 { return d.Units }, ops.Sum[int64]()))

	exceeded := decisions.Filter(func(n notice) bool { return n.Value.Exceeds })
	exceeded.ToFunc("notices", notify, trident.Calls{InFlight: 20, Timeout: 2 * time.Second})

	t.KeepDeadLetters()
	t.DeadLetters().ToFunc("log", logLetter)
	return m
}

// apply gets a customer's events one at a time, so no two of them can both take the last of a quota.
func (m meter) apply(_ context.Context, state trident.State[string, account], e event, emit func(decision)) error {
	answers := m.admitted.Of(state)
	if e.Erase {
		state.Delete()
		answers.Clear()
		return nil
	}
	if _, answered := answers.Get(e.Request); answered && e.Request != "" {
		return nil // The inbox has forgotten its id by now.
	}
	months, known := state.Get()
	if !known {
		months = account{}
	}
	total := months[e.Month]
	d := decision{Month: e.Month, Units: e.Units, Admitted: e.Quota == 0 || e.Units <= e.Quota-total.Units}
	switch {
	case !d.Admitted:
		d.Exceeds = total.Refused == 0
		total.Refused++
	case total.Units > math.MaxInt64-e.Units:
		return trident.BadRecord(errors.New("the month's total would overflow"))
	default:
		total.Units += e.Units
	}
	months[e.Month] = total
	state.Set(months)
	answers.Set(e.Request, d.Admitted)
	emit(d)
	return nil
}
