package operator

import (
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/paged"
)

// Overflow is a collection that has the older part of a table's values, so that a row stays small however much
// its key holds. Whoever reads the table gets both, joined.
type Overflow struct {
	*Collection
	// merge returns the whole of a value, given the encoded values of the key's entries in order.
	merge func(row []byte, entries [][]byte) ([]byte, error)
}

func (o *Overflow) join(row []byte, tree *paged.Tree) ([]byte, error) {
	var entries [][]byte
	size := 0
	tree.Walk(nil, nil, false, func(_, value []byte) bool {
		entries = append(entries, value)
		size += len(value)
		return size <= batch.MaxValueSize
	})
	switch {
	case tree.Err() != nil:
		return nil, tree.Err()
	case size > batch.MaxValueSize:
		return nil, batch.Errorf(batch.ErrTooLarge, "a key holds over %d MiB, which is too much to read at once: read table %s in pages",
			batch.MaxValueSize>>20, o.Name)
	}
	return o.merge(row, entries)
}

// NewOverflow returns one whose entries have values of type E, which join adds to the value of a row.
func NewOverflow[V, E any](c *Collection, values *codec.Codec[V], join func(row *V, entries []E)) *Overflow {
	return &Overflow{c, func(row []byte, encoded [][]byte) ([]byte, error) {
		var value V
		entries := make([]E, len(encoded))
		err := values.Decode(row, &value)
		for i := 0; i < len(entries) && err == nil; i++ {
			err = c.Values.Decode(encoded[i], Record(&entries[i]))
		}
		if err != nil {
			return nil, err
		}
		join(&value, entries)
		return values.Append(nil, &value)
	}}
}

// joinOverflow gives a pair of the current key and its row's value the whole value instead.
func (o *keyed) joinOverflow(pair Record) error {
	if o.table.overflow == nil {
		return nil
	}
	entries := o.cell.Of(o.table.overflow.Collection)
	if entries.Len() == 0 {
		return nil
	}
	whole, err := o.table.overflow.join(o.values.At(o.row), &entries.tree)
	if err != nil {
		return err
	}
	return o.table.values.Decode(whole, unsafe.Add(pair, o.newValues.records.typ.pairValue().Offset))
}
