package state

import (
	"bytes"
	"encoding/binary"
	"iter"
)

// Rows is a list of keys with their values, in one buffer. A row is the key's
// length and the value's length plus one, as uvarints, then the key and the
// value. A zero in place of the value's length is a deletion.
type Rows []byte

// Put adds a key with its value.
func (r *Rows) Put(key, value []byte) { r.add(key, value, uint64(len(value))+1) }

// Delete adds the deletion of a key.
func (r *Rows) Delete(key []byte) { r.add(key, nil, 0) }

// Set is Put, or Delete if value is nil.
func (r *Rows) Set(key, value []byte) {
	if value == nil {
		r.Delete(key)
	} else {
		r.Put(key, value)
	}
}

func (r *Rows) add(key, value []byte, size uint64) {
	buf := binary.AppendUvarint(*r, uint64(len(key)))
	buf = binary.AppendUvarint(buf, size)
	*r = append(append(buf, key...), value...)
}

// All yields each key with its value, which is nil only for a deletion.
func (r Rows) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for rest := r; len(rest) > 0; {
			key, value, size := rest.First()
			if !yield(key, value) {
				return
			}
			rest = rest[size:]
		}
	}
}

// Visit is All for a function that may fail. It stops at the first error.
func (r Rows) Visit(visit func(key, value []byte) error) error {
	for key, value := range r.All() {
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

// WellFormed reports whether bytes from outside are whole rows.
func (r Rows) WellFormed(mayDelete bool) bool {
	for len(r) > 0 {
		// The fast path, for lengths of one byte.
		if len(r) > 1 && r[0]|r[1] < 0x80 && r[1] > 0 && int(r[0])+int(r[1]) < len(r) {
			r = r[1+int(r[0])+int(r[1]):]
			continue
		}
		key, n := binary.Uvarint(r)
		value, m := binary.Uvarint(r[max(n, 0):])
		if n <= 0 || m <= 0 || value == 0 && !mayDelete || key > uint64(len(r)) || value > uint64(len(r)) {
			return false
		}
		size := n + m + int(key+max(value, 1)-1)
		if size > len(r) {
			return false
		}
		r = r[size:]
	}
	return true
}

// First returns the first row and its size. It does not validate the bytes, so they must come from Put and Delete,
// or from behind a checksum.
func (r Rows) First() (key, value []byte, size int) {
	keySize, valueSize := int(r[0]), int(r[1])
	at := 2
	if keySize|valueSize >= 0x80 {
		k, n := binary.Uvarint(r)
		v, m := binary.Uvarint(r[n:])
		if m <= 0 { // A size of zero would keep its caller in a loop.
			panic("a row is malformed")
		}
		keySize, valueSize = int(k), int(v)
		at = n + m
	}
	end := at + keySize
	if valueSize == 0 {
		return r[at:end:end], nil, end
	}
	size = end + valueSize - 1
	return r[at:end:end], r[end:size:size], size
}

// Over visits the rows that older gives, overlaid with these, which replace or delete those of
// the same key. Both must be in key order, and so is the result.
func (r Rows) Over(older func(visit func(key, value []byte) error) error, visit func(key, value []byte) error) error {
	// catchUp visits the newer rows up to a key, or all for nil, and reports whether one has that key.
	catchUp := func(upTo []byte) (replaced bool, _ error) {
		for len(r) > 0 {
			key, value, size := r.First()
			order := bytes.Compare(key, upTo)
			if upTo != nil && order > 0 {
				break
			}
			r = r[size:]
			replaced = order == 0
			if value == nil {
				continue
			}
			if err := visit(key, value); err != nil {
				return false, err
			}
		}
		return replaced, nil
	}
	err := older(func(key, value []byte) error {
		if replaced, err := catchUp(key); err != nil || replaced {
			return err
		}
		return visit(key, value)
	})
	if err == nil {
		_, err = catchUp(nil)
	}
	return err
}

// Records is what a commit has for a sink.
type Records struct {
	parts []Rows
	count int
}

// NewRecords takes rows with no keys, one for each record.
func NewRecords(parts ...Rows) Records {
	r := Records{parts: parts}
	for range r.All() {
		r.count++
	}
	return r
}

// All yields each record's number and bytes.
func (r Records) All() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		number := 0
		for _, rows := range r.parts {
			for _, record := range rows.All() {
				if !yield(number, record) {
					return
				}
				number++
			}
		}
	}
}

// Count returns their number.
func (r Records) Count() int { return r.count }
