package operator

import (
	"bytes"
	"errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/prefix"
	"github.com/tine/tine/internal/tasks"
)

// Wire turns the parcels of one input into bytes and back. Only workers of one build
// exchange them, so the form has no version and names no type.
type Wire = tasks.Wire[Parcel]

// field is how one value goes into a frame.
type field[T any] struct {
	append func(dst []byte, value *T) ([]byte, error)
	decode func(in *tasks.Frame, into *T) error
}

func valueField[T any]() (field[T], error) {
	codec, err := codec.New[T]()
	return field[T]{
		append: func(dst []byte, value *T) ([]byte, error) {
			start := len(dst)
			dst, err := codec.Append(append(dst, 0), value)
			return prefix.Size(dst, start), err
		},
		decode: func(in *tasks.Frame, into *T) error { return codec.Decode(in.Bytes(), into) },
	}, err
}

// pairField uses the key's own codec, which takes types that CBOR does not.
func pairField[K comparable, T any](keys *codec.KeyCodec[K]) (field[batch.Pair[K, T]], error) {
	value, err := valueField[T]()
	return field[batch.Pair[K, T]]{
		append: func(dst []byte, pair *batch.Pair[K, T]) ([]byte, error) {
			return value.append(prefix.Size(keys.Append(append(dst, 0), &pair.Key), len(dst)), &pair.Value)
		},
		decode: func(in *tasks.Frame, into *batch.Pair[K, T]) error {
			if err := keys.Decode(in.Bytes(), &into.Key); err != nil {
				return err
			}
			return value.decode(in, &into.Value)
		},
	}, err
}

func appendOrigin(dst []byte, o batch.Origin) []byte {
	return tasks.AppendNumber(tasks.AppendBytes(tasks.AppendBytes(dst, o.Source), o.Partition), o.Sequence)
}

func readOrigin(f *tasks.Frame) batch.Origin {
	return batch.Origin{Source: string(f.Bytes()), Partition: string(f.Bytes()), Sequence: int(f.Number())}
}

type chunkWire[T any] struct{ record field[T] }

func (w chunkWire[T]) Append(dst []byte, p Parcel) (_ []byte, err error) {
	c, last := p.(batch.Chunk[T]), int64(0)
	dst = tasks.AppendNumber(appendOrigin(dst, c.Origin), len(c.Records))
	for i := 0; i < len(c.Records) && err == nil; i++ {
		dst, err = w.record.append(tasks.AppendNumber(dst, c.Offsets[i]-last), &c.Records[i])
		last = c.Offsets[i]
	}
	return dst, err
}

func (w chunkWire[T]) Decode(src []byte) (Parcel, error) {
	in, last := &tasks.Frame{Rest: src}, int64(0)
	c, n := batch.Chunk[T]{Origin: readOrigin(in)}, in.Count()
	c.Records, c.Offsets = make([]T, n), make([]int64, n)
	for i := range n {
		last += in.Number()
		c.Offsets[i] = last
		if err := w.record.decode(in, &c.Records[i]); err != nil {
			return nil, err
		}
	}
	return c, in.Err
}

type bundleWire[A any] struct{ acc field[A] }

func (w bundleWire[A]) Append(dst []byte, p Parcel) (_ []byte, err error) {
	bundles := p.(bundleSet[A])
	dst = tasks.AppendNumber(dst, len(bundles))
	for _, b := range bundles {
		dst = tasks.AppendNumber(tasks.AppendBytes(tasks.AppendNumber(dst, b.shard), b.keys), len(b.sizes))
		for i, size := range b.sizes {
			if dst, err = w.acc.append(tasks.AppendNumber(dst, size), &b.accs[i]); err != nil {
				return nil, err
			}
		}
	}
	return dst, nil
}

func (w bundleWire[A]) Decode(src []byte) (Parcel, error) {
	in := &tasks.Frame{Rest: src}
	bundles := make(bundleSet[A], in.Count())
	for n := range bundles {
		b := new(bundle[A])
		bundles[n] = b
		b.shard, b.keys, b.sizes = batch.Shard(in.Number()), bytes.Clone(in.Bytes()), make([]uint16, in.Count())
		b.accs = make([]A, len(b.sizes))
		left := len(b.keys)
		for i := range b.sizes {
			b.sizes[i] = uint16(in.Number())
			left -= int(b.sizes[i])
			if err := w.acc.decode(in, &b.accs[i]); err != nil {
				return nil, err
			}
		}
		if left != 0 {
			return nil, errors.New("its keys do not have the sizes that it gives")
		}
	}
	return bundles, in.Err
}
