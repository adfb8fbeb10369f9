package redis

import "encoding/binary"

// A list is byte strings in MessagePack, one after another. A script unpacks one in a
// single call into C, which costs Redis much less than an argument for each string.

const (
	shortTag    = 0xa0 // Its low five bits are the length.
	shortMost   = 31
	length8Tag  = 0xd9
	length32Tag = 0xdb
)

func appendItem(list, item []byte) []byte {
	switch {
	case len(item) <= shortMost:
		list = append(list, shortTag|byte(len(item)))
	case len(item) <= 0xff:
		list = append(list, length8Tag, byte(len(item)))
	default:
		list = binary.BigEndian.AppendUint32(append(list, length32Tag), uint32(len(item)))
	}
	return append(list, item...)
}

// cutItem splits the first item off a list that may be damaged.
func cutItem(list []byte) (item, rest []byte, ok bool) {
	var size uint64
	switch {
	case len(list) == 0:
		return nil, nil, false
	case list[0]&^shortMost == shortTag:
		size, rest = uint64(list[0]&shortMost), list[1:]
	case list[0] == length8Tag && len(list) >= 2:
		size, rest = uint64(list[1]), list[2:]
	case list[0] == length32Tag && len(list) >= 5:
		size, rest = uint64(binary.BigEndian.Uint32(list[1:])), list[5:]
	default:
		return nil, nil, false
	}
	if size > uint64(len(rest)) {
		return nil, nil, false
	}
	return rest[:size:size], rest[size:], true
}

// calls gathers the arguments of a command, as a list for each call. Lua can pass only some thousand to one.
type calls struct {
	items []byte
	ends  []int // Where each pair, or single argument, ends.
}

func (c *calls) reserve(additions, bytes int) {
	c.items, c.ends = make([]byte, 0, bytes), make([]int, 0, additions)
}

func (c *calls) add(key []byte) {
	c.items = appendItem(c.items, key)
	c.ends = append(c.ends, len(c.items))
}

func (c *calls) addPair(key, value []byte) {
	c.items = appendItem(appendItem(c.items, key), value)
	c.ends = append(c.ends, len(c.items))
}

// lists returns a list for each so many additions.
func (c *calls) lists(each int) (lists []any) {
	start := 0
	for i := 0; i < len(c.ends); i += each {
		end := c.ends[min(i+each, len(c.ends))-1]
		lists = append(lists, c.items[start:end])
		start = end
	}
	return lists
}

// run adds the step that calls a command on a key, for each so many additions.
func (c *calls) run(w *write, command, key string, each int) {
	if len(c.ends) > 0 {
		w.step("each", []string{key}, append([]any{command}, c.lists(each)...)...)
	}
}
