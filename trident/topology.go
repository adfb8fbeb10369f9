package trident

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/callsite"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/state"
	"github.com/tine/tine/storm"
)

// Topology is a graph of steps. Build it from one goroutine. Mistakes in it are
// reported together, each with its file and line, by [Start] and [Topology.Plan].
type Topology struct {
	name      string
	site      string
	nodes     []*node
	sources   []func() program.Source
	sinks     []sink
	tables    map[string]state.TableSchema
	inboxes   map[string]codec.Schema
	names     map[state.TableID]string // Where each stored name was given.
	databases map[any]string           // Where each was given to AggregateInto.
	dead      *node
	// letters is the table in which dead letters are kept, if they are.
	letters    *Table[string, KeptLetter]
	migrations []*program.Migration
	clocks     []*timed
	// collections has the tables of maps and lists, and overflows those that are a part of another table's values.
	collections []*collection
	overflows   map[state.TableID]*operator.Overflow
	derived     []*derivedTable
	storm       *storm.Topology
	queries     map[string]*Topology
	served      served
	problems    []error

	// parent is set if this is only the graph of one of its queries.
	parent *Topology
}

// node is a step as the user added it.
type node struct {
	graph.Node
	topology *Topology
	index    int
	// spec is called when the graph is complete, with the number of inputs.
	spec func(inputs int) operator.Spec
	// fallible says that the step can fail on a single record.
	fallible bool
	// single says that it emits at most one record in a batch.
	single bool
	// timed says that it has timers, and mixes that its main output has no origin in a source.
	timed, mixes bool
	// helps is the node that the user knows, if this one only finishes its work.
	helps *node
	// observed is the table that it keeps, if some step follows the changes of that. derived is set if that table is derived.
	observed *operator.Followed
	derived  *derivedTable
	// fills says that it gets one more input, from the backfill.
	fills bool
	// writes lists the tables and collections that it feeds from a stream. changesOf is the derived table whose changes it emits, if any.
	writes    []string
	changesOf string
}

type sink struct {
	operator.Sink
	node   int
	schema codec.Schema
}

// New returns an empty topology. Its name identifies its data in a store.
//
// Names of topologies, sources, tables and sinks have up to 100 letters, digits
// and the marks _ . -, and begin with a letter or digit.
func New(name string) *Topology {
	t := &Topology{name: name, site: callsite.Outside(), tables: map[string]state.TableSchema{}, names: map[state.TableID]string{}}
	t.databases = map[any]string{}
	t.overflows = map[state.TableID]*operator.Overflow{}
	t.inboxes = map[string]codec.Schema{}
	t.queries = map[string]*Topology{}
	t.served = served{queries: map[string]servable{}, tables: map[string]servable{}, inboxes: map[string]postable{}}
	t.check(batch.CheckName("topology", name))
	return t
}

// Name returns the name that the topology was given.
func (t *Topology) Name() string { return t.name }

// root returns the topology itself, or the one that a query belongs to.
func (t *Topology) root() *Topology { return cmp.Or(t.parent, t) }

// claim reserves a name.
func (t *Topology) claim(kind state.Kind, name string) {
	if t.parent != nil {
		t.check(fmt.Errorf("%s only reads, so it cannot have a %s", t.describe(), kind))
		return
	}
	id := state.TableID{Kind: kind, Name: name}
	if earlier, taken := t.names[id]; taken {
		t.check(fmt.Errorf("there is a %s %q already, from %s", kind, name, earlier))
		return
	}
	t.check(batch.CheckName(string(kind), name))
	t.names[id] = callsite.Outside()
}

// check notes a mistake, at the user's line that is being run.
func (t *Topology) check(err error) {
	if err != nil {
		t.root().problems = append(t.root().problems, fmt.Errorf("%s: %w", callsite.Outside(), err))
	}
}

// require notes a nil argument.
func (t *Topology) require(present bool, what string) {
	if !present {
		t.check(fmt.Errorf("%s is nil", what))
	}
}

// outlet is one output of a node.
type outlet struct {
	topology *Topology
	node     *node
	port     int
	// records is their type. The methods of a Stream go by it, so that little of them is generic.
	records *operator.Type
}

// owner returns the topology of an outlet. With none there is nowhere to note the mistake.
func (o outlet) owner() *Topology {
	if o.topology == nil {
		panic(neverAssigned())
	}
	return o.topology
}

func neverAssigned() string {
	return callsite.Outside() + ": this stream or table was never assigned: it must come from a function of package trident"
}

// owns reports whether an outlet is of this topology, and notes the mistake if not.
func (t *Topology) owns(o outlet) bool {
	switch other := o.owner(); {
	case other == t:
	case other.root() == t.root():
		t.check(fmt.Errorf("this joins %s and %s: a query starts from its argument, and meets the topology only through StateQuery",
			t.describe(), other.describe()))
	default:
		t.check(fmt.Errorf("this joins two topologies, %s and %s", t.describe(), other.describe()))
	}
	return o.topology == t
}

func (t *Topology) describe() string {
	if t.parent != nil {
		return fmt.Sprintf("query %q from %s", t.name, t.site)
	}
	return fmt.Sprintf("topology %q from %s", t.name, t.site)
}

func (t *Topology) connect(n *node, from outlet, need graph.Route) {
	if t.owns(from) {
		n.Inputs = append(n.Inputs, graph.Input{From: from.node.index, Port: from.port, Need: need})
	}
}

// add adds a node that has the same need of all its inputs.
func (t *Topology) add(like graph.Node, spec operator.Spec, need graph.Route, inputs ...outlet) *node {
	n := &node{Node: like, topology: t, index: len(t.nodes), spec: func(int) operator.Spec { return spec }}
	n.Site = callsite.Outside()
	for _, from := range inputs {
		t.connect(n, from, need)
	}
	t.nodes = append(t.nodes, n)
	return n
}

// keyCodec and valueCodec note a type that cannot be stored. Its codec then has no Untyped.
func keyCodec[K comparable](t *Topology) *codec.KeyCodec[K] {
	c, err := codec.NewKey(reflect.TypeFor[K]())
	t.check(err)
	return &codec.KeyCodec[K]{Untyped: c}
}

func valueCodec[V any](t *Topology) *codec.Codec[V] {
	c, err := codec.NewValue(reflect.TypeFor[V]())
	t.check(err)
	return &codec.Codec[V]{Untyped: c}
}

// local adds a step that runs a function of the user's on an outlet's records, wherever those are.
func (o outlet) local(like graph.Node, hasFunc bool, spec operator.Spec) *node {
	t := o.owner()
	t.require(hasFunc, "the function of "+like.Name)
	n := t.add(like, spec, graph.Fused, o)
	n.fallible = true
	return n
}

// oneToOne is local for a step with one output for each record.
func (o outlet) oneToOne(like graph.Node, hasFunc bool, spec operator.Spec) *node {
	n := o.local(like, hasFunc, spec)
	n.single = o.node.single
	return n
}

// then returns the main output of a node that keeps the type of this outlet's records.
func (o outlet) then(n *node) outlet { return outlet{n.topology, n, operator.Main, o.records} }

// infallible marks a step that runs nothing of the user's, and so has no dead letters.
func (n *node) infallible() *node {
	n.fallible = false
	return n
}
