package paged

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// PageSize is the size above which a page is split. One entry alone may be larger.
const PageSize = 1024

// The first byte of a page says which it is. Rows in key order follow. Those of a branch have the lowest key that
// a child may hold, and the child's id. A branch's first key is ignored.
const (
	leaf byte = iota
	branch
)

// node is a page in memory.
type node struct {
	id     ID
	data   []byte
	starts []start // One for each row.
	// stored is what the table has for the page, or nil.
	stored []byte
	// dirty says that it has changed since the checkpoint. Until then, data is not the node's own.
	dirty bool
}

// start says where a row is in its page's data. head is the first bytes of its key, which settle most comparisons.
type start struct {
	head uint64
	at   int32
}

// headOf pads a short key with zeros. So keys whose heads differ are in the order of those.
func headOf(key []byte) (head uint64) {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	for _, b := range key {
		head = head<<8 | uint64(b)
	}
	return head << (64 - 8*len(key))
}

// parse points the node at a page, and reports whether that is one.
func (n *node) parse(data []byte) bool {
	n.data = data
	n.starts = n.starts[:0]
	n.dirty = false
	if len(data) == 0 || data[0] > branch {
		return false
	}
	for at := 1; at < len(data); {
		key, value, size := cutRow(data[at:])
		if size == 0 || data[0] == branch && len(value) != idSize {
			return false
		}
		n.starts = append(n.starts, start{headOf(key), int32(at)})
		at += size
	}
	return n.isLeaf() || n.len() > 0
}

// appendRow adds the lengths of a key and a value as varints, and then both.
func appendRow(to, key, value []byte) []byte {
	to = binary.AppendUvarint(to, uint64(len(key)))
	to = binary.AppendUvarint(to, uint64(len(value)))
	return append(append(to, key...), value...)
}

// cutRow returns the first row and its size, which is zero if the row is malformed.
func cutRow(data []byte) (key, value []byte, size int) {
	var keySize, valueSize uint64
	n, m := 1, 1
	if len(data) > 1 && data[0]|data[1] < 0x80 {
		keySize, valueSize = uint64(data[0]), uint64(data[1])
	} else {
		keySize, n = binary.Uvarint(data)
		valueSize, m = binary.Uvarint(data[max(n, 0):])
	}
	if n <= 0 || m <= 0 || max(keySize, valueSize, keySize+valueSize) > uint64(len(data)-n-m) {
		return nil, nil, 0
	}
	end := n + m + int(keySize)
	size = end + int(valueSize)
	return data[n+m : end : end], data[end:size:size], size
}

func (n *node) isLeaf() bool { return n.data[0] == leaf }

func (n *node) len() int { return len(n.starts) }

func (n *node) row(i int) (key, value []byte) {
	key, value, _ = cutRow(n.data[n.starts[i].at:])
	return key, value
}

func (n *node) key(i int) []byte {
	key, _ := n.row(i)
	return key
}

func (n *node) child(i int) ID {
	_, id := n.row(i)
	return ID(binary.BigEndian.Uint64(id))
}

// offset returns where row i begins, or would.
func (n *node) offset(i int) int {
	if i == n.len() {
		return len(n.data)
	}
	return int(n.starts[i].at)
}

// search returns the first row, from an index on, whose key is not below the given one.
func (n *node) search(from int, key []byte) (i int, found bool) {
	head := headOf(key)
	low, high := from, n.len()
	if low < high && n.starts[high-1].head < head { // Most writes are appends.
		return high, false
	}
	for low < high {
		middle := (low + high) / 2
		order := cmp.Compare(n.starts[middle].head, head)
		if order == 0 {
			order = bytes.Compare(n.key(middle), key)
		}
		switch {
		case order == 0:
			return middle, true
		case order < 0:
			low = middle + 1
		default:
			high = middle
		}
	}
	return low, false
}

// replace puts one row, or none, in place of those in [from, to).
func (n *node) replace(from, to int, row []byte) {
	begin, end := n.offset(from), n.offset(to)
	n.data = slices.Replace(n.data, begin, end, row...)
	for i := to; i < n.len(); i++ {
		n.starts[i].at += int32(len(row) - (end - begin))
	}
	if len(row) == 0 {
		n.starts = slices.Delete(n.starts, from, to)
		return
	}
	key, _, _ := cutRow(row)
	n.starts = slices.Replace(n.starts, from, to, start{headOf(key), int32(begin)})
}

// overflows reports whether the node should be split. Each half of a branch keeps two children, so that long
// keys cannot make the tree deep.
func (n *node) overflows() bool {
	return len(n.data) > PageSize && (n.len() >= 4 || n.isLeaf() && n.len() >= 2)
}

// middle returns the row at which to split the node into halves.
func (n *node) middle() int {
	i, _ := slices.BinarySearchFunc(n.starts, len(n.data)/2, func(s start, half int) int { return int(s.at) - half })
	if n.isLeaf() {
		return min(max(i, 1), n.len()-1)
	}
	return min(max(i, 2), n.len()-2)
}

// moveTo gives an empty node the rows from an index on.
func (n *node) moveTo(other *node, from int) {
	begin := n.offset(from)
	other.data = append(append(other.data[:0], n.data[0]), n.data[begin:]...)
	for _, s := range n.starts[from:] {
		other.starts = append(other.starts, start{s.head, s.at - int32(begin) + 1})
	}
	n.data = n.data[:begin]
	n.starts = n.starts[:from]
}
