package multilang

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/storm"
)

// handshake is the host's first message.
type handshake struct {
	Conf    conf        `json:"conf"`
	Context taskContext `json:"context"`
	PIDDir  string      `json:"pidDir"`
}

type conf struct {
	Name       string                    `json:"topology.name"`
	StormID    string                    `json:"storm.id,omitzero"`
	Tick       float64                   `json:"topology.tick.tuple.freq.secs,omitzero"`
	MaxPending float64                   `json:"topology.max.spout.pending,omitzero"`
	Drain      bool                      `json:"tine.drain"`
	Rest       map[string]jsontext.Value `json:",embed"`
}

type taskContext struct {
	Task         int                            `json:"taskid"`
	Component    string                         `json:"componentid"`
	Components   map[int]string                 `json:"task->component"`
	Streams      []string                       `json:"streams"`
	OutputFields map[string][]string            `json:"stream->outputfields"`
	Targets      map[string]map[string]grouping `json:"stream->target->grouping"`
	Sources      map[string]map[string]grouping `json:"source->stream->grouping"`
	InputFields  map[string]map[string][]string `json:"source->stream->fields"`
}

// grouping is as Apache Storm describes one. A key in Tine is a function, so it has no fields to name.
type grouping struct {
	Type   string   `json:"type"`
	Fields []string `json:"fields"`
}

func groupingOf(name string) grouping {
	return grouping{Type: strings.ToUpper(strings.ReplaceAll(name, " ", "_"))}
}

func (g grouping) name() string {
	switch {
	case strings.HasPrefix(g.Type, "CUSTOM"):
		return "custom"
	case g.Type == "FIELDS" && len(g.Fields) == 0:
		return "global"
	}
	return strings.ToLower(strings.ReplaceAll(g.Type, "_", " "))
}

// tickSeconds rounds the tick interval up to whole seconds, as libraries expect.
func tickSeconds(task storm.Task) float64 { return math.Ceil(task.Tick.Seconds()) }

// describe builds the handshake for a task, except for PIDDir.
func describe(task storm.Task, settings []byte, input []string, out outlets) (h handshake, _ error) {
	if len(settings) > 0 {
		if err := json.Unmarshal(settings, &h.Conf); err != nil {
			return h, batch.Errorf(batch.ErrInvalid, "the Conf of a subprocess must be a JSON object: %w", err)
		}
	}
	h.Conf.Name = task.Topology
	h.Conf.Tick = tickSeconds(task)
	h.Conf.Drain = task.Drain
	c := taskContext{
		Task: task.ID, Component: task.Component, Components: map[int]string{},
		Streams: slices.Sorted(maps.Keys(out)), OutputFields: map[string][]string{}, Targets: map[string]map[string]grouping{},
		Sources: map[string]map[string]grouping{}, InputFields: map[string]map[string][]string{},
	}
	for name, component := range task.Components {
		for _, id := range component.Tasks {
			c.Components[id] = name
		}
	}
	for name, o := range out {
		c.OutputFields[name] = o.fields
		c.Targets[name] = o.groupings
	}
	for _, in := range task.Components[task.Component].Inputs {
		if c.Sources[in.Component] == nil {
			c.Sources[in.Component] = map[string]grouping{}
			c.InputFields[in.Component] = map[string][]string{}
		}
		c.Sources[in.Component][in.Stream] = groupingOf(in.Grouping)
		c.InputFields[in.Component][in.Stream] = input
	}
	h.Context = c
	return h, nil
}

// task is the inverse of describe. A handshake lists only the subscriptions to or from this task's component.
func (h handshake) task() storm.Task {
	c := h.Context
	all := map[string]storm.Component{}
	for _, id := range slices.Sorted(maps.Keys(c.Components)) {
		name := c.Components[id]
		all[name] = storm.Component{Tasks: append(all[name].Tasks, id)}
	}
	subscribe := func(bolt, source, stream string, g grouping) {
		in := storm.Subscription{Component: source, Stream: stream, Grouping: g.name()}
		all[bolt] = storm.Component{Tasks: all[bolt].Tasks, Inputs: append(all[bolt].Inputs, in)}
	}
	for source, streams := range c.Sources {
		for stream, g := range streams {
			subscribe(c.Component, source, stream, g)
		}
	}
	for stream, bolts := range c.Targets {
		for bolt, g := range bolts {
			subscribe(bolt, c.Component, stream, g)
		}
	}
	return storm.Task{
		Topology: h.Conf.Name, Component: c.Component, ID: c.Task, Index: max(0, slices.Index(all[c.Component].Tasks, c.Task)),
		Components: all, Tick: time.Duration(h.Conf.Tick * float64(time.Second)), Drain: h.Conf.Drain,
	}
}
