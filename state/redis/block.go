package redis

import (
	"bytes"
	"slices"
)

// blockBytes is about the most that a block's rows take, unless it has only one. A larger block would save
// little memory, and cost more to look one key up in, or to delete one from.
const blockBytes = 480

// row is a key with its value. In a block, a nil value says that the hash has it.
type row struct{ key, value []byte }

func (r row) size() int { return len(r.key) + len(r.value) + 2 }

func compareRow(r row, key []byte) int { return bytes.Compare(r.key, key) }

// edit sets a row of a block, or removes it.
type edit struct {
	row
	removes bool
}

// block is a member of a sorted set: a name, two zero bytes, and a list of keys and values in key order.
// The name is the last key, with 0xff after each zero byte. So blocks sort as their keys do, and
// the first member at or after a key's name is the only one that can have the key.
type block []byte

var nameEnd = []byte{0, 0}

func appendName(name, key []byte) []byte {
	for _, c := range key {
		name = append(name, c)
		if c == 0 {
			name = append(name, 0xff)
		}
	}
	return name
}

func appendBlock(b block, rows []row) block {
	b = append(appendName(b, rows[len(rows)-1].key), nameEnd...)
	for _, r := range rows {
		b = appendItem(appendKey(b, r.key), r.value)
	}
	return b
}

func (b block) name() []byte {
	name, _, _ := bytes.Cut(b, nameEnd)
	return name
}

// appendRows appends the block's rows, and reports whether it is well formed.
func (b block) appendRows(rows []row) (_ []row, ok bool) {
	name, list, _ := bytes.Cut(b, nameEnd)
	var r row
	for len(list) > 0 {
		if r.key, list, ok = cutItem(list); !ok || r.key == nil {
			return nil, false
		}
		if r.value, list, ok = cutItem(list); !ok {
			return nil, false
		}
		rows = append(rows, r)
	}
	var buffer [64]byte
	return rows, ok && bytes.Equal(name, appendName(buffer[:0], r.key))
}

// merge appends a block's rows with some edits applied, and reports whether those make a difference.
func merge(into, rows []row, edits []edit) (_ []row, changed bool) {
	for _, e := range edits {
		at := 0
		for at < len(rows) && compareRow(rows[at], e.key) < 0 {
			at++
		}
		into, rows = append(into, rows[:at]...), rows[at:]
		if len(rows) > 0 && bytes.Equal(rows[0].key, e.key) {
			old := rows[0].value
			changed = changed || e.removes || !bytes.Equal(old, e.value) || (old == nil) != (e.value == nil)
			rows = rows[1:]
		} else {
			changed = changed || !e.removes
		}
		if !e.removes {
			into = append(into, e.row)
		}
	}
	return append(into, rows...), changed
}

// split passes rows on as blocks of about equal size. Each is valid only during its call.
func split(rows []row, visit func(block)) {
	total := 0
	for _, r := range rows {
		total += r.size()
	}
	target := total/(total/blockBytes+1) + blockBytes/16
	b := make(block, 0, blockBytes+blockBytes/2)
	for len(rows) > 0 {
		n, size := 1, rows[0].size()
		for ; n < len(rows) && size+rows[n].size() <= target; n++ {
			size += rows[n].size()
		}
		b = appendBlock(b[:0], rows[:n])
		visit(b)
		rows = rows[n:]
	}
}

// rewrite applies sorted edits, and passes on the blocks that go and those that come. It needs the block of each
// key, in order: the first that does not end before it, or else the table's last. It reports whether they are well formed.
func rewrite(blocks []block, edits []edit, remove, add func(block)) (ok bool) {
	var rows, merged []row
	if len(blocks) == 0 {
		merged, _ = merge(nil, nil, edits)
		split(merged, add)
	}
	for i, b := range blocks {
		if rows, ok = b.appendRows(rows[:0]); !ok {
			return false
		}
		n, found := slices.BinarySearchFunc(edits, rows[len(rows)-1].key, func(e edit, key []byte) int { return compareRow(e.row, key) })
		if i == len(blocks)-1 {
			n = len(edits)
		} else if found {
			n++
		}
		var changed bool
		merged, changed = merge(merged[:0], rows, edits[:n])
		edits = edits[n:]
		if changed {
			remove(b)
			split(merged, add)
		}
	}
	return true
}
