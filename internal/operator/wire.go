package operator

import (
	"encoding/binary"
	"errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/storm"
)

// Wire turns the parcels of one input into bytes and back. Only workers of one build
// exchange them, so the form has no version and names no type.
type Wire = storm.Wire[Parcel]

// field is how one value goes into a frame.
type field[T any] struct {
	append func(dst []byte, value *T) ([]byte, error)
	decode func(in *frame, into *T) error
}

func valueField[T any]() (field[T], error) {
	codec, err := batch.NewCodec[T]()
	return field[T]{
		append: func(dst []byte, value *T) ([]byte, error) {
			start := len(dst)
			dst, err := codec.Append(append(dst, 0), value)
			return sized(dst, start), err
		},
		decode: func(in *frame, into *T) error { return codec.Decode(in.bytes(), into) },
	}, err
}

// sized puts the length of what follows a spare byte in its place.
func sized(dst []byte, spare int) []byte {
	size := len(dst) - spare - 1
	if size < 0x80 {
		dst[spare] = byte(size)
		return dst
	}
	prefix := binary.AppendUvarint(nil, uint64(size))
	dst = append(dst, prefix[1:]...)
	copy(dst[spare+len(prefix):], dst[spare+1:])
	copy(dst[spare:], prefix)
	return dst
}

// pairField uses the key's own codec, which takes types that CBOR does not.
func pairField[K comparable, T any](keys *batch.KeyCodec[K]) (field[batch.Pair[K, T]], error) {
	value, err := valueField[T]()
	return field[batch.Pair[K, T]]{
		append: func(dst []byte, pair *batch.Pair[K, T]) ([]byte, error) {
			return value.append(sized(keys.Append(append(dst, 0), &pair.Key), len(dst)), &pair.Value)
		},
		decode: func(in *frame, into *batch.Pair[K, T]) error {
			if err := keys.Decode(in.bytes(), &into.Key); err != nil {
				return err
			}
			return value.decode(in, &into.Value)
		},
	}, err
}

func appendBytes[B string | []byte](dst []byte, b B) []byte {
	return append(appendNumber(dst, len(b)), b...)
}

func appendNumber[N int | int64 | uint16 | batch.Shard](dst []byte, n N) []byte {
	return binary.AppendUvarint(dst, uint64(n))
}

func appendOrigin(dst []byte, o batch.Origin) []byte {
	return appendNumber(appendBytes(appendBytes(dst, o.Source), o.Partition), o.Sequence)
}

// frame is bytes that are being decoded. It keeps its first error.
type frame struct {
	rest []byte
	err  error
}

var errCutShort = errors.New("it is cut short")

func (f *frame) number() int64 {
	n, size := binary.Uvarint(f.rest)
	if size <= 0 {
		f.rest, f.err = nil, errCutShort
		return 0
	}
	f.rest = f.rest[size:]
	return int64(n)
}

// count reads the number of things that follow, each of at least a byte.
func (f *frame) count() int {
	n := f.number()
	if n < 0 || n > int64(len(f.rest)) {
		f.rest, f.err = nil, errCutShort
		return 0
	}
	return int(n)
}

func (f *frame) bytes() (b []byte) {
	n := f.count()
	b, f.rest = f.rest[:n:n], f.rest[n:]
	return b
}

func (f *frame) origin() batch.Origin {
	return batch.Origin{Source: string(f.bytes()), Partition: string(f.bytes()), Sequence: int(f.number())}
}

type chunkWire[T any] struct{ record field[T] }

func (w chunkWire[T]) Append(dst []byte, p Parcel) (_ []byte, err error) {
	c, last := p.(batch.Chunk[T]), int64(0)
	dst = appendNumber(appendOrigin(dst, c.Origin), len(c.Records))
	for i := 0; i < len(c.Records) && err == nil; i++ {
		dst, err = w.record.append(appendNumber(dst, c.Offsets[i]-last), &c.Records[i])
		last = c.Offsets[i]
	}
	return dst, err
}

func (w chunkWire[T]) Decode(src []byte) (Parcel, error) {
	in, last := &frame{rest: src}, int64(0)
	c, n := batch.Chunk[T]{Origin: in.origin()}, in.count()
	c.Records, c.Offsets = make([]T, n), make([]int64, n)
	for i := range n {
		last += in.number()
		c.Offsets[i] = last
		if err := w.record.decode(in, &c.Records[i]); err != nil {
			return nil, err
		}
	}
	return c, in.err
}

type bundleWire[A any] struct{ acc field[A] }

func (w bundleWire[A]) Append(dst []byte, p Parcel) (_ []byte, err error) {
	bundles := p.([]bundle[A])
	dst = appendNumber(dst, len(bundles))
	for _, b := range bundles {
		dst = appendNumber(appendBytes(appendNumber(dst, b.shard), b.keys), len(b.sizes))
		for i, size := range b.sizes {
			if dst, err = w.acc.append(appendNumber(dst, size), &b.accs[i]); err != nil {
				return nil, err
			}
		}
	}
	return dst, nil
}

func (w bundleWire[A]) Decode(src []byte) (Parcel, error) {
	in := &frame{rest: src}
	bundles := make([]bundle[A], in.count())
	for n := range bundles {
		b := &bundles[n]
		b.shard, b.keys, b.sizes = batch.Shard(in.number()), in.bytes(), make([]uint16, in.count())
		b.accs = make([]A, len(b.sizes))
		for i := range b.sizes {
			b.sizes[i] = uint16(in.number())
			if err := w.acc.decode(in, &b.accs[i]); err != nil {
				return nil, err
			}
		}
	}
	return bundles, in.err
}
