package paged

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// Tree is one map at a time: [Tree.Open] turns it to another, and keeps its memory.
//
// It keeps its first error. From then on it looks empty and ignores changes, so check [Tree.Err] before you trust a result.
//
// Invariants:
//
//  1. The root is a leaf that needs no split, or a branch with one child.
//  2. No page is empty. Pages are not merged, so one may hold a single entry.
type Tree struct {
	// Read returns a page, or nil if there is none. The tree keeps the bytes, and does not change them.
	Read func(ID) ([]byte, error)
	// NewID returns an id that no page has ever had. A tree that is only read needs none.
	NewID func() ID

	// Serial is a number of the caller's. It is stored with the map for as long as that has entries.
	Serial int64

	len     int64
	root    node
	err     error
	version int // It rises with each change.

	path []step // From the root to a leaf.
	row  []byte // For the row that is being written.
	pages
}

// step is a node, and the row of it that a key leads to.
type step struct {
	*node
	at int
}

// mostDepth is more than any tree has. It ends a descent through damaged pages that refer to each other.
const mostDepth = 100

// Len counts the entries.
func (t *Tree) Len() int64 { return t.len }

// Err returns why a page could not be read.
func (t *Tree) Err() error { return t.err }

// descend sets the path to the leaf where a key belongs, at the first row that is not below it. With below, it is
// the leaf of the keys just below it, and a nil key is above all. It reports whether that row has the key.
// After an error, the leaf is nil.
func (t *Tree) descend(key []byte, below bool) (_ step, found bool) {
	t.trim()
	t.path = t.path[:0]
	for n := &t.root; t.err == nil; {
		at, from := n.len(), 1
		if n.isLeaf() {
			from = 0
		}
		if key != nil || !below {
			at, found = n.search(from, key)
		}
		if n.isLeaf() {
			t.path = append(t.path, step{n, at})
			return step{n, at}, found
		}
		if !found || below {
			at--
		}
		t.path = append(t.path, step{n, at})
		n = t.load(n.child(at))
		if len(t.path) > mostDepth {
			t.fail(ErrDamaged)
		}
	}
	return step{}, false
}

// bound returns a copy of the lowest key that can follow the path's leaf, or with below, that the leaf can have. It is
// nil if the leaf is at that end of the tree.
func (t *Tree) bound(below bool) []byte {
	for _, s := range slices.Backward(t.path[:len(t.path)-1]) {
		switch {
		case below && s.at > 0:
			return bytes.Clone(s.key(s.at))
		case !below && s.at+1 < s.len():
			return bytes.Clone(s.key(s.at + 1))
		}
	}
	return nil
}

// Get returns a key's value, or nil. It holds until the next change.
func (t *Tree) Get(key []byte) []byte {
	s, found := t.descend(key, false)
	if !found {
		return nil
	}
	_, value := s.row(s.at)
	return value
}

// Set gives a key a copy of a value, and reports whether the key is new. Keys must not be empty.
func (t *Tree) Set(key, value []byte) (added bool) {
	s, found := t.descend(key, false)
	if s.node == nil {
		return false
	}
	to := s.at
	if found {
		if _, old := s.row(s.at); bytes.Equal(old, value) {
			return false
		}
		to++
	} else {
		t.len++
	}
	t.put(s.node, s.at, to, key, value)
	if s.overflows() {
		t.split()
	}
	return !found
}

func (t *Tree) put(n *node, from, to int, key, value []byte) {
	t.row = appendRow(t.row[:0], key, value)
	t.change(n).replace(from, to, t.row)
}

// split fixes the nodes of the path that have grown too large.
func (t *Tree) split() {
	// A row at the very end starts a page of its own. So appends leave full pages behind, and never rewrite them.
	appends := !slices.ContainsFunc(t.path, func(s step) bool { return s.at < s.len()-1 })
	if len(t.path) == 1 {
		t.path = append(t.path[:0], step{&t.root, 0}, step{t.pushDown(), 0})
	}
	for level := len(t.path) - 1; level > 0; level-- {
		parent := t.path[level-1]
		t.splitChild(parent.node, parent.at, t.path[level].node, appends)
	}
	if t.root.len() > 1 {
		t.pushDown()
	}
}

