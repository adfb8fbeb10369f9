package operator

import (
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/ops"
)

// assignment finds the rows of a table of windows that a time belongs to. It keeps its last
// answer, since most records are in the slice of the one before.
type assignment struct {
	step              *Step
	table             string
	windows           ops.Windows
	sliced, dropsLate bool

	// The answer holds for the times in [from, to), in the batch txid.
	from, to int64
	txid     batch.TxID
	rows     []batch.Window
	late     bool
	refusal  error // Why such a record is a bad one. It then has no rows.
}

func (a *assignment) rowsAt(at int64) []batch.Window {
	if at < a.from || at >= a.to || a.txid != a.step.TxID {
		a.find(at)
	}
	return a.rows
}

func (a *assignment) find(at int64) {
	before := [...]int64{eventtime.Dawn, eventtime.Dawn}
	if tick, gated := a.step.Ticks[a.table]; gated {
		before = tick.Before
	}
	frontier := before[eventtime.Expiring]
	slice := a.windows.Slice(time.UnixMicro(at))
	first, last := slice, slice
	if a.windows.Overlap() {
		first, last = a.windows.Around(slice.Start)
	}
	a.from = slice.Start.UnixMicro()
	a.to = slice.End.UnixMicro()
	a.txid = a.step.TxID
	a.rows = a.rows[:0]
	a.late = first.End.UnixMicro() <= frontier
	a.refusal = nil
	if a.late {
		a.refusal = a.step.refuseLate(a.dropsLate, a.table, at, before[eventtime.Closing])
	}
	switch {
	case a.refusal != nil:
		a.to = a.from // The next error names another time.
	case last.End.UnixMicro() <= frontier:
	case a.sliced:
		a.rows = append(a.rows, slice)
	case first == last:
		a.rows = append(a.rows, first)
	default:
		for window := first; !window.End.After(last.End); window = a.windows.Next(window) {
			if window.End.UnixMicro() > frontier {
				a.rows = append(a.rows, window)
			}
		}
	}
}

// assignments has an assignment for each zone.
type assignments struct {
	like   assignment
	byZone map[ops.Windows]*assignment
}

func (all *assignments) of(windows ops.Windows) *assignment {
	a := all.byZone[windows]
	if a == nil {
		if all.byZone == nil || len(all.byZone) > 1000 { // A program may load a zone anew for each record.
			all.byZone = map[ops.Windows]*assignment{}
		}
		a = new(all.like)
		a.windows = windows
		all.byZone[windows] = a
	}
	return a
}
