package operator

import (
	"bytes"
	"errors"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/prefix"
	"github.com/tine/tine/internal/tasks"
)

// Wire turns the parcels of one input into bytes and back. Only workers of one build
// exchange them, so the form has no version and names no type.
type Wire = tasks.Wire[Parcel]

func appendOrigin(dst []byte, o batch.Origin) []byte {
	return tasks.AppendNumber(tasks.AppendBytes(tasks.AppendBytes(dst, o.Source), o.Partition), o.Sequence)
}

func readOrigin(f *tasks.Frame) batch.Origin {
	return batch.Origin{Source: string(f.Bytes()), Partition: string(f.Bytes()), Sequence: int(f.Number())}
}

func appendValue(dst []byte, values *codec.Value, value Record) ([]byte, error) {
	start := len(dst)
	dst, err := values.Append(append(dst, 0), value)
	return prefix.Size(dst, start), err
}

type chunkWire struct {
	typ *Type
	// keys is set for pairs. Their own codec takes types that CBOR does not.
	keys    *codec.Key
	values  *codec.Value
	valueAt uintptr // Within a record.
}

func newChunkWire(t *Type, keys *codec.Key) (_ Wire, err error) {
	w := chunkWire{typ: t, keys: keys}
	value := t.reflected
	if keys != nil {
		value = t.pairValue().Type
		w.valueAt = t.pairValue().Offset
	}
	w.values, err = codec.NewValue(value)
	return w, err
}

func (w chunkWire) Append(dst []byte, p Parcel) (_ []byte, err error) {
	c, last := p.(chunk), int64(0)
	dst = tasks.AppendNumber(appendOrigin(dst, c.origin), c.n)
	for i := 0; i < c.n && err == nil; i++ {
		dst = tasks.AppendNumber(dst, c.offsets[i]-last)
		last = c.offsets[i]
		if w.keys != nil {
			dst = prefix.Size(w.keys.Append(append(dst, 0), c.At(i)), len(dst))
		}
		dst, err = appendValue(dst, w.values, unsafe.Add(c.At(i), w.valueAt))
	}
	return dst, err
}

func (w chunkWire) Decode(src []byte) (Parcel, error) {
	in := &tasks.Frame{Rest: src}
	last := int64(0)
	c := chunk{origin: readOrigin(in), given: true}
	c.Records = w.typ.Make(in.Count())
	c.offsets = make([]int64, c.n)
	for i := range c.n {
		last += in.Number()
		c.offsets[i] = last
		if w.keys != nil {
			if err := w.keys.Decode(in.Bytes(), c.At(i)); err != nil {
				return nil, err
			}
		}
		if err := w.values.Decode(in.Bytes(), unsafe.Add(c.At(i), w.valueAt)); err != nil {
			return nil, err
		}
	}
	return c, in.Err
}

type bundleWire struct {
	typ  *Type
	accs *codec.Value
}

func (w bundleWire) Append(dst []byte, p Parcel) (_ []byte, err error) {
	bundles := p.(bundleSet)
	dst = tasks.AppendNumber(dst, len(bundles))
	for _, b := range bundles {
		dst = tasks.AppendNumber(tasks.AppendBytes(tasks.AppendNumber(dst, b.shard), b.keys), len(b.sizes))
		for i, size := range b.sizes {
			if dst, err = appendValue(tasks.AppendNumber(dst, size), w.accs, b.accs.At(i)); err != nil {
				return nil, err
			}
		}
	}
	return dst, nil
}

func (w bundleWire) Decode(src []byte) (Parcel, error) {
	in := &tasks.Frame{Rest: src}
	bundles := make(bundleSet, in.Count())
	for n := range bundles {
		b := &bundle{shard: batch.Shard(in.Number()), accs: newBuffer(w.typ)}
		bundles[n] = b
		b.keys = bytes.Clone(in.Bytes())
		b.sizes = make([]uint16, in.Count())
		b.accs.resize(len(b.sizes))
		left := len(b.keys)
		for i := range b.sizes {
			b.sizes[i] = uint16(in.Number())
			left -= int(b.sizes[i])
			if err := w.accs.Decode(in.Bytes(), b.accs.At(i)); err != nil {
				return nil, err
			}
		}
		if left != 0 {
			return nil, errors.New("its keys do not have the sizes that it gives")
		}
	}
	return bundles, in.Err
}
