package trident

import (
	"errors"
	"fmt"
	"time"

	"github.com/tine/tine/internal/callsite"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/state"
)

// Collection is a [MapTable] or a [ListTable]. Pass it to the one step whose functions use it:
// [EachWithState], [EachWithTimer] or [EachInOrder].
type Collection[K comparable] interface{ keyedBy(K) *collection }

// KeyedState is the [State] or the [TimedState] of a call.
type KeyedState[K comparable] interface {
	Key() K
	untyped() *operator.CellState
}

// MapTable is a table that has an [OrderedMap] for each key, from entries' keys of type E to values of type V. A
// map may have any number of entries, and a change costs the same however many it has.
//
// E is a string, a number, a bool or a time.Time, or a struct or array of those, which sorts by its first field, then
// its second, and so on. A time comes back in UTC. V is as in a [Table].
type MapTable[K, E comparable, V any] struct{ table *collection }

// NewMapTable adds a table of maps. The name identifies it in the store.
func NewMapTable[K, E comparable, V any](t *Topology, name string) MapTable[K, E, V] {
	t.claim(state.Values, name)
	return MapTable[K, E, V]{newCollection[K, E, V](t, name, "maps")}
}

func (m MapTable[K, E, V]) keyedBy(K) *collection { return m.table }

// Of returns the map of the call's key, which holds until the call returns. It is empty if the key has none.
func (m MapTable[K, E, V]) Of(state KeyedState[K]) OrderedMap[E, V] {
	return OrderedMap[E, V]{state.untyped().Of(m.table.spec())}
}

// ExpireAfter deletes each entry that has not been set for a time, by the leader's clock. It can be added to a table
// that has entries, which then expire only once they have been set again. A change of the time holds for stored entries too.
func (m MapTable[K, E, V]) ExpireAfter(d time.Duration) MapTable[K, E, V] {
	m.table.expireAfter(d, operator.TypeOf[operator.ExpiryKey[E]]())
	return m
}

// ListTable is a table that has a [List] for each key. A list may be of any length, and a change
// costs the same however long it is. V is as in a [Table].
type ListTable[K comparable, V any] struct{ table *collection }

// NewListTable adds a table of lists. The name identifies it in the store.
func NewListTable[K comparable, V any](t *Topology, name string) ListTable[K, V] {
	t.claim(state.Values, name)
	return newListTable[K, V](t, name)
}

func newListTable[K comparable, V any](t *Topology, name string) ListTable[K, V] {
	table := newCollection[K, int64, V](t, name, "lists")
	table.IsList = true
	return ListTable[K, V]{table}
}

func (l ListTable[K, V]) keyedBy(K) *collection { return l.table }

// Of returns the list of the call's key, which holds until the call returns. It is empty if the key has none.
func (l ListTable[K, V]) Of(state KeyedState[K]) List[V] {
	return List[V]{list{state.untyped().Of(l.table.spec())}}
}

// ExpireAfter deletes each element a time after it was appended, by the leader's clock. It can be added to a table
// that has elements, which then go with the first that expires after them. A change of the time holds for stored elements too.
func (l ListTable[K, V]) ExpireAfter(d time.Duration) ListTable[K, V] {
	l.table.expireAfter(d, operator.TypeOf[operator.ExpiryKey[int64]]())
	return l
}

// collection is a table of maps or lists whose types are erased.
type collection struct {
	operator.Collection
	topology *Topology
	site     string
	keys     *codec.Key
	step     *node         // The one that has it.
	keep     time.Duration // How long its entries last, or zero.
}

// newCollection adds one that is served. holds says what it has for each key, so that other things are not mixed in.
//
//go:noinline
func newCollection[K, E comparable, V any](t *Topology, name, holds string) *collection {
	c := t.addCollection(name, holds, keyCodec[K](t).Untyped, operator.TypeOf[E](), operator.TypeOf[V]())
	if _, stored := t.tables[name]; stored {
		t.served.tables[name] = serveCollection[K, E, V](c)
	}
	return c
}

// newPart adds a collection in which a built-in step keeps more of the state of its table.
func newPart[K, E comparable, V any](t *Topology, table, part string) *collection {
	return newCollection[K, E, V](t, table+state.PartMark+part, "maps")
}

func (t *Topology) addCollection(name, holds string, keys *codec.Key, entry, value *operator.Type) *collection {
	c := &collection{Collection: operator.Collection{Name: name, EntryType: entry, ValueType: value}, topology: t, keys: keys}
	c.site = callsite.Outside()
	var entryErr, valueErr error
	c.Entries, entryErr = entry.OrderedCodec()
	c.Values, valueErr = value.Codec()
	t.check(errors.Join(entryErr, valueErr))
	if keys != nil && entryErr == nil && valueErr == nil && t.parent == nil {
		t.tables[name] = state.TableSchema{Key: keys.Schema(), Value: c.Values.Schema(), Entry: new(c.Entries.Schema()), Holds: holds}
		t.collections = append(t.collections, c)
	}
	return c
}

// spec is nil for a table that was never assigned, which no step has.
func (c *collection) spec() *operator.Collection {
	if c == nil {
		return nil
	}
	return &c.Collection
}

func (c *collection) expireAfter(d time.Duration, indexKey *operator.Type) {
	if c == nil {
		panic(neverAssigned())
	}
	t := c.topology
	t.check(atLeast("the time", d, time.Millisecond))
	c.keep = d
	schema, stored := t.tables[c.Name]
	if !stored || c.Expiry != nil {
		return
	}
	schema.Expires = true
	t.tables[c.Name] = schema
	index := t.addCollection(c.Name+state.PartMark+"expiry", "maps", c.keys, indexKey, operator.TypeOf[int64]())
	t.collections = t.collections[:len(t.collections)-1] // It goes wherever c does.
	c.Expiry = index.spec()
}

func erased[K comparable](tables []Collection[K]) (all []*collection) {
	for _, table := range tables {
		var c *collection
		if table != nil {
			c = table.keyedBy(*new(K))
		}
		all = append(all, c)
	}
	return all
}

// give makes some collections those of a step.
func (n *node) give(tables []*collection) (specs []*operator.Collection) {
	t := n.topology
	for _, c := range tables {
		switch {
		case c == nil:
			panic(neverAssigned())
		case c.topology != t:
			t.check(fmt.Errorf("table %s is of %s, and this step of %s", c.Name, c.topology.describe(), t.describe()))
		case c.step != nil:
			t.check(fmt.Errorf("table %s has been given to the step at %s already: only one step can write a table", c.Name, c.step.Site))
		default:
			c.step = n
			n.writes = append(n.writes, c.Name)
			specs = append(specs, c.spec())
		}
	}
	return specs
}

// checkCollections returns the clocks of those that expire, and an error for each that no step has.
func (t *Topology) checkCollections() (clocks []eventtime.Spec, problems []error) {
	for _, c := range t.collections {
		switch {
		case c.step == nil:
			problems = append(problems, fmt.Errorf("%s: no step has table %s: pass it to the step that uses it, after the function",
				c.site, c.Name))
		case c.Expiry != nil:
			clocks = append(clocks, eventtime.Spec{Table: c.Name, Node: c.step.index, Keep: c.keep})
		}
	}
	return clocks, problems
}
