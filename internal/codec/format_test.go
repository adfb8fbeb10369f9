package codec_test

import (
	"encoding/json"
	"errors"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
)

// Users' stores hold what these tests pin. A change needs a new format version.

func TestShardsArePinned(t *testing.T) {
	// XXH3 has a path for each of these ranges of lengths.
	for key, want := range map[string]batch.Shard{
		"": 45, "the": 203, "whale": 72, "u01234567": 250,
		strings.Repeat("k", 17): 4, strings.Repeat("k", 129): 153, strings.Repeat("k", 241): 38, strings.Repeat("k", batch.MaxKeySize): 185,
	} {
		if got := batch.ShardOf([]byte(key)); got != want {
			t.Errorf("the shard of %.20q (%d bytes) is %d, want %d", key, len(key), got, want)
		}
	}
}

func keyCodec[K comparable](t *testing.T) *codec.KeyCodec[K] {
	t.Helper()
	codec, err := codec.NewKeyCodec[K]()
	if err != nil {
		t.Fatal(err)
	}
	return codec
}

func codecOf[V any](t *testing.T) *codec.Codec[V] {
	t.Helper()
	codec, err := codec.New[V]()
	if err != nil {
		t.Fatal(err)
	}
	return codec
}

func wantJSON(t *testing.T, schema codec.Schema, stored, want string) {
	t.Helper()
	got, err := schema.JSON([]byte(stored))
	// Whether encoding/json escapes U+FFFD depends on the release of Go.
	if err != nil || strings.ReplaceAll(string(got), "\ufffd", `\ufffd`) != want {
		t.Errorf("%q as JSON is %s, %v; want %s", stored, got, err, want)
	}
}

// pinKey checks a key's bytes, the way back from them, and their JSON.
func pinKey[K comparable](t *testing.T, key K, stored, asJSON string) {
	t.Helper()
	c, scratch := keyCodec[K](t), []byte("left over")
	if got := c.Bytes(&key, &scratch); string(got) != stored {
		t.Errorf("key %v is stored as %q, want %q", key, got, stored)
	}
	var back K
	if err := c.Decode([]byte(stored), &back); err != nil || back != key {
		t.Errorf("key %v came back as %v, %v", key, back, err)
	}
	wantJSON(t, c.Schema(), stored, asJSON)
}

// pinValue is pinKey for a value.
func pinValue[V any](t *testing.T, value V, stored, asJSON string) {
	t.Helper()
	c := codecOf[V](t)
	if got, err := c.Append([]byte("before"), &value); err != nil || string(got) != "before"+stored {
		t.Errorf("value %v is stored as %+q, %v; want %+q", value, strings.TrimPrefix(string(got), "before"), err, stored)
	}
	var back V
	if err := c.Decode([]byte(stored), &back); err != nil || !reflect.DeepEqual(back, value) {
		t.Errorf("value %v came back as %v, %v", value, back, err)
	}
	wantJSON(t, c.Schema(), stored, asJSON)
}

type (
	word  string
	visit struct {
		Page word
		Hour int16
	}
	order struct {
		ID    int64 `json:"id"`
		Items []string
		Note  *string `cbor:"n" json:"note"`
	}
)

func TestKeysArePinned(t *testing.T) {
	pinKey(t, "", "", `""`)
	pinKey(t, word("<é>\n"), "<é>\n", `"<é>\n"`)
	pinKey(t, "a\xff", "a\xff", `"a\ufffd"`)
	pinKey(t, true, "true", "true")
	pinKey(t, int8(-128), "-128", "-128")
	pinKey(t, uint64(math.MaxUint64), "18446744073709551615", "18446744073709551615")
	pinKey(t, time.Second, "1000000000", "1000000000")
	pinKey(t, [3]byte{0, 1, 255}, "\x00\x01\xff", `"AAH/"`)
	pinKey(t, netip.MustParseAddr("2001:db8::1"), "2001:db8::1", `"2001:db8::1"`)
	pinKey(t, netip.Addr{}, "", `""`)
	pinKey(t, struct{}{}, "", "{}")
	pinKey(t, visit{"home", -3}, "\x04home\x02-3", `{"Hour":-3,"Page":"home"}`)
	pinKey(t, [2]visit{{"a", 1}, {"", 20}}, "\x01a\x011\x00\x0220", `[{"Hour":1,"Page":"a"},{"Hour":20,"Page":""}]`)
	long := strings.Repeat("x", 200)
	pinKey(t, [2]string{long, "y"}, "\xc8\x01"+long+"\x01y", `["`+long+`","y"]`)
}

