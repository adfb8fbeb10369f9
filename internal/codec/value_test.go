package codec_test

import (
	"errors"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

func throughCodec[V any](t *testing.T, value V) (back V) {
	t.Helper()
	c := codecOf[V](t)
	stored, err := c.Append(nil, &value)
	if err == nil {
		_, err = c.Schema().JSON(stored)
	}
	if err == nil {
		err = c.Decode(stored, &back)
	}
	if err != nil {
		t.Errorf("%T: %v", value, err)
	}
	clear(stored) // The result must not share it.
	return back
}

func roundTrip[V any](t *testing.T, values ...V) {
	t.Helper()
	for _, value := range values {
		if back := throughCodec(t, value); !reflect.DeepEqual(back, value) {
			t.Errorf("%+v came back as %+v", value, back)
		}
	}
}

type (
	level uint8
	tree  struct {
		Value int
		Kids  []*tree
	}
	// secret marshals itself as bytes.
	secret struct{ data []byte }
	// tagged marshals itself as CBOR, with a tag around a map.
	tagged  struct{ n byte }
	oneWay  struct{}
	stamped struct{ N int }
)

func (s secret) MarshalBinary() ([]byte, error) { return s.data, nil }

func (s *secret) UnmarshalBinary(data []byte) error {
	s.data = append([]byte(nil), data...)
	return nil
}

func (g tagged) MarshalCBOR() ([]byte, error) { return []byte{0xd8, 0xc8, 0xa1, 0x01, g.n}, nil }

func (g *tagged) UnmarshalCBOR(data []byte) error {
	g.n = data[len(data)-1]
	return nil
}

func (oneWay) MarshalBinary() ([]byte, error) { return nil, nil }

func TestValuesComeBack(t *testing.T) {
	roundTrip(t, "", "not UTF-8: \xff")
	roundTrip(t, math.MinInt, math.MaxInt)
	roundTrip[int16](t, math.MinInt16, math.MaxInt16)
	roundTrip[int32](t, math.MinInt32, math.MaxInt32)
	roundTrip[uint](t, math.MaxUint)
	roundTrip[uint16](t, math.MaxUint16)
	roundTrip(t, math.MaxFloat64, math.SmallestNonzeroFloat64, 1.0/3)
	roundTrip(t, []float32{math.MaxFloat32, 0.1})
	roundTrip(t, []string{"\xff", ""}, []string{}, nil)
	roundTrip(t, []byte("bytes"), []byte{}, nil)
	roundTrip(t, []level{1, 2})
	roundTrip(t, [2]level{1, 2})
	roundTrip(t, map[[2]byte][3]int{{1, 2}: {3, 4, 5}})
	roundTrip(t, map[netip.Addr]secret{netip.MustParseAddr("192.0.2.1"): {[]byte("s")}})
	roundTrip(t, map[bool]struct{}{true: {}}, map[bool]struct{}{}, nil)
	roundTrip(t, new(0), nil)
	roundTrip(t, tagged{5})
	roundTrip(t, time.Time{}, time.Unix(0, 0).UTC(), time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC))
	roundTrip(t, struct {
		stamped
		Lower int `json:"n"`
		Dash  int `cbor:"-,"`
		Kept  int `cbor:"kept" json:"-"`
	}{stamped{1}, 2, 3, 4})
	roundTrip(t, make([]bool, 140_000))
	deep := &tree{}
	for i := range 100 {
		deep = &tree{Value: i, Kids: []*tree{deep, nil}}
	}
	roundTrip(t, deep)
}

func TestOmitemptyLosesNothing(t *testing.T) {
	type optional struct {
		N     *int     `json:",omitempty"`
		S     *string  `json:",omitempty"`
		B     *bool    `json:",omitzero"`
		Inner *stamped `json:",omitempty"`
	}
	roundTrip(t, optional{}, optional{new(0), new(""), new(false), &stamped{}})
}

func TestValuesThatCompareUnequalComeBack(t *testing.T) {
	if back := throughCodec(t, math.NaN()); !math.IsNaN(back) {
		t.Errorf("NaN came back as %v", back)
	}
	if back := throughCodec(t, []float64{math.NaN(), math.Copysign(0, -1)}); !math.IsNaN(back[0]) || !math.Signbit(back[1]) {
		t.Errorf("NaN and -0 came back as %v", back)
	}
	at := time.Date(2024, 3, 10, 1, 2, 3, 4, time.FixedZone("east", 5*3600+1800))
	if back := throughCodec(t, at); back.Format(time.RFC3339Nano) != at.Format(time.RFC3339Nano) {
		t.Errorf("%v came back as %v", at, back)
	}
}

