package paged

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
)

// pages is what a tree holds in memory. A page that changes is first dirty. A checkpoint then saves it, and
// a rollback forgets all that is dirty.
type pages struct {
	nodes map[ID]*node
	dirty []*node // A node that has been freed has no data.
	spare []*node
	room  [][]byte // The memory of pages that Close has passed on.
	ids   []ID

	savedRoot   []byte
	savedSerial int64
	saved       map[ID]Change
	rootData    []byte // The memory of the root, once that is dirty.
	// deleted counts the bytes of the freed pages that are still held, for their Change.Before.
	deleted int
	written int // The pages that have been made dirty since the map was opened, other than by deletion.
}

// Change is a page's old and new content, with nil for none.
type Change struct {
	// Before is empty, and not nil, for a page that was deleted along with so many others that they were not kept.
	Before, After []byte
}

const (
	// mostClean is how many pages a tree holds that it has only read.
	mostClean = 4096
	// mostKept is for how many pages a tree keeps memory from one map to the next.
	mostKept = 64
	// mostDeleted bounds the memory that deleting a large range takes.
	mostDeleted = 8 << 20
)

// ErrDamaged is the error for bytes that are no root or page.
var ErrDamaged = batch.Errorf(batch.ErrCorrupt, "the store is damaged: a page of a map or a list is missing, or does not parse")

var emptyRoot = []byte{0, 0, leaf}

// Open turns to the map that has a root, or to an empty one for nil. It does not copy the bytes.
func (t *Tree) Open(root []byte) {
	t.savedRoot = root
	if len(t.saved) > mostKept {
		t.saved, t.ids = nil, nil
	}
	clear(t.saved)
	t.deleted = 0
	t.written = 0
	t.err = nil
	t.rollBack()
}

// rollBack starts afresh from the saved root. That has the number of entries and the serial as varints, and then a page.
func (t *Tree) rollBack() {
	t.version++
	t.recycle()
	root := t.savedRoot
	if root == nil {
		root = emptyRoot
	}
	count, n := binary.Uvarint(root)
	serial, m := binary.Uvarint(root[max(n, 0):])
	t.len, t.Serial = int64(count), int64(serial)
	t.savedSerial = t.Serial
	if n <= 0 || m <= 0 || !t.root.parse(root[n+m:]) {
		t.fail(ErrDamaged)
	}
}

// recycle empties nodes. No walk may be under way, unless the version has risen.
func (t *Tree) recycle() {
	if t.root.dirty && cap(t.root.data) <= 4*PageSize {
		t.rootData = t.root.data
	}
	clear(t.dirty)
	t.dirty = t.dirty[:0]
	if len(t.nodes) > mostKept { // Clearing a map takes as long as it once was.
		t.nodes = nil
	}
	for _, n := range t.nodes {
		*n = node{starts: n.starts[:0]}
		t.spare = append(t.spare, n)
	}
	clear(t.nodes)
}

func (t *Tree) fail(err error) {
	t.err = err
	t.len = 0
}

// trim forgets the clean pages once they are many.
func (t *Tree) trim() {
	if len(t.nodes) > mostClean+len(t.dirty) {
		maps.DeleteFunc(t.nodes, func(_ ID, n *node) bool { return !n.dirty })
	}
}

func (t *Tree) add(id ID) *node {
	var n *node
	if last := len(t.spare) - 1; last >= 0 {
		n, t.spare = t.spare[last], t.spare[:last]
	} else {
		n = new(node)
	}
	if t.nodes == nil {
		t.nodes = map[ID]*node{}
	}
	n.id = id
	t.nodes[id] = n
	return n
}

// load returns a page, or nil after an error.
func (t *Tree) load(id ID) *node {
	if n := t.nodes[id]; n != nil {
		return n
	}
	page, saved := t.saved[id]
	if !saved {
		data, err := t.Read(id)
		if err != nil {
			t.fail(err)
			return nil
		}
		page = Change{data, data}
	}
	n := t.add(id)
	n.stored = page.Before
	if !n.parse(page.After) || n.len() == 0 {
		t.fail(ErrDamaged)
		return nil
	}
	return n
}

// change makes a node dirty, and returns it.
func (t *Tree) change(n *node) *node {
	t.version++
	switch {
	case n.dirty:
	case n == &t.root:
		n.data = append(t.rootData[:0], n.data...)
	default:
		n.data = append(t.newPage(), n.data...)
		t.written++
		t.dirty = append(t.dirty, n)
	}
	n.dirty = true
	return n
}