func TestValuesArePinned(t *testing.T) {
	pinValue(t, "", "", `""`)
	pinValue(t, false, "false", "false")
	pinValue(t, int64(math.MinInt64), "-9223372036854775808", "-9223372036854775808")
	pinValue(t, float32(0.1), "0.1", "0.1")
	pinValue(t, 1e21, "1e+21", "1e+21")
	pinValue(t, math.Inf(-1), "-Inf", `"-Inf"`)
	pinValue(t, []byte{1, 2}, "\x42\x01\x02", `"AQI="`)
	pinValue(t, []int(nil), "\xf6", "null")
	pinValue(t, []int{}, "\x80", "[]")
	pinValue(t, []uint64{math.MaxUint64}, "\x81\x1b\xff\xff\xff\xff\xff\xff\xff\xff", "[18446744073709551615]")
	pinValue(t, []float64{1.5, math.Inf(1)}, "\x82\xfb\x3f\xf8\x00\x00\x00\x00\x00\x00\xf9\x7c\x00", `[1.5,"+Inf"]`)
	pinValue(t, map[string]int{"aa": 1, "b": -1, "a": 0}, "\xa3\x61a\x00\x61b\x20\x62aa\x01", `{"a":0,"aa":1,"b":-1}`)
	pinValue(t, map[int]bool{7: true}, "\xa1\x07\xf5", `{"7":true}`)
	pinValue(t, map[[1]byte]string{{255}: "\xff"}, "\xa1\x41\xff\x61\xff", `{"/w==":"\ufffd"}`)
	pinValue(t, order{ID: 500, Items: []string{"tea"}}, "\xa3\x61n\xf6\x62id\x19\x01\xf4\x65Items\x81\x63tea", `{"Items":["tea"],"id":500,"n":null}`)
	pinValue(t, time.Date(2024, 3, 10, 1, 2, 3, 4, time.UTC), "\x78\x1e2024-03-10T01:02:03.000000004Z", `"2024-03-10T01:02:03.000000004Z"`)
	pinValue(t, netip.MustParseAddr("192.0.2.1"), "\x44\xc0\x00\x02\x01", `"wAACAQ=="`)
}

func TestSchemasArePinned(t *testing.T) {
	type node struct {
		Seen  map[uint8]time.Time
		Addr  netip.Addr
		Sum   [2]byte
		Below []*node
	}
	for _, c := range []struct {
		schema       codec.Schema
		text, stored string
	}{
		{codecOf[float32](t).Schema(), "float32", `{"encoding":"text","type":{"kind":"float","size":32}}`},
		{keyCodec[netip.Addr](t).Schema(), "Addr", `{"encoding":"text","type":{"kind":"string","name":"Addr"}}`},
		{keyCodec[[2]bool](t).Schema(), "[2]bool", `{"encoding":"tuple","type":{"kind":"list","size":2,"parts":[{"type":{"kind":"bool"}}]}}`},
		{
			codecOf[node](t).Schema(), "struct{Seen map[uint8]time; Addr Addr; Sum [2]byte; Below []recursive}",
			`{"encoding":"cbor","type":{"kind":"struct","parts":[` +
				`{"name":"Seen","type":{"kind":"map","parts":[{"type":{"kind":"uint","size":8}},{"type":{"kind":"time"}}]}},` +
				`{"name":"Addr","type":{"kind":"opaque","name":"Addr"}},{"name":"Sum","type":{"kind":"bytes","size":2}},` +
				`{"name":"Below","type":{"kind":"list","parts":[{"type":{"kind":"recursive","size":2}}]}}]},"lists_removed":true}`,
		},
	} {
		if got, err := json.Marshal(c.schema); err != nil || string(got) != c.stored || c.schema.String() != c.text {
			t.Errorf("%s is stored as %s, %v; want %s as %s", c.schema, got, err, c.text, c.stored)
		}
	}
}

func wantError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got error %v, want %q", err, kind)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q does not say %q", err, part)
		}
	}
}