func TestTimeThatCouldNotBeReadIsNotWritten(t *testing.T) {
	type event struct{ At []time.Time }
	for _, at := range []time.Time{time.Unix(1_700_000_000_000, 0), time.Date(-1, 1, 1, 0, 0, 0, 0, time.UTC)} {
		_, err := codecOf[event](t).Append(nil, &event{[]time.Time{at}})
		wantError(t, err, batch.ErrBadRecord, "cannot be stored", "year")
	}
}

func TestDecodeReplacesTheWholeValue(t *testing.T) {
	c, held := codecOf[map[string]int](t), map[string]int{"old": 1}
	stored, _ := c.Append(nil, &map[string]int{"new": 2})
	into := held
	if err := c.Decode(stored, &into); err != nil || len(into) != 1 || into["new"] != 2 || len(held) != 1 {
		t.Errorf("got %v, %v, and the old map is %v", into, err, held)
	}
}

func TestValueLimit(t *testing.T) {
	value := strings.Repeat("x", batch.MaxValueSize+1)
	got, err := codecOf[string](t).Append([]byte("kept"), &value)
	if wantError(t, err, batch.ErrTooLarge, "64 MiB"); string(got) != "kept" {
		t.Errorf("a refused value left %d bytes", len(got))
	}
	if got, err := codecOf[string](t).Append(got, new(value[1:])); err != nil || len(got) != 4+batch.MaxValueSize {
		t.Errorf("the largest value gave %d bytes, %v", len(got), err)
	}
}

func refuseValue[V any](t *testing.T, says string) {
	t.Helper()
	_, err := codec.New[V]()
	wantError(t, err, batch.ErrInvalid, "cannot be stored", says)
}

func TestRefusedValues(t *testing.T) {
	refuseValue[any](t, "does not survive")
	refuseValue[[]error](t, "does not survive")
	refuseValue[map[string]func()](t, "does not survive")
	refuseValue[complex64](t, "does not survive")
	refuseValue[**int](t, "does not survive")
	refuseValue[struct{ A struct{ b int } }](t, "field A: field b: it is not exported")
	refuseValue[big.Int](t, "not exported")
	refuseValue[oneWay](t, "needs both")
	refuseValue[map[float64]int](t, "keys of a stored map")
	refuseValue[map[*int]int](t, "keys of a stored map")
	refuseValue[map[visit]int](t, "keys of a stored map")
	refuseValue[map[time.Time]int](t, "keys of a stored map")
	refuseValue[struct{ *stamped }](t, "embedded pointer")
	refuseValue[struct {
		A int `json:"-"`
	}](t, "would drop it")
	refuseValue[struct {
		stamped
		N int
	}](t, "two fields")
	refuseValue[struct {
		time.Time
		N int
	}](t, "embedded Time")
}

func damagedValue[V any](t *testing.T, stored string) {
	t.Helper()
	wantError(t, codecOf[V](t).Decode([]byte(stored), new(V)), batch.ErrCorrupt, "a stored value")
	_, err := codecOf[V](t).Schema().JSON([]byte(stored))
	wantError(t, err, batch.ErrCorrupt)
}

func TestDamagedValues(t *testing.T) {
	damagedValue[int](t, "4x")
	damagedValue[bool](t, "")
	damagedValue[float64](t, "1.5.")
	damagedValue[order](t, "")
	damagedValue[[]int](t, "\x82\x01")
	damagedValue[[]int](t, "\x81\x01\x01")
}

// keeper breaks the rule that UnmarshalBinary copies what it keeps.
type keeper struct{ data []byte }

func (k keeper) MarshalBinary() ([]byte, error) { return k.data, nil }

func (k *keeper) UnmarshalBinary(data []byte) error {
	k.data = data
	return nil
}

func TestDecodedValueSharesNoMemoryWithItsBytes(t *testing.T) {
	codec, err := codec.New[keeper]()
	if err != nil {
		t.Fatal(err)
	}
	var decoded keeper
	encoded, err := codec.Append(nil, &keeper{[]byte("kept")})
	if err := errors.Join(err, codec.Decode(encoded, &decoded)); err != nil {
		t.Fatal(err)
	}
	if clear(encoded); string(decoded.data) != "kept" {
		t.Errorf("it has become %q", decoded.data)
	}
}
