package inbox

import (
	"slices"

	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/inboxrow"
)

// Ref returns the reference to the event with a number, which the inbox must have had.
func (in *Inbox) Ref(number uint64) inboxrow.EventRef {
	for _, first := range slices.Backward(in.eras) {
		if first.Number <= number {
			return inboxrow.EventRef{Number: number, Era: first.Era}
		}
	}
	return inboxrow.EventRef{Number: number}
}

// Had reports whether an event is of this inbox's history, or too old to tell.
func (in *Inbox) Had(event inboxrow.EventRef) bool {
	if _, end := in.Places(); event.Number > end.Passed {
		return false
	}
	forgotten := len(in.eras) == history.MostEras && event.Number < in.eras[0].Number
	return event.Era == 0 || forgotten || in.Ref(event.Number) == event
}