func (t *Tree) splitChild(parent *node, at int, child *node, appends bool) {
	if !child.overflows() {
		return
	}
	from := child.len() - 1
	if !appends {
		from = child.middle()
	}
	right := t.create()
	t.change(child).moveTo(right, from)
	t.put(parent, at+1, at+1, right.key(0), right.id.bytes())
	t.splitChild(parent, at+1, right, false)
	t.splitChild(parent, at, child, false)
}

// pushDown moves the root's rows to a new page, which becomes its one child.
func (t *Tree) pushDown() *node {
	child := t.create()
	t.change(&t.root).moveTo(child, 0)
	t.root.data[0] = branch
	t.put(&t.root, 0, 0, nil, child.id.bytes())
	return child
}

// Delete removes a key, and reports whether it was there.
func (t *Tree) Delete(key []byte) bool {
	s, found := t.descend(key, false)
	if found {
		t.remove(s, s.at+1)
		t.shrink()
	}
	return found
}

// DeleteRange removes the keys from one on and, unless that is nil, before another.
func (t *Tree) DeleteRange(from, until []byte) {
	for until == nil || bytes.Compare(from, until) < 0 {
		s, _ := t.descend(from, false)
		if s.node == nil {
			return
		}
		to := s.len()
		if until != nil {
			to, _ = s.search(s.at, until)
		}
		from = t.bound(false)
		t.remove(s, to)
		if from == nil {
			break
		}
	}
	t.shrink()
}

// remove takes rows out of the path's leaf, and frees the pages that this leaves empty.
func (t *Tree) remove(s step, to int) {
	if s.at == to {
		return
	}
	t.len -= int64(to - s.at)
	level := len(t.path) - 1
	for ; level > 0 && to-s.at == s.len(); level-- {
		t.free(s.node)
		s = t.path[level-1]
		to = s.at + 1
	}
	t.change(s.node).replace(s.at, to, nil)
	if t.root.len() == 0 {
		t.root.data[0] = leaf
	}
}

// shrink is the inverse of pushDown, for as long as the root can take its child's rows.
func (t *Tree) shrink() {
	for depth := 0; depth < mostDepth && t.err == nil && !t.root.isLeaf(); depth++ {
		child := t.load(t.root.child(0))
		if child == nil || child.len() > 1 && (!child.isLeaf() || len(child.data) > PageSize/2) {
			return
		}
		root := t.change(&t.root)
		root.data = append(root.data[:0], child.data...)
		root.starts = append(root.starts[:0], child.starts...)
		t.free(child)
	}
}

// Walk passes the entries from a key on and, unless that is nil, before another, to visit, until that returns false.
// visit may change the tree, but its arguments hold only until it does.
func (t *Tree) Walk(from, until []byte, backward bool, visit func(key, value []byte) bool) {
	if t.len == 0 {
		return
	}
	last := make([]byte, 0, 32) // The key that was visited last.
	for {
		edge, next := from, 1
		if backward {
			edge, next = until, -1
		}
		s, _ := t.descend(edge, backward)
		if s.node == nil {
			return
		}
		if backward {
			s.at--
		}
		version := t.version
		atEnd := s.at < 0 || s.at >= s.len()
		if atEnd {
			edge = t.bound(backward)
		}
		for ; version == t.version && s.at >= 0 && s.at < s.len(); s.at += next {
			key, value := s.row(s.at)
			last = append(last[:0], key...)
			if bytes.Compare(key, from) < 0 || until != nil && bytes.Compare(key, until) >= 0 || !visit(key, value) {
				return
			}
		}
		switch {
		case atEnd && edge == nil, version == t.version && s.node == &t.root:
			return
		case atEnd && backward:
			until = edge
		case atEnd:
			from = edge
		case backward:
			until = bytes.Clone(last)
		default:
			from = append(bytes.Clone(last), 0)
		}
	}
}

// Edge returns the first entry of a range as Walk has it, or nil.
func (t *Tree) Edge(from, until []byte, backward bool) (key, value []byte) {
	t.Walk(from, until, backward, func(k, v []byte) bool {
		key, value = k, v
		return false
	})
	return key, value
}

// After returns the lowest key that is above another.
func After(key []byte) []byte { return append(slices.Clip(key), 0) }

// ID names a page.
type ID uint64

const idSize = 8

func (id ID) bytes() []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 0, idSize), uint64(id))
}
