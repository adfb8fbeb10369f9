package codec

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"
	"unsafe"
)

type laidInner struct {
	Name   string `json:"a_name_that_is_longer_than_23_bytes"`
	Shares []float64
	At     time.Time
	None   struct{}
}

type laidEmbedded struct {
	Promoted int `json:",omitempty"`
}

// laidOptions has a field of some type under each tag.
type laidOptions[V any] struct {
	Always V
	Empty  V `json:",omitempty"`
	Zero   V `json:"zero,omitzero"`
	Both   V `json:",omitempty,omitzero"`
}

type laidValue struct {
	_ struct{} `tine:"removed=Gone"`
	laidEmbedded
	B        laidOptions[bool] `json:"zz"`
	I8       laidOptions[int8]
	I16      int16
	I32      int32
	I        int `cbor:"i" json:"other,omitempty"`
	U8       uint8
	U32      uint32
	U64      laidOptions[uint64]
	F32      laidOptions[float32]
	Text     laidOptions[string]
	Wait     time.Duration `json:",string"`
	Time     laidOptions[time.Time]
	Bytes    laidOptions[[]byte]
	ID       laidOptions[[2]byte]
	Pair     laidOptions[[2]string]
	Nothing  laidOptions[[0]int]
	Inner    laidOptions[laidInner]
	Lists    laidOptions[[][]laidInner]
	Number   laidOptions[*int]
	Deadline laidOptions[*time.Time]
	Tags     laidOptions[*[]string]
	Empty    []struct{}
	Last     struct{} `json:"the_last_field_in_the_order"`
}

// fillAtRandom leaves many parts zero. At a rate, it makes ones that the layout leaves to the library.
func fillAtRandom(r *rand.Rand, v reflect.Value, odd float64) {
	isOdd := r.Float64() < odd
	switch {
	case r.IntN(4) == 0 && v.Kind() != reflect.Struct:
	case v.Type() == reflect.TypeFor[time.Time]():
		at := time.Unix(r.Int64N(1<<32), r.Int64N(3)*r.Int64N(5e8))
		times := []time.Time{{}, at.UTC(), at.In(time.FixedZone("", 5400))}
		if isOdd {
			times = []time.Time{at.In(time.FixedZone("named", 3600)), at.AddDate(9000, 0, 0)}
		}
		v.Set(reflect.ValueOf(times[r.IntN(len(times))]))
	case v.CanInt():
		v.SetInt(int64(r.Uint64()) >> r.IntN(64))
	case v.CanUint():
		v.SetUint(r.Uint64() >> r.IntN(64))
	case v.CanFloat() && isOdd:
		v.SetFloat(math.Inf(1))
	case v.CanFloat():
		v.SetFloat([]float64{r.NormFloat64(), math.Copysign(0, -1)}[r.IntN(2)])
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString(strings.Repeat(string([]byte{byte(r.Uint32())}), r.IntN(1<<r.IntN(12))))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillAtRandom(r, v.Elem(), odd)
		if !isOdd && v.Elem().IsZero() && !v.Elem().CanInt() {
			v.SetZero()
		}
	case v.Kind() == reflect.Struct:
		for f, inner := range v.Fields() {
			if f.Name != "_" {
				fillAtRandom(r, inner, odd)
			}
		}
	default:
		if n := 1 + r.IntN(3); v.Kind() == reflect.Slice && isOdd {
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		} else if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			fillAtRandom(r, v.Index(i), odd)
		}
	}
}

func laidCodec(t testing.TB) *Value {
	c, err := NewValue(reflect.TypeFor[laidValue]())
	if err != nil || c.layout == nil {
		t.Fatalf("the type has no layout: %v", err)
	}
	return c
}

func TestALayoutHasTheLibrarysBytes(t *testing.T) {
	c, r := laidCodec(t), rand.New(rand.NewPCG(1, 2))
	library := *c
	library.layout = nil
	var got laidValue // Each decoding must replace all of the last.
	for i := range 2000 {
		var value, want laidValue
		odd := float64(i%2) / 50
		fillAtRandom(r, reflect.ValueOf(&value).Elem(), odd)
		encoded, err := library.Append(nil, unsafe.Pointer(&value))
		own := c.layout.append(nil, unsafe.Pointer(&value))
		if own == nil && odd > 0 {
			continue
		}
		if err != nil || !bytes.Equal(own, encoded) {
			t.Fatalf("%+v is\n%x, and by the library\n%x, %v", value, own, encoded, err)
		}
		if err := library.Decode(encoded, unsafe.Pointer(&want)); err != nil {
			t.Fatal(err)
		}
		ok := c.layout.decode(encoded, unsafe.Pointer(&got))
		clear(encoded)
		if !ok || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v and %v, want %+v", got, ok, want)
		}
	}
}

type zeroAtOne int

func (z zeroAtOne) IsZero() bool { return z == 1 }

func TestTypesWithRulesOfTheirOwnHaveNoLayout(t *testing.T) {
	type numbered struct {
		N int `cbor:"1,keyasint"`
	}
	type stamp struct{ time.Time }
	type chain struct{ Next *chain }
	for _, typ := range []reflect.Type{
		reflect.TypeFor[laidOptions[zeroAtOne]](), reflect.TypeFor[laidOptions[*zeroAtOne]](),
		reflect.TypeFor[numbered](), reflect.TypeFor[[]stamp](), reflect.TypeFor[chain](),
	} {
		if layoutOf(typ, nil) != nil {
			t.Errorf("%s has one", typ)
		}
	}
}

// Whatever a layout takes, the library takes too, with the same result.
func FuzzLayout(f *testing.F) {
	l, r := laidCodec(f).layout, rand.New(rand.NewPCG(3, 4))
	for range 3 {
		var v laidValue
		f.Add(l.append(nil, unsafe.Pointer(&v)))
		fillAtRandom(r, reflect.ValueOf(&v).Elem(), 0)
		f.Add(l.append(nil, unsafe.Pointer(&v)))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		var got, want laidValue
		if !l.decode(src, unsafe.Pointer(&got)) {
			return
		}
		err := cborDecoder().Unmarshal(src, &want)
		a, _ := cborEncoder().Marshal(got) // As bytes, since there may be a NaN.
		b, _ := cborEncoder().Marshal(want)
		if err != nil || !bytes.Equal(a, b) {
			t.Fatalf("got %+v, and the library %+v, %v", got, want, err)
		}
	})
}
