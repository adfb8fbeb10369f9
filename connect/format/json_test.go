package format_test

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/connect/format"
	"github.com/tine/tine/trident/tridenttest"
)

type event struct {
	User string `json:"user"`
	N    int8   `json:"n"`
}

func TestJSONLinesInEveryEncoding(t *testing.T) {
	text := "{\"user\":\"Zoë\",\"n\":1}\n\n \t\n{\"user\":\"Al\",\"n\":128}\n\ufeff { \"N\": 2, \"other\": [{}] } \n"
	for _, encode := range encodings {
		drive(t, format.JSON[event](file.Lines(saved(t, encode(text))))).expect([]event{{"Zoë", 1}, {"", 2}}, "in:4: ")
	}
}

func TestJSONThatWouldMisleadIsABadRecord(t *testing.T) {
	for text, mention := range map[string]string{
		"null":                     "null is no record",
		"{\"user\":\"Zo\xeb\"}":    "not UTF-8",
		`[{"n":1}]`:                "jq -c",
		`{"n":1},`:                 "jq -c",
		`{"n":1}{"n":2}`:           "after top-level value",
		"{\"n\":1}\x00{\"n\":2}":   "after top-level value",
		`{"n":1`:                   "unexpected end",
		`{"n":1.5}`:                `the field "n" is`,
		`{"n":1e400}`:              `the field "n" is`,
		`{"n":"1"}`:                `the field "n" is`,
		`{"other":tru,"user":"a"}`: "invalid character",

		`{"other":` + strings.Repeat("[", 4<<20) + strings.Repeat("]", 4<<20) + "}": "depth",
	} {
		d := drive(t, format.JSON[event](tridenttest.NewFeed(text)))
		must(t, d.catchUp())
		if len(d.bad) != 1 || !strings.Contains(d.bad[0], mention) {
			t.Errorf("%.40q gives %v and %.200q, want an error with %q", text, d.rows, d.bad, mention)
		}
	}
}

func TestAByteThatIsNotUTF8IsFoundAnywhereInARecord(t *testing.T) {
	texts := map[string]string{}
	for before := range 80 {
		for _, after := range []int{0, 40} {
			texts[`{"user":"`+strings.Repeat("a", before)+"\xe9"+strings.Repeat("a", after)+`"}`] = "not UTF-8"
		}
	}
	expectJSON[struct{ User string }](t, texts)
}

func TestJSONRefusesAStructThatItCannotFill(t *testing.T) {
	expectError(t, drive(t, format.JSON[struct{ user string }](tridenttest.NewFeed("{}"))).catchUp(), batch.ErrInvalid, "no exported field")
}

// This guards against an update of the library that is less strict.
func TestJSONAgreesWithTheStandardLibraryOnDamagedInput(t *testing.T) {
	// No field is required, so that only the libraries are compared.
	type record struct {
		S string
		N int64   `json:",omitzero"`
		U uint32  `json:",omitzero"`
		F float32 `json:",omitzero"`
		B bool
		P *struct {
			User string
			N    *int8
		}
		M map[string][]*int
		T time.Time `json:",omitzero"`
		Y []byte
		R json.RawMessage
		A any
	}
	seeds := []string{
		`{"s":"a\u00e9\n\ud83d\ude00é","n":-9223372036854775808,"u":4294967295,"f":3.1e38,"b":true}`,
		`{"p":{"n":127,"us\u0065r":null},"m":{"k":[1,2]},"t":"2026-01-02T03:04:05Z","r":{"a": [1]}}`,
		`{"x":{"y":[1,2.5e1,"a\"\u0041",true,null]},"y":"aGk=","a":[1,{"z":"q"}],"s":"a","S":"b"}`,
	}
	damage := strings.Split("|\"|\\|,|:|{|}|[|]|0|9|-|+|.|e| |\x00|\t|null|\\ud800|\\u|99999999999", "|")
	random := rand.New(rand.NewPCG(5, 6))
	var texts []string
	want := map[int64]record{}
	for range 30_000 {
		text := seeds[random.IntN(len(seeds))]
		for range 1 + random.IntN(2) {
			at := 1 + random.IntN(len(text))
			text = text[:at] + damage[random.IntN(len(damage))] + text[min(len(text), at+random.IntN(3)):]
		}
		var r record
		texts = append(texts, text)
		if utf8.ValidString(text) && json.Unmarshal([]byte(text), &r) == nil {
			want[int64(len(texts))] = r
		}
	}
	d := drive(t, format.JSON[record](tridenttest.NewFeed(texts...)))
	must(t, d.catchUp())
	for i, line := range d.lines {
		if r, ok := want[line]; !ok || !reflect.DeepEqual(r, d.rows[i]) {
			t.Fatalf("%q gives %+v, and encoding/json %+v, %t", texts[line-1], d.rows[i], r, ok)
		}
	}
	if len(d.rows) != len(want) || len(want) < 1000 {
		t.Errorf("%d records parse, and %d with encoding/json", len(d.rows), len(want))
	}
}

func TestARecordTakesNothingOverFromTheSliceThatItIsDecodedInto(t *testing.T) {
	r, err := format.JSON[map[string]int](tridenttest.NewFeed(`{"a":1}`)).Open(t.Context(), batch.Resume{})
	must(t, err)
	used := []map[string]int{{"kept": 1}, {"old": 1}}
	earlier := slices.Clone(used)
	_, err = r.Read(t.Context(), batch.Limit{Records: 1, Bytes: 1}, func(b batch.Block[map[string]int]) (err error) {
		used, err = b.Decode(used[:1])
		return err
	})
	must(t, err)
	if !reflect.DeepEqual(used, []map[string]int{{"kept": 1}, {"a": 1}}) || len(earlier[1]) != 1 {
		t.Errorf("got %v, and the earlier records are now %v", used, earlier)
	}
}

func BenchmarkJSON(b *testing.B) {
	type texts struct {
		Ad   string `json:"ad_id"`
		Type string `json:"event_type"`
		Time string `json:"event_time"`
	}
	type view struct {
		Ad   string `json:"ad_id"`
		Type string `json:"event_type"`
		Time int64  `json:"event_time,string"`
	}
	type basket struct {
		Ad    string `json:"ad_id"`
		Items []struct{ Cents int64 }
	}
	lines := func(millis, more string) file.Source {
		const id = `"0b7e5c1a-3f0d-4c55-9a41-7d2f6e8b9c10"`
		line := `{"user_id":` + id + `,"page_id":` + id + `,"ad_id":` + id + `,"ad_type":"banner","event_type":"view",` +
			`"event_time":"` + millis + `","ip_address":"1.2.3.4"` + more + "}\n"
		return file.Lines(saved(b, strings.Repeat(line, 100_000)))
	}
	const now = "1700000000000"
	b.Run("strings", func(b *testing.B) { benchmark(b, format.JSON[texts](lines(now, ""))) })
	b.Run("number", func(b *testing.B) { benchmark(b, format.JSON[view](lines(now, ""))) })
	b.Run("zero", func(b *testing.B) { benchmark(b, format.JSON[view](lines("0", ""))) })
	b.Run("slice", func(b *testing.B) { benchmark(b, format.JSON[basket](lines(now, `,"items":[{"cents":1}]`))) })
	b.Run("zero in slice", func(b *testing.B) { benchmark(b, format.JSON[basket](lines(now, `,"items":[{"cents":0}]`))) })
}
