package trident

import (
	"context"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/query"
)

// Transient marks an error as an outage. The work is retried until it heals, and
// no record is set aside for it. It returns nil for nil.
func Transient(err error) error { return batch.Mark(batch.ErrTransient, err) }

// BadRecord marks an error as the fault of the current record, which no retry can
// fix. With [Topology.DeadLetters] the record is set aside, and without them the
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

// KeptLetter is a [DeadLetter] in the store, with its time and the stored form of its record.
type KeptLetter = batch.KeptLetter

// KeepDeadLetters turns dead letters on, as [Topology.DeadLetters] does, and keeps them in the table "dead_letters", by
// ids that sort in the order in which they came. Once the cause is fixed, [Handle.Redrive] gives them to their steps again.
// They stay until then, unless they are discarded, or the table is given an ExpireAfter.
func (t *Topology) KeepDeadLetters() Table[string, KeptLetter] {
	if t.letters != nil {
		return *t.letters
	}
	letters := outlet{topology: t, node: t.DeadLetters().outlet.node, port: operator.Kept}
	n := t.add(graph.Node{Name: "number dead letters"}, operator.Spec{}, graph.Global, letters)
	n.spec = func(int) operator.Spec { return operator.NumberLetters(t.shape()) }
	t.letters = new(newTable[string, KeptLetter](t, query.LettersTable))
	keyedStep(outlet{topology: t, node: n}, t.letters, nil,
		func(_ context.Context, cell *operator.Cell[string, KeptLetter], letter KeptLetter, _ func(struct{})) error {
			State[string, KeptLetter]{cell}.Set(letter)
			return nil
		})
	return *t.letters
}

// shape is as in [operator.LetterInput].
func (t *Topology) shape() string {
	versions := 0
	for _, schema := range t.tables {
		versions += schema.VersionOr1() - 1
	}
	return fmt.Sprint(t.pipeline().Graph.Shape(), " ", versions)
}
