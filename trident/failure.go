package trident

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
)

// Transient marks an error as an outage. The work is retried until it heals, and
// no record is set aside for it. It returns nil for nil.
func Transient(err error) error { return batch.Mark(batch.ErrTransient, err) }

// BadRecord marks an error as the fault of the current record, which no retry can
// mend. With [Topology.DeadLetters] the record is set aside, and without them the
// topology stops. It returns nil for nil.
func BadRecord(err error) error { return batch.Mark(batch.ErrBadRecord, err) }

// DeadLetter is a record that was set aside, with its place and its error.
type DeadLetter = batch.DeadLetter

// DeadLetters turns dead letters on for the whole topology, and returns their
// stream, which must lead to a sink or a table.
//
// A record goes there, exactly once, if a function panics on it or reports a
// [BadRecord], if its key is too large, or if a sink refuses it. The rest of its
// batch goes on. Steps and sinks that the dead letters lead to have none themselves.
func (t *Topology) DeadLetters() Stream[DeadLetter] {
	if t.dead == nil {
		t.dead = t.add(graph.Node{Name: "dead letters"}, operator.Spec{}, graph.Fused)
		t.dead.spec = operator.PassLetters
	}
	return streamOf[DeadLetter](t.dead, operator.Main)
}
