package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

type fuzzKey struct {
	Name   string
	Pair   [2]int16
	Token  [2]byte
	Addr   netip.Addr
	Odd    bool
	Window batch.Window
}

func FuzzKey(f *testing.F) {
	codec, _ := codec.NewKeyCodec[fuzzKey]()
	f.Add(codec.Append(nil, &fuzzKey{Name: strings.Repeat("n", 130), Pair: [2]int16{-1, 7}, Addr: netip.IPv6Loopback()}))
	for _, seed := range []string{"", "-12", "true", "192.0.2.1", "0123456789abcdef"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		decodeAsKey[fuzzKey](t, data)
		decodeAsKey[string](t, data)
		decodeAsKey[int8](t, data)
		decodeAsKey[uint64](t, data)
		decodeAsKey[bool](t, data)
		decodeAsKey[[2]string](t, data)
		decodeAsKey[netip.Addr](t, data)
		decodeAsKey[batch.Window](t, data)
	})
}

func decodeAsKey[K comparable](t *testing.T, data []byte) {
	codec, _ := codec.NewKeyCodec[K]()
	rendersOrRefuses(t, codec.Schema(), data)
	var key, again K
	if err := codec.Decode(data, &key); err != nil {
		if !errors.Is(err, batch.ErrCorrupt) {
			t.Fatalf("%T: an error of another kind: %v", key, err)
		}
		return
	}
	if err := codec.Decode(codec.Append(nil, &key), &again); err != nil || again != key {
		t.Fatalf("%#v came back as %#v: %v", key, again, err)
	}
}

type fuzzValue struct {
	Name   string
	At     time.Time
	Raw    []byte
	Scores map[int8][]float64
	Next   *fuzzValue
}

func FuzzValue(f *testing.F) {
	codec, _ := codec.New[fuzzValue]()
	seed, _ := codec.Append(nil, &fuzzValue{"\xff", time.Unix(1, 2).UTC(), []byte{0}, map[int8][]float64{-1: {0.5}}, &fuzzValue{}})
	f.Add(seed)
	seed, _ = codec.Append(nil, &fuzzValue{At: time.Unix(1, 2).In(time.FixedZone("LMT", 61))})
	f.Add(seed)
	for _, seed := range []string{"1e+21", "NaN", "-7", "\x9b\x00\x00\x00\x00\x7f\xff\xff\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		decodeAsValue[fuzzValue](t, data)
		decodeAsValue[[]int64](t, data)
		decodeAsValue[float32](t, data)
		decodeAsValue[int32](t, data)
		decodeAsValue[string](t, data)
	})
}

func decodeAsValue[V any](t *testing.T, data []byte) {
	codec, _ := codec.New[V]()
	rendersOrRefuses(t, codec.Schema(), data)
	var value V
	if err := codec.Decode(data, &value); err != nil {
		if !errors.Is(err, batch.ErrCorrupt) && !errors.Is(err, batch.ErrMismatch) { // The second is an unknown time zone.
			t.Fatalf("%T: an error of another kind: %v", value, err)
		}
		return
	}
	first, err := codec.Append(nil, &value)
	if err != nil {
		return // CBOR has times that Tine does not store.
	}
	decodeErr := codec.Decode(first, &value)
	if second, err := codec.Append(nil, &value); decodeErr != nil || err != nil || !bytes.Equal(first, second) {
		t.Fatalf("%q came back as %q: %v", first, second, errors.Join(decodeErr, err))
	}
}

func rendersOrRefuses(t *testing.T, schema codec.Schema, data []byte) {
	if text, err := schema.JSON(data); !json.Valid(text) && !errors.Is(err, batch.ErrCorrupt) {
		t.Fatalf("as a %s it is %q: %v", schema, text, err)
	}
}

func FuzzOrdered(f *testing.F) {
	type entry struct {
		Name  string
		N     int16
		Share float64
		At    time.Time
		OK    bool
	}
	c, err := codec.NewOrdered(reflect.TypeFor[entry]())
	if err != nil {
		f.Fatal(err)
	}
	seed, _ := c.Append(nil, unsafe.Pointer(&entry{"a\x00b", -300, 0.5, time.Unix(1e9, 5), true}))
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		rendersOrRefuses(t, c.Schema(), data)
		var key, again entry
		if c.Decode(data, unsafe.Pointer(&key)) != nil {
			return
		}
		encoded, err := c.Append(nil, unsafe.Pointer(&key))
		if err == nil && (c.Decode(encoded, unsafe.Pointer(&again)) != nil || again != key) {
			t.Fatalf("%+v came back as %+v", key, again)
		}
	})
}

// The keys that an erasure names are text from a user.
func FuzzSelection(f *testing.F) {
	keys, _ := codec.NewKeyCodec[fuzzKey]()
	key := keys.Append(nil, &fuzzKey{Name: "ada"})
	f.Add(`{"Name":"ada"}`, true)
	f.Fuzz(func(t *testing.T, text string, prefix bool) {
		selection, err := keys.Schema().Parse(text, prefix)
		if err == nil && selection.Has(key) && !prefix && !strings.Contains(text, "ada") && !strings.Contains(text, `\`) {
			t.Fatal("it names the key of another")
		}
	})
}