func (t *Tree) newPage() (empty []byte) {
	last := len(t.room) - 1
	if last < 0 {
		return make([]byte, 0, 2*PageSize)
	}
	empty, t.room = t.room[last], t.room[:last]
	return empty
}

func (t *Tree) create() *node {
	n := t.add(t.NewID())
	n.data = t.newPage()
	t.written++
	n.dirty = true
	t.dirty = append(t.dirty, n)
	return n
}

func (t *Tree) free(n *node) {
	t.version++
	delete(t.nodes, n.id)
	if !n.dirty {
		t.dirty = append(t.dirty, n)
	}
	t.deleted += len(n.stored)
	if n.stored != nil && t.deleted > mostDeleted {
		n.stored = []byte{}
	}
	*n = node{id: n.id, stored: n.stored, dirty: true}
}

// Written returns about how many bytes the changes since Open hold.
func (t *Tree) Written() int { return t.written * PageSize }

func (t *Tree) changed() bool { return t.root.dirty || len(t.dirty) > 0 || t.Serial != t.savedSerial }

// Save sets the checkpoint.
func (t *Tree) Save() {
	if !t.changed() || t.err != nil {
		return
	}
	t.savePages()
	t.savedRoot = t.appendRoot(nil)
	t.rollBack()
}

func (t *Tree) savePages() {
	for _, n := range t.dirty {
		if t.saved == nil {
			t.saved = map[ID]Change{}
		}
		t.saved[n.id] = Change{n.stored, n.data}
	}
}

// Restore goes back to the checkpoint, or to where the map was opened.
func (t *Tree) Restore() {
	if t.changed() && t.err == nil {
		t.rollBack()
	}
}

// appendRoot returns nil for an empty map.
func (t *Tree) appendRoot(to []byte) []byte {
	if t.len == 0 {
		return nil
	}
	to = binary.AppendUvarint(to, uint64(t.len))
	to = binary.AppendUvarint(to, uint64(t.Serial))
	return append(to, t.root.data...)
}

// Close passes on each page that has changed, in the order of their ids, and returns the root. That is nil
// for an empty map, and holds until the tree is next used. The tree must then be opened again.
// write must copy what it keeps of a page's new content.
func (t *Tree) Close(write func(ID, Change)) (root []byte) {
	t.savePages()
	if len(t.saved) > 0 {
		t.writeSaved(write)
	}
	if root = t.appendRoot(t.row[:0]); root != nil {
		t.row = root
	}
	if cap(t.row) > 4*PageSize {
		t.row = nil
	}
	t.Open(nil)
	return root
}

func (t *Tree) writeSaved(write func(ID, Change)) {
	t.ids = slices.AppendSeq(t.ids[:0], maps.Keys(t.saved))
	slices.Sort(t.ids)
	for _, id := range t.ids {
		page := t.saved[id]
		if page.Before != nil || page.After != nil {
			write(id, page)
		}
		if page.After != nil && cap(page.After) <= 4*PageSize && len(t.room) < mostKept {
			t.room = append(t.room, page.After[:0])
		}
	}
}

// parse returns a root or a page by itself, or nil if the bytes are not well-formed.
func parse(stored []byte, isRoot bool) *node {
	var t Tree
	if isRoot {
		t.Open(stored)
	}
	if t.err != nil || !isRoot && !t.root.parse(stored) {
		return nil
	}
	return &t.root
}

// Check says whether bytes are a well-formed root, or a page. It passes the entries in them to visit.
func Check(stored []byte, isRoot bool, visit func(key, value []byte)) bool {
	n := parse(stored, isRoot)
	for i := 0; n != nil && n.isLeaf() && i < n.len(); i++ {
		visit(n.row(i))
	}
	return n != nil
}

// Children is [Check] for the pages that a root or a page leads to.
func Children(stored []byte, isRoot bool) (ids []ID, ok bool) {
	n := parse(stored, isRoot)
	for i := 0; n != nil && !n.isLeaf() && i < n.len(); i++ {
		ids = append(ids, n.child(i))
	}
	return ids, n != nil
}

// Key returns that of a page's row, which is placed in the shard of the map's own key.
func (id ID) Key(shard batch.Shard) []byte {
	return shard.Place(binary.BigEndian.AppendUint64(make([]byte, 0, idSize+batch.PlaceSize), uint64(id)))
}
