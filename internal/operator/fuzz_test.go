package operator

import (
	"reflect"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

// fuzzWire wants what a wire accepts to come back the same, and to be fit for use.
func fuzzWire[P Parcel](f *testing.F, wire Wire, seed P, use func(t *testing.T, parcel P, frameSize int)) {
	frame, err := wire.Append(nil, seed)
	if got, wrong := wire.Decode(frame); err != nil || wrong != nil || !reflect.DeepEqual(contents(got), contents(seed)) {
		f.Fatalf("%v came back as %v: %v, %v", seed, got, err, wrong)
	}
	f.Add(frame)
	f.Fuzz(func(t *testing.T, frame []byte) {
		parcel, err := wire.Decode(frame)
		if err != nil {
			return
		}
		use(t, parcel.(P), len(frame))
		encoded, err := wire.Append(nil, parcel)
		if again, wrong := wire.Decode(encoded); err != nil || wrong != nil || !reflect.DeepEqual(contents(again), contents(parcel)) {
			t.Fatalf("%v came back as %v: %v, %v", parcel, again, err, wrong)
		}
	})
}

var someOrigin = batch.Origin{Source: "in", Partition: "a.log", Sequence: 2}

func FuzzChunk(f *testing.F) {
	type record = batch.Pair[[2]string, []int]
	keys, _ := codec.NewKeyCodec[[2]string]()
	typ := TypeOf[record]()
	wire, _ := newChunkWire(typ, keys.Untyped)
	records := []record{{Key: [2]string{"a", "b"}, Value: []int{1}}, {}}
	seed := chunk{Records: Records{typ, Record(&records[0]), 2}, origin: someOrigin, offsets: []int64{300, 7}}
	fuzzWire(f, wire, seed, func(t *testing.T, c chunk, size int) {
		if c.Size() > size || len(c.offsets) != c.Size() {
			t.Fatalf("%d bytes made %d records and %d offsets", size, c.Size(), len(c.offsets))
		}
	})
}

func FuzzBundles(f *testing.F) {
	typ := TypeOf[string]()
	accs, _ := typ.Codec()
	seed := bundleSet{{shard: 200, keyList: keyList{[]byte("abc"), []uint16{1, 2}}, accs: newBuffer(typ)}}
	*(*string)(seed[0].accs.add()) = "x"
	*(*string)(seed[0].accs.add()) = ""
	f.Add([]byte("\x01\x00\x01k\x01\x09\x00"))
	fuzzWire(f, bundleWire{typ, accs}, seed, func(t *testing.T, set bundleSet, size int) {
		for _, b := range set {
			total := 0
			for key := range b.all {
				total += len(key)
			}
			if total != len(b.keys) || set.Size() > size {
				t.Fatalf("%d bytes made %d accumulators, and keys of %d bytes out of %d", size, set.Size(), total, len(b.keys))
			}
		}
	})
}

func FuzzBlock(f *testing.F) {
	seed := block[string]{Block: batch.Block[string]{Partition: "a.log", First: 5, Len: 3, Numbers: []int64{5, 6, 9}, Ref: []byte("ref")}, origin: someOrigin, from: 1, to: 3}
	f.Add([]byte{0, 0, 0, 0, 1, 2, 0, 3, 0})
	fuzzWire(f, blockWire[string]{}, seed, func(t *testing.T, b block[string], size int) {
		if b.from < 0 || b.from > b.to || b.to > b.Len || len(b.Numbers) > size {
			t.Fatalf("%d bytes made the records from %d to %d of %d, with %d numbers", size, b.from, b.to, b.Len, len(b.Numbers))
		}
	})
}

// contents returns a parcel with slices in place of its pointers to records.
func contents(p Parcel) (all []any) {
	switch p := p.(type) {
	case chunk:
		return []any{p.origin, p.offsets, p.Slice()}
	case bundleSet:
		for _, b := range p {
			all = append(all, b.shard, b.keyList, b.accs.Slice())
		}
		return all
	}
	return []any{p}
}

func FuzzRowSet(f *testing.F) {
	var rows rowSender
	rows.add([]byte("key"), []byte("value"))
	rows.add([]byte("gone"), nil)
	fuzzWire(f, rowSetWire{}, rows.take(), func(t *testing.T, set rowSet, size int) {
		if set.Size() > size {
			t.Fatalf("%d bytes made %d rows", size, set.Size())
		}
	})
}

func FuzzLetterInput(f *testing.F) {
	type record = batch.Pair[int64, []string]
	typ := TypeOf[record]()
	f.Add(encodeInput(Records{typ, Record(&record{Key: 7, Value: []string{"a"}}), 1}, 1))
	f.Fuzz(func(t *testing.T, stored []byte) {
		in, ok := ParseLetterInput(stored)
		if !ok {
			return
		}
		in.KeySchema()
		if decoded, err := in.Decode(typ); err == nil && encodeInput(decoded, in.Input) == nil {
			t.Fatalf("%v cannot be stored again", decoded.Slice())
		}
	})
}
