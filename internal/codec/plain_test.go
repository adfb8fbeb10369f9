package codec

import (
	"bytes"
	"math"
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"
	"time"
	"unsafe"
)

type plainInner struct {
	Name   string `json:"a_name_that_is_longer_than_23_bytes"`
	Shares []float64
	None   struct{}
}

type plainValue struct {
	B     bool `json:"zz"`
	I8    int8
	I16   int16
	I32   int32
	I     int `cbor:"i" json:"other,omitempty"`
	U8    uint8
	U32   uint32
	U64   uint64
	Wait  time.Duration
	Inner plainInner
	Lists [][]plainInner
	Empty []struct{}
	Last  struct{} `json:"the_last_field_in_the_order"`
}

func plainSamples(n int) []plainValue {
	samples := []plainValue{{}, {I: math.MinInt, I8: -128, U64: math.MaxUint64, Lists: [][]plainInner{nil, {}}, Inner: plainInner{Name: "\xff"}}}
	r := rand.New(rand.NewSource(1))
	for range n {
		random, _ := quick.Value(reflect.TypeFor[plainValue](), r)
		v := random.Interface().(plainValue)
		v.I >>= r.Intn(64)
		v.U64 >>= r.Intn(64)
		v.Lists = v.Lists[:min(2, len(v.Lists))]
		samples = append(samples, v)
	}
	return samples
}

func TestPlainValuesHaveTheLibrarysBytes(t *testing.T) {
	p := plainOf(reflect.TypeFor[plainValue](), nil)
	var got plainValue // Each decoding must replace all of the last.
	for _, want := range plainSamples(200) {
		encoded, err := cborEncoder().Marshal(want)
		if own := p.append(nil, unsafe.Pointer(&want)); err != nil || !bytes.Equal(own, encoded) {
			t.Fatalf("%+v is\n%x, and by the library\n%x, %v", want, own, encoded, err)
		}
		if rest := p.decode(encoded, unsafe.Pointer(&got)); rest == nil || len(rest) > 0 || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v and %x, want %+v", got, rest, want)
		}
	}
}

// Whatever the shortcut takes, the library takes too, with the same result.
func FuzzPlain(f *testing.F) {
	p := plainOf(reflect.TypeFor[plainValue](), nil)
	for _, v := range plainSamples(2) {
		f.Add(p.append(nil, unsafe.Pointer(&v)))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		var got, want plainValue
		rest := p.decode(src, unsafe.Pointer(&got))
		if rest == nil {
			return
		}
		left, err := cborDecoder().UnmarshalFirst(src, &want)
		a, _ := cborEncoder().Marshal(got) // As bytes, since there may be a NaN.
		b, _ := cborEncoder().Marshal(want)
		if err != nil || !bytes.Equal(left, rest) || !bytes.Equal(a, b) {
			t.Fatalf("got %+v, and the library %+v, %v", got, want, err)
		}
	})
}
