package trident

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/tine/tine/internal/operator"
)

// List is one key's list in a [ListTable], during one call. With Append and PopFirst it is a queue.
// What [OrderedMap] says of copies, loops and failures holds for it too.
type List[V any] struct{ list list }

// Len counts the elements, without reading them.
func (l List[V]) Len() int { return l.list.Len() }

// Append adds an element at the end.
func (l List[V]) Append(value V) {
	*(*V)(l.list.Value) = value
	l.list.Append(l.list.Value)
}

// At returns the element at an index, which counts from 0. As for a slice, it panics if there is none.
func (l List[V]) At(i int) V {
	l.list.Get(l.list.existing(i))
	return *(*V)(l.list.Value)
}

// Set replaces the element at an index. It panics if there is none.
func (l List[V]) Set(i int, value V) {
	*(*V)(l.list.Value) = value
	l.list.Set(l.list.existing(i))
}

// First returns the oldest element, or the zero V and false if the list is empty.
func (l List[V]) First() (V, bool) { return l.found(l.list.Edge(false)) }

// Last returns the newest element, or the zero V and false if the list is empty.
func (l List[V]) Last() (V, bool) { return l.found(l.list.Edge(true)) }

// PopFirst is First, and removes that element.
func (l List[V]) PopFirst() (V, bool) { return l.found(l.list.pop(false)) }

// PopLast is Last, and removes that element.
func (l List[V]) PopLast() (V, bool) { return l.found(l.list.pop(true)) }

func (l List[V]) found(ok bool) (value V, _ bool) {
	if ok {
		value = *(*V)(l.list.Value)
	}
	return value, ok
}

// DropFirst removes the n oldest elements, or as many as there are. So DropFirst(Len()-100) keeps the newest 100.
func (l List[V]) DropFirst(n int) { l.list.dropFirst(n) }

// Clear removes all elements. A key whose list is empty takes no room.
func (l List[V]) Clear() { l.list.DeleteRange(nil, nil) }

// All yields the elements with their indexes, the oldest first.
func (l List[V]) All() iter.Seq2[int, V] { return l.walk(false) }

// Backward yields the elements with their indexes, the newest first.
func (l List[V]) Backward() iter.Seq2[int, V] { return l.walk(true) }

//go:noinline
func (l List[V]) walk(backward bool) iter.Seq2[int, V] {
	return func(yield func(int, V) bool) {
		// As with a slice, what a loop appends is no part of it.
		end := bytes.Clone(l.list.key(l.Len()))
		l.list.Walk(nil, end, backward, func() bool { return yield(l.list.index(), *(*V)(l.list.Value)) })
	}
}

// list is a map whose keys are consecutive numbers. Its serial is the key of the next element.
type list struct{ *operator.Entries }

func (l list) first() int64 { return *l.Serial() - int64(l.Len()) }

// key holds until the next call.
func (l list) key(i int) []byte { return l.ListKey(l.first() + int64(i)) }

func (l list) index() int { return int(*(*int64)(l.Key) - l.first()) }

func (l list) existing(i int) []byte {
	if i < 0 || i >= l.Len() {
		panic(fmt.Sprintf("index %d is out of range, in a list of %d", i, l.Len()))
	}
	return l.key(i)
}

func (l list) pop(last bool) bool {
	switch {
	case !l.Edge(last):
		return false
	case last:
		l.Delete(l.key(l.Len() - 1))
		*l.Serial()--
	default:
		l.Delete(l.key(0))
	}
	return true
}

func (l list) dropFirst(n int) {
	if n > 0 {
		l.DeleteRange(nil, l.key(min(n, l.Len())))
	}
}
