package multilang

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/storm"
)

// Stream is a named stream that a spout or a bolt has beside its default one.
type Stream struct {
	name string
	// receive is for the host, and forward for the child.
	receive func(storm.Emitter) (*outlet, error)
	forward func(storm.Emitter, *child) error
}

// Declare gives the name and the type of a stream, which the protocol does not carry.
func Declare[T any](name storm.Named[T]) Stream {
	return Stream{
		name:    string(name),
		receive: func(out storm.Emitter) (*outlet, error) { return newOutlet(out, name) },
		forward: func(out storm.Emitter, c *child) error { return forward(out, name, c) },
	}
}

func withDefault[T any](streams []Stream) []Stream {
	return append([]Stream{Declare[T](storm.Default)}, streams...)
}

// outlet is where the tuples go that a subprocess emits to one stream.
type outlet struct {
	fields    []string
	decode    func(tuple []jsontext.Value, task int) (emission, error)
	groupings map[string]grouping // By bolt.
	direct    []int               // The tasks that a direct emit can name.
}

// emission emits one tuple.
type emission func(anchors ...storm.Anchor)

func newOutlet[T any](out storm.Emitter, name storm.Named[T]) (*outlet, error) {
	l, err := newLayout[T]()
	if err != nil {
		return nil, err
	}
	return &outlet{fields: l.names, groupings: map[string]grouping{}, decode: func(tuple []jsontext.Value, task int) (emission, error) {
		value, err := l.decode(tuple)
		return func(anchors ...storm.Anchor) {
			if task == 0 {
				name.Emit(out, value, anchors...)
			} else {
				name.EmitDirect(out, task, value, anchors...)
			}
		}, err
	}}, nil
}

// outlets holds a task's outlets by stream name.
type outlets map[string]*outlet

func newOutlets(task storm.Task, out storm.Emitter, streams []Stream) (_ outlets, err error) {
	all := outlets{}
	for _, s := range streams {
		if s.receive == nil || all[s.name] != nil {
			return nil, batch.Errorf(batch.ErrInvalid, "the stream %q is declared twice, or not by Declare", s.name)
		}
		if all[s.name], err = s.receive(out); err != nil {
			return nil, err
		}
	}
	for name, bolt := range task.Components {
		for _, in := range bolt.Inputs {
			if in.Component != task.Component {
				continue
			}
			o := all[in.Stream]
			if o == nil {
				return nil, batch.Errorf(batch.ErrInvalid, "%s takes its stream %q, which needs a multilang.Declare", name, in.Stream)
			}
			o.groupings[name] = groupingOf(in.Grouping)
			if in.Grouping == "direct" {
				o.direct = append(o.direct, bolt.Tasks...)
			}
		}
	}
	return all, nil
}

// check decodes an emit. It rejects as a fault of the subprocess anything that the topology would treat as a
// programming error and stop for.
func (all outlets) check(m *message) (emission, error) {
	name := cmp.Or(m.Stream, storm.Default)
	switch o := all[name]; {
	case o == nil:
		return nil, fmt.Errorf("emitted to the stream %s, which is not declared", excerpt([]byte(name)))
	case m.Task != 0 && !slices.Contains(o.direct, m.Task):
		return nil, fmt.Errorf("emitted to task %d, which does not take the stream %q by a direct grouping", m.Task, name)
	case m.Task == 0 && len(o.direct) > 0:
		return nil, fmt.Errorf("named no task for the stream %q, which a bolt takes by a direct grouping", name)
	default:
		emit, err := o.decode(m.Tuple, m.Task)
		if err != nil {
			return nil, fmt.Errorf("emitted a tuple that does not fit the stream %q: %w", name, err)
		}
		return emit, nil
	}
}
