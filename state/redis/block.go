package redis

import (
	"bytes"
	"slices"
)

// blockBytes is about the most that a block's keys take, unless it has only one. A larger block would save
// little memory, and cost more to delete one key from.
const blockBytes = 448

// edit adds a key to its block, or removes it.
type edit struct {
	key     []byte
	removes bool
}

func compareEdit(e edit, key []byte) int { return bytes.Compare(e.key, key) }

// block is a member of a sorted set: a name, two zero bytes, and a list of keys in order.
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

func appendBlock(b block, keys [][]byte) block {
	b = append(appendName(b, keys[len(keys)-1]), nameEnd...)
	for _, key := range keys {
		b = appendItem(b, key)
	}
	return b
}

func (b block) name() []byte {
	name, _, _ := bytes.Cut(b, nameEnd)
	return name
}

// appendKeys appends the block's keys, and reports whether it is well formed.
func (b block) appendKeys(keys [][]byte) (_ [][]byte, ok bool) {
	name, list, _ := bytes.Cut(b, nameEnd)
	var key []byte
	for len(list) > 0 {
		if key, list, ok = cutItem(list); !ok {
			return nil, false
		}
		keys = append(keys, key)
	}
	var buffer [64]byte
	return keys, ok && bytes.Equal(name, appendName(buffer[:0], key))
}

// merge appends a block's keys with some edits applied, and reports whether those make a difference.
func merge(into, keys [][]byte, edits []edit) (_ [][]byte, changed bool) {
	for _, e := range edits {
		for len(keys) > 0 && compareEdit(e, keys[0]) > 0 {
			into, keys = append(into, keys[0]), keys[1:]
		}
		has := len(keys) > 0 && bytes.Equal(keys[0], e.key)
		if has {
			keys = keys[1:]
		}
		if !e.removes {
			into = append(into, e.key)
		}
		changed = changed || has == e.removes
	}
	return append(into, keys...), changed
}

// split passes keys on as blocks of about equal size. Each is valid only during its call.
func split(keys [][]byte, visit func(block)) {
	total := len(keys)
	for _, key := range keys {
		total += len(key)
	}
	target := total/(total/blockBytes+1) + blockBytes/16
	b := make(block, 0, blockBytes+blockBytes/4)
	for len(keys) > 0 {
		n, size := 1, 1+len(keys[0])
		for ; n < len(keys) && size+1+len(keys[n]) <= target; n++ {
			size += 1 + len(keys[n])
		}
		b = appendBlock(b[:0], keys[:n])
		visit(b)
		keys = keys[n:]
	}
}

// rewrite applies sorted edits, and passes on the blocks that go and those that come. It needs the block of each
// key, in order: the first that does not end before it, or else the table's last. It reports whether they are well formed.
func rewrite(blocks []block, edits []edit, remove, add func(block)) (ok bool) {
	var keys, merged [][]byte
	if len(blocks) == 0 {
		merged, _ = merge(nil, nil, edits)
		split(merged, add)
	}
	for i, b := range blocks {
		if keys, ok = b.appendKeys(keys[:0]); !ok {
			return false
		}
		n, found := slices.BinarySearchFunc(edits, keys[len(keys)-1], compareEdit)
		if i == len(blocks)-1 {
			n = len(edits)
		} else if found {
			n++
		}
		var changed bool
		merged, changed = merge(merged[:0], keys, edits[:n])
		edits = edits[n:]
		if changed {
			remove(b)
			split(merged, add)
		}
	}
	return true
}
