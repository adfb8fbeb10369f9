package operator

import (
	"reflect"
	"unsafe"
)

// A keyed step takes its records in the order of their keys, so each is far in memory from the one before, as are the
// strings that it has from its input. To wait for these one by one would be most of the step's work. So they are first
// touched in short loops, whose loads do not depend on each other, and the processor waits for many at once.

const (
	cacheLine = 64
	// mostPrefetched is how many records fit the processor's cache, and mostLines how much of a string is worth it.
	mostPrefetched, mostLines = 512, 4
)

// stringsOf appends the offsets of the strings that a type holds directly.
func stringsOf(offsets []uintptr, t reflect.Type, at uintptr) []uintptr {
	switch t.Kind() {
	case reflect.String:
		return append(offsets, at)
	case reflect.Struct:
		for f := range t.Fields() {
			offsets = stringsOf(offsets, f.Type, at+f.Offset)
		}
	}
	return offsets
}

// prefetch touches some of the held records, and then their strings.
func (h *held) prefetch(indexes []int) {
	var sum byte
	for _, i := range indexes {
		r := &h.records[i]
		if size := r.chunk.typ.size; size > 0 {
			sum += touch(unsafe.Slice((*byte)(r.pair), size))
		}
	}
	for _, i := range indexes {
		r := &h.records[i]
		sum += r.chunk.typ.touchStrings(r.pair)
	}
	h.step.touched = sum
}

// prefetchKeys touches the strings in the keys of some records.
func (h *held) prefetchKeys(records []heldRecord) {
	var sum byte
	for _, offset := range h.keyStrings {
		for i := range records {
			if text := *(*string)(unsafe.Add(records[i].pair, offset)); text != "" {
				sum += text[0]
			}
		}
	}
	h.step.touched = sum
}

// prefetchStrings is for records that are about to be encoded.
func (t *Task) prefetchStrings(records Records) {
	var sum byte
	for i := 0; i < min(records.n, 2*mostPrefetched) && len(records.typ.strings) > 0; i++ {
		sum += records.typ.touchStrings(records.At(i))
	}
	t.touched = sum
}

func (t *Type) touchStrings(record Record) (sum byte) {
	for _, offset := range t.strings {
		if text := *(*string)(unsafe.Add(record, offset)); text != "" {
			sum += touch(bytesOf(text))
		}
	}
	return sum
}

// touch loads the first few lines of some memory, which is not empty. It has no branch that could be mispredicted.
func touch(memory []byte) (sum byte) {
	for line := range mostLines {
		sum += memory[min(line*cacheLine, len(memory)-1)]
	}
	return sum
}
