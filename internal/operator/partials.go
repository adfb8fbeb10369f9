package operator

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"
)

// partials keeps a group whose aggregator cannot take a row out again, but can merge: a minimum, a top list, a sum of floats.
//
// The group's rows are sorted by the hash of their keys. Each node of a tree stands for the rows whose hashes begin
// with some digits, and has their accumulator. A node with few rows is a leaf. The others have a child for each next
// digit. When a row leaves, its leaf is computed again from the rows, and each node above from its children. So the
// cost grows with the logarithm of the group's size, and nothing remains of the row: not even a rounding error.
type partials struct {
	acc *Accumulator
	// members has the term of each [Member]. nodes has, for each [Node] but the root, the number of its rows as a
	// varint, and their accumulator. The root's is the table's value.
	members, nodes *Entries
	changes        []memberChange
}

// These are part of the stored format.
const (
	digitBits = 4
	leafRows  = 32
)

const fanOut, mostDepth = 1 << digitBits, 64 / digitBits

// Member is the key of a row in its group.
type Member struct {
	Hash [8]byte
	Row  string
}

// Node is the key of a node: its depth, and then its lowest hash. So the children of a node lie side by side.
type Node [9]byte

type memberChange struct {
	hash   uint64
	enters bool
	term   []byte
}

// nodeValue is what a node has.
type nodeValue struct {
	rows int
	acc  []byte
}

// subtree is the hashes that share their first digits.
type subtree struct {
	depth  int
	lowest uint64
}

func (t subtree) spareBits() int { return 64 - t.depth*digitBits }

func (t subtree) childWith(hash uint64) subtree {
	child := subtree{depth: t.depth + 1}
	child.lowest = hash >> child.spareBits() << child.spareBits()
	return child
}

func (t subtree) key() []byte { return binary.BigEndian.AppendUint64([]byte{byte(t.depth)}, t.lowest) }

// members returns the range of its rows.
func (t subtree) members() (from, until []byte) {
	if end := t.lowest + 1<<t.spareBits(); end > t.lowest {
		until = binary.BigEndian.AppendUint64(nil, end)
	}
	return binary.BigEndian.AppendUint64(nil, t.lowest), until
}

// nodesAt returns the range of its nodes of one depth.
func (t subtree) nodesAt(depth int) (from, until []byte) {
	from, until = t.members()
	if until == nil {
		return slices.Insert(from, 0, byte(depth)), []byte{byte(depth + 1)}
	}
	return slices.Insert(from, 0, byte(depth)), slices.Insert(until, 0, byte(depth))
}

func (t subtree) isLeaf(rows int) bool { return rows <= leafRows || t.depth == mostDepth }

func (p *partials) apply(acc []byte, moves []move) ([]byte, error) {
	members := p.members.opened()
	root := nodeValue{members.Len(), acc}
	defer func() { p.changes = release(p.changes)[:0] }()
	for _, m := range moves {
		hash := xxh3.Hash(m.row)
		key := p.memberKey(hash, m.row)
		if m.enters {
			members.set(key, m.term)
		} else if !members.Delete(key) { // It was refused.
			continue
		}
		p.changes = append(p.changes, memberChange{hash, m.enters, m.term})
	}
	slices.SortFunc(p.changes, func(a, b memberChange) int { return cmp.Compare(a.hash, b.hash) })
	root, err := p.update(subtree{}, root, p.changes)
	return root.acc, err
}

func (*partials) refuse([]byte) {}

func (p *partials) memberKey(hash uint64, row []byte) []byte {
	key := (*Member)(p.members.Key)
	binary.BigEndian.PutUint64(key.Hash[:], hash)
	key.Row = string(row)
	return p.members.ownKey()
}

// update brings the nodes below one up to date, and returns what that one now has. The members have been changed already.
func (p *partials) update(t subtree, before nodeValue, changes []memberChange) (after nodeValue, err error) {
	after.rows = before.rows
	for _, c := range changes {
		if c.enters {
			after.rows++
		} else {
			after.rows--
		}
	}
	isLeaf, wasLeaf := t.isLeaf(after.rows), t.isLeaf(before.rows)
	switch {
	case isLeaf && !wasLeaf:
		p.dropBelow(t)
	case !isLeaf && wasLeaf:
		err = p.updateChildren(t, p.rowsOf(t))
	case !isLeaf:
		err = p.updateChildren(t, changes)
	}
	if err != nil {
		return after, err
	}

	switch onlyEnter := after.rows == before.rows+len(changes); {
	case onlyEnter && (isLeaf || len(changes) < fanOut):
		err = p.addTo(before.acc, changes)
	case isLeaf:
		err = p.addTo(nil, p.rowsOf(t))
	default:
		err = p.mergeChildren(t)
	}
	if err == nil {
		after.acc, err = p.acc.encode()
	}
	return after, err
}

func (p *partials) updateChildren(t subtree, changes []memberChange) error {
	nodes := p.nodes.opened()
	for len(changes) > 0 {
		child := t.childWith(changes[0].hash)
		n := 1
		for n < len(changes) && t.childWith(changes[n].hash) == child {
			n++
		}
		key := child.key()
		after, err := p.update(child, parseNodeValue(bytes.Clone(nodes.get(key))), changes[:n])
		if err != nil {
			return err
		}
		if after.rows == 0 {
			nodes.Delete(key)
		} else {
			nodes.set(key, append(binary.AppendUvarint(nil, uint64(after.rows)), after.acc...))
		}
		changes = changes[n:]
	}
	return nil
}

func parseNodeValue(stored []byte) nodeValue {
	rows, n := binary.Uvarint(stored)
	return nodeValue{int(rows), stored[n:]}
}

// rowsOf returns all rows of a subtree, as entering it.
func (p *partials) rowsOf(t subtree) (rows []memberChange) {
	from, until := t.members()
	p.members.walk(from, until, false, func(key, term []byte) bool {
		rows = append(rows, memberChange{binary.BigEndian.Uint64(key), true, term}) // The members do not change meanwhile.
		return true
	})
	return rows
}

func (p *partials) addTo(acc []byte, rows []memberChange) error {
	err := p.acc.load(acc)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = p.acc.add(rows[i].term)
	}
	return err
}

func (p *partials) mergeChildren(t subtree) (err error) {
	p.acc.empty = true
	from, until := t.nodesAt(t.depth + 1)
	p.nodes.opened().walk(from, until, false, func(_, stored []byte) bool {
		err = p.acc.merge(parseNodeValue(stored).acc)
		return err == nil
	})
	return err
}

func (p *partials) dropBelow(t subtree) {
	nodes := p.nodes.opened()
	for depth, before := t.depth+1, -1; nodes.Len() != before; depth++ {
		before = nodes.Len()
		nodes.DeleteRange(t.nodesAt(depth))
	}
}
