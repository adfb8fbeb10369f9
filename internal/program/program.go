package program

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/backfill"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/planner"
	"github.com/tine/tine/state"
)

// Program is a pipeline with what it reads and writes.
type Program struct {
	Pipeline
	Sources []Source
	Sinks   []Sink
	Clocks  []eventtime.Spec
	Catalog state.Catalog
	// Derived lists the derived tables, each after its inputs.
	Derived []backfill.Table
	// Overflows has that of each table which has one.
	Overflows map[state.TableID]*operator.Overflow

	// Writers has the node that keeps each table, but for derived tables and parts.
	Writers    map[string]int
	Migrations []Migration
	// Shape is as in [operator.LetterInput] if dead letters are kept, and otherwise empty.
	Shape string

	// Topology has all components, once the program is linked.
	Topology                           tasks.Topology
	firstSource, firstStage, firstSink int
	wires                              map[int]MessageWire // By stage.
}

// Source is a source with its node.
type Source struct {
	operator.Source
	Node int
	// Urgent is as in [coordinator.Source].
	Urgent bool
	// Inbox is nil unless the source is an inbox.
	Inbox *Inbox
}

// Refused stands in a program for the source of the records that sinks refuse.
// The leader supplies the real one for each epoch.
func Refused(node int) Source {
	return Source{Source: operator.NewSource[batch.KeptLetter](state.RefusedSource, nil), Node: node, Urgent: true}
}

// Fill stands likewise for the source that fills new derived tables.
func Fill(node int) Source {
	return Source{Source: operator.NewSource[backfill.Key](state.FillSource, nil), Node: node}
}

// Internal reports whether the source is one of those two, which users are not shown.
func (s Source) Internal() bool { return s.Name == state.RefusedSource || s.Name == state.FillSource }

// Inbox makes a source one whose events are appended to the store.
type Inbox struct {
	// Remember and Keep are as in [inbox.Config]. Keep is nil if it is the same.
	Remember  time.Duration
	Keep      *time.Duration
	MostBytes int64
	// Typed returns the source that decodes the stored events.
	Typed func(*inbox.Log) operator.Source
}

// Sink is a sink, and whether what it refuses becomes dead letters. If so, the
// program must have the source [Refused].
type Sink struct {
	operator.Sink
	Node        int
	DeadLetters bool
}

// StageOf returns the stage that has a node.
func (p *Program) StageOf(node int) int {
	return slices.IndexFunc(p.Plan.Stages, func(stage planner.Stage) bool {
		return slices.ContainsFunc(stage.Steps, func(step planner.Step) bool { return step.Node == node && !step.Partial })
	})
}

// Tables lists the tables that the workers keep in their caches.
func (p *Program) Tables() (ids []state.TableID) {
	for _, name := range slices.Sorted(maps.Keys(p.Catalog.Tables)) {
		ids = append(ids, state.TableID{Kind: state.Values, Name: name})
	}
	for _, name := range p.Catalog.Names(state.Pages) {
		ids = append(ids, state.TableID{Kind: state.Pages, Name: name})
	}
	for _, c := range p.Clocks {
		ids = append(ids, state.TableID{Kind: state.Timers, Name: c.Table})
	}
	return ids
}

// Samples implements [cluster.Input].
func (p *Program) Samples(ctx context.Context) [][][]byte {
	samples := make([][][]byte, len(p.Sources))
	for i, source := range p.Sources {
		if source.Samples == nil {
			continue
		}
		_ = panics.Catch(func() (err error) { // An error here also stops the reader, which reports it.
			samples[i], err = source.Samples(ctx)
			return err
		})
	}
	return samples
}

// CheckSamples implements [cluster.Input].
func (p *Program) CheckSamples(ctx context.Context, samples [][][]byte) (string, error) {
	for i, source := range p.Sources[:min(len(p.Sources), len(samples))] {
		for _, ref := range samples[i] {
			if err := panics.Catch(func() error { return source.Check(ctx, ref) }); err != nil {
				return source.Name, err
			}
		}
	}
	return "", nil
}

// Fingerprint tells apart the plans that one executable can make, whatever their parallelism.
func (p *Program) Fingerprint(drain bool) string {
	stages := slices.Clone(p.Plan.Stages)
	for i := range stages {
		stages[i].Tasks = 0
	}
	components := slices.Clone(p.Topology.Components)
	for i := range components {
		components[i].Steps = nil // Where they were written makes no difference.
	}
	description := fmt.Appendf(nil, "%+v %s %t %+v %+v", stages, p.Catalog.Encode(), drain, p.Clocks, components)
	return fmt.Sprintf("%.4x", sha256.Sum256(description))
}

// InboxNamed returns the inbox of a name, or nil.
func (p *Program) InboxNamed(name string) *Inbox {
	if i := slices.IndexFunc(p.Sources, func(s Source) bool { return s.Name == name }); i >= 0 {
		return p.Sources[i].Inbox
	}
	return nil
}
