package codec_test

import (
	"net/netip"
	"reflect"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

// evolves checks that a stored value fits a new type, and what it reads as.
func evolves[Old, New any](t *testing.T, old Old, want New) {
	t.Helper()
	from, to := codecOf[Old](t), codecOf[New](t)
	if _, err := from.Schema().Evolve(to.Schema()); err != nil {
		t.Errorf("%s does not fit %s: %v", from.Schema(), to.Schema(), err)
	}
	var got New
	stored, _ := from.Append(nil, &old)
	if err := to.Decode(stored, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v reads as %v, %v; want %v", old, got, err, want)
	}
}

func TestValuesThatMayChange(t *testing.T) {
	type longer struct {
		_     struct{} `tine:"removed=Page"`
		Extra []string
		Hour  *int64
	}
	evolves(t, int8(-5), int64(-5))
	evolves(t, uint16(5), uint32(5))
	evolves(t, float32(1.5), 1.5)
	evolves(t, "a", word("a"))
	evolves(t, []float32{1.5}, []float64{1.5})
	evolves(t, visit{"a", 3}, longer{Hour: new(int64(3))})
	evolves(t, map[int8][]visit{1: {{"a", 3}}}, map[int][]*longer{1: {{Hour: new(int64(3))}}})
	evolves(t, struct{}{}, stamped{})
	evolves(t, stamped{4}, struct {
		Count int `json:"N"`
	}{4})
	evolves(t, tree{Kids: []*tree{{Value: 1}}}, tree{Kids: []*tree{{Value: 1}}})
}

func TestChangesThatDoNotFit(t *testing.T) {
	for _, pair := range [][2]codec.Schema{
		{codecOf[int64](t).Schema(), codecOf[int32](t).Schema()},
		{codecOf[uint32](t).Schema(), codecOf[int64](t).Schema()},
		{codecOf[int32](t).Schema(), codecOf[float64](t).Schema()},
		{codecOf[int](t).Schema(), codecOf[string](t).Schema()},
		{codecOf[int](t).Schema(), codecOf[*int](t).Schema()},
		{codecOf[[]byte](t).Schema(), codecOf[[]uint16](t).Schema()},
		{codecOf[[]int](t).Schema(), codecOf[[2]int](t).Schema()},
		{codecOf[[2]int](t).Schema(), codecOf[[3]int](t).Schema()},
		{codecOf[map[string]int](t).Schema(), codecOf[map[int]int](t).Schema()},
		{codecOf[secret](t).Schema(), codecOf[netip.Addr](t).Schema()},
		{codecOf[visit](t).Schema(), codecOf[stamped](t).Schema()},
		{codecOf[visit](t).Schema(), codecOf[struct{ Page, Hour string }](t).Schema()},

		{keyCodec[string](t).Schema(), keyCodec[netip.Addr](t).Schema()},
		{keyCodec[netip.Addr](t).Schema(), keyCodec[netip.Prefix](t).Schema()},
		{keyCodec[string](t).Schema(), keyCodec[struct{ A string }](t).Schema()},
		{keyCodec[struct{ A int }](t).Schema(), keyCodec[struct{ A, B int }](t).Schema()},
		{keyCodec[struct{ A, B int }](t).Schema(), keyCodec[struct{ B, A int }](t).Schema()},
	} {
		if _, err := pair[0].Evolve(pair[1]); err == nil {
			t.Errorf("%s fits %s", pair[0], pair[1])
		}
	}
}

func TestWiderKeyHasTheSameBytes(t *testing.T) {
	type wider struct {
		Page string
		Hour int64
	}
	from, to := keyCodec[visit](t), keyCodec[wider](t)
	merged, err := from.Schema().Evolve(to.Schema())
	if err != nil || !reflect.DeepEqual(merged, to.Schema()) {
		t.Errorf("got %s, %v; want %s", merged, err, to.Schema())
	}
	if a, b := from.Bytes(&visit{"a", -3}, new([]byte)), to.Bytes(&wider{"a", -3}, new([]byte)); string(a) != string(b) {
		t.Errorf("one key is %q and %q", a, b)
	}
}

func TestEvolveRemembersLostFields(t *testing.T) {
	next := codecOf[[]struct {
		_    struct{} `tine:"removed=Page"`
		Hour int32
	}](t).Schema()
	merged, _ := codecOf[[]visit](t).Schema().Evolve(next)
	if merged.String() != "[]struct{Hour int32; Page string}" || next.String() != "[]struct{Hour int32}" {
		t.Errorf("got %s from %s", merged, next)
	}
	if _, err := merged.Evolve(codecOf[[]struct{ Hour int32 }](t).Schema()); err != nil {
		t.Errorf("the tag is still needed once it has been stored: %v", err)
	}
	if _, err := merged.Evolve(codecOf[[]struct{ Hour, Page int32 }](t).Schema()); err == nil {
		t.Error("a lost field came back with another type")
	}
}

func TestRemovalMustBeOfAFieldThatIsGone(t *testing.T) {
	refuseValue[struct {
		_ struct{} `tine:"removed=A"`
		A int
	}](t, "still there")
	refuseValue[struct {
		B int `tine:"removed=A"`
	}](t, "a field of its own")
}

func TestJSONOfWhatCannotBeRead(t *testing.T) {
	_, err := codec.Schema{Encoding: "future"}.JSON(nil)
	wantError(t, err, batch.ErrMismatch, `"future"`)
	_, err = keyCodec[[2]visit](t).Schema().JSON([]byte("\x01a\x011\x05"))
	wantError(t, err, batch.ErrCorrupt, "cut short")
}
