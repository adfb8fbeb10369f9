package operator

import (
	"cmp"
	"reflect"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

// Record points to one record. Convert it to a pointer to the record's type.
// That of a [batch.Pair] also points to its key.
type Record = unsafe.Pointer

// Type is the type of a stream's records, with the few operations that need to know it.
type Type struct {
	reflected reflect.Type
	size      uintptr
	strings   []uintptr // The offsets of its strings.
	alloc     func(n int) Record
	// copy copies n records. With no source, it clears them.
	copy func(to, from Record, n int)
	// gather copies n records that lie a stride apart: those that have some indexes, or with none the first.
	gather func(to, from Record, stride uintptr, n int, picks []int32)
	// stored is set when a dead letter first needs it.
	stored atomic.Pointer[recordCodec]
}

// TypeOf returns the Type of T.
//
// Generic functions here are kept from being inlined. That would compile their
// closures again for each caller, and with no call within those inlined.
//
//go:noinline
func TypeOf[T any]() *Type {
	return newType((*T)(nil), &Type{
		alloc: func(n int) Record { return Record(unsafe.SliceData(make([]T, n))) },
		copy: func(to, from Record, n int) {
			if from == nil {
				clear(unsafe.Slice((*T)(to), n))
			} else {
				copy(unsafe.Slice((*T)(to), n), unsafe.Slice((*T)(from), n))
			}
		},
		gather: func(to, from Record, stride uintptr, n int, picks []int32) {
			out := unsafe.Slice((*T)(to), n)
			for i := range out {
				pick := i
				if picks != nil {
					pick = int(picks[i])
				}
				out[i] = *(*T)(unsafe.Add(from, uintptr(pick)*stride))
			}
		},
	})
}

//go:noinline
func newType(pointer any, t *Type) *Type {
	t.reflected = reflect.TypeOf(pointer).Elem()
	t.size = t.reflected.Size()
	t.strings = stringsOf(nil, t.reflected, 0)
	return t
}

// Codec returns that of the records, or says why they cannot be stored.
func (t *Type) Codec() (*codec.Value, error) { return codec.NewValue(t.reflected) }

// OrderedCodec returns that of the records as keys of an ordered map, or says why they cannot be.
func (t *Type) OrderedCodec() (*codec.Ordered, error) { return codec.NewOrdered(t.reflected) }

// pairValue returns the field Value of a [batch.Pair].
func (t *Type) pairValue() reflect.StructField { return t.reflected.Field(1) }

// Records is a slice of records of one [Type].
type Records struct {
	typ  *Type
	data Record
	n    int
}

// Make returns n records that are zero.
func (t *Type) Make(n int) Records { return Records{t, t.alloc(n), n} }

// Len returns their number.
func (r Records) Len() int { return r.n }

// At returns record i.
func (r Records) At(i int) Record {
	if uint(i) >= uint(r.n) {
		panic("operator: no such record")
	}
	return unsafe.Add(r.data, uintptr(i)*r.typ.size)
}

// Pointer returns record i as a *T.
func (r Records) Pointer(i int) any { return reflect.NewAt(r.typ.reflected, r.At(i)).Interface() }

// Slice returns the records as a []T that is not nil. It shares their memory.
func (r Records) Slice() any {
	if r.n == 0 {
		return reflect.MakeSlice(reflect.SliceOf(r.typ.reflected), 0, 0).Interface()
	}
	return reflect.SliceAt(r.typ.reflected, r.data, r.n).Interface()
}

func (r Records) part(from, to int) Records {
	if from == to {
		return Records{typ: r.typ}
	}
	r.At(to - 1)
	return Records{r.typ, r.At(from), to - from}
}

// buffer is a list of records that grows.
type buffer struct {
	Records
	room int
}

func newBuffer(t *Type) buffer { return buffer{Records: Records{typ: t}} }

// add returns a new last record, which the caller must set.
func (b *buffer) add() Record {
	if b.n == b.room {
		b.reserve(1)
	}
	b.n++
	return unsafe.Add(b.data, uintptr(b.n-1)*b.typ.size)
}

// reserve makes room for more records.
func (b *buffer) reserve(more int) {
	if b.n+more <= b.room {
		return
	}
	b.room = max(b.n+more, 2*b.room, 4)
	grown := b.typ.alloc(b.room)
	b.typ.copy(grown, b.data, b.n)
	b.data = grown
}

func (b *buffer) append(more Records) {
	if more.n == 0 {
		return
	}
	b.reserve(more.n)
	b.n += more.n
	b.typ.copy(b.At(b.n-more.n), more.data, more.n)
}

// resize keeps no records: the caller must set them all.
func (b *buffer) resize(n int) {
	b.n = 0
	b.reserve(n)
	b.n = n
}

// reset empties it, and lets go of all that its records point to.
func (b *buffer) reset() {
	b.typ.copy(b.data, nil, b.n)
	b.n = 0
}

// release is reset for the end of a batch. It also lets go of a large buffer itself.
func (b *buffer) release() {
	if b.room > 4*vector {
		*b = newBuffer(b.typ)
		return
	}
	b.n = b.room
	b.reset()
}

// release is [buffer.release] for a slice.
func release[T any](s []T) []T {
	if cap(s) > 4*vector {
		return nil
	}
	clear(s[:cap(s)])
	return s
}

// chunk is a [batch.Chunk] whose type is erased.
type chunk struct {
	Records
	origin  batch.Origin
	offsets []int64
	// tasks has, just after a [Pick], the one that each record is for.
	tasks []int
	// given says that its sender will not use its memory again. Otherwise it is only lent.
	given bool
}

func (c chunk) Size() int { return c.n }

func (c chunk) part(from, to int) chunk {
	return chunk{Records: c.Records.part(from, to), origin: c.origin, offsets: c.offsets[from:to:to]}
}

func (c chunk) clone() chunk {
	records := c.typ.Make(c.n)
	c.typ.copy(records.data, c.data, c.n)
	return chunk{Records: records, origin: c.origin, offsets: slices.Clone(c.offsets), given: true}
}

// kept returns the chunk for a step that reads it later.
func (c chunk) kept() chunk {
	if c.given {
		return c
	}
	return c.clone()
}

// gather copies the records that have some indexes, into memory that is large enough.
func (c chunk) gather(into Records, offsets []int64, picks []int32) chunk {
	c.typ.gather(into.data, c.data, c.typ.size, len(picks), picks)
	for i, pick := range picks {
		offsets[i] = c.offsets[pick]
	}
	return chunk{Records: into, origin: c.origin, offsets: offsets}
}

func (c chunk) place(i int) place { return place{&c.origin, c.offsets[i]} }

// orderOf returns the indexes of some numbers, in the order of those. Equal ones keep their order.
func orderOf(numbers []int64) []int32 {
	order := make([]int32, len(numbers))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(numbers[a], numbers[b]), cmp.Compare(a, b)) })
	return order
}
