package trident

import (
	"bytes"
	"iter"

	"github.com/tine/tine/internal/operator"
)

// OrderedMap is one key's map in a [MapTable], during one call. It is sorted by the keys of its entries.
//
// Values are copied in and out, so a change to one that it has returned counts only once that is Set. A loop over
// the map may change it, and then goes on after the entry that it is at. A call that fails leaves the map as it was.
// A key or a value that cannot be stored makes a method panic, and the record is then a bad one.
type OrderedMap[E comparable, V any] struct{ entries *operator.Entries }

// key holds until the next call.
func (m OrderedMap[E, V]) key(entry E) []byte {
	*(*E)(m.entries.Key) = entry
	return m.entries.EncodeKey()
}

// bound is key for one end of a range, which must outlast later calls.
func (m OrderedMap[E, V]) bound(entry E) []byte { return bytes.Clone(m.key(entry)) }

// Len counts the entries, without reading them.
func (m OrderedMap[E, V]) Len() int { return m.entries.Len() }

// Get returns an entry's value, or the zero V and false if there is none.
func (m OrderedMap[E, V]) Get(entry E) (value V, ok bool) {
	if !m.entries.Get(m.key(entry)) {
		return value, false
	}
	return *(*V)(m.entries.Value), true
}

// Set adds an entry, or replaces its value.
func (m OrderedMap[E, V]) Set(entry E, value V) {
	*(*V)(m.entries.Value) = value
	m.entries.Set(m.key(entry))
}

// Delete removes an entry, and reports whether there was one.
func (m OrderedMap[E, V]) Delete(entry E) bool { return m.entries.Delete(m.key(entry)) }

// DeleteRange removes the entries from one key on and before another.
func (m OrderedMap[E, V]) DeleteRange(from, until E) {
	m.entries.DeleteRange(m.bound(from), m.bound(until))
}

// DeleteBefore removes the entries before a key.
func (m OrderedMap[E, V]) DeleteBefore(until E) { m.entries.DeleteRange(nil, m.bound(until)) }

// Clear removes all entries. A key whose map is empty takes no room.
func (m OrderedMap[E, V]) Clear() { m.entries.DeleteRange(nil, nil) }

// First returns the entry with the lowest key, or false if the map is empty.
func (m OrderedMap[E, V]) First() (E, V, bool) { return m.edge(false) }

// Last returns the entry with the highest key, or false if the map is empty.
func (m OrderedMap[E, V]) Last() (E, V, bool) { return m.edge(true) }

func (m OrderedMap[E, V]) edge(last bool) (entry E, value V, ok bool) {
	if !m.entries.Edge(last) {
		return entry, value, false
	}
	return *(*E)(m.entries.Key), *(*V)(m.entries.Value), true
}

// All yields the entries in order.
func (m OrderedMap[E, V]) All() iter.Seq2[E, V] { return m.walk(nil, nil, false) }

// From yields the entries from a key on, in order.
func (m OrderedMap[E, V]) From(from E) iter.Seq2[E, V] { return m.walk(m.bound(from), nil, false) }

// Range yields the entries from one key on and before another, in order.
func (m OrderedMap[E, V]) Range(from, until E) iter.Seq2[E, V] {
	return m.walk(m.bound(from), m.bound(until), false)
}

// Backward yields the entries from the last to the first.
func (m OrderedMap[E, V]) Backward() iter.Seq2[E, V] { return m.walk(nil, nil, true) }

// Before yields the entries before a key, from the last to the first.
func (m OrderedMap[E, V]) Before(until E) iter.Seq2[E, V] { return m.walk(nil, m.bound(until), true) }

//go:noinline
func (m OrderedMap[E, V]) walk(from, until []byte, backward bool) iter.Seq2[E, V] {
	return func(yield func(E, V) bool) {
		m.entries.Walk(from, until, backward, func() bool { return yield(*(*E)(m.entries.Key), *(*V)(m.entries.Value)) })
	}
}
