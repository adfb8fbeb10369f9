package debezium_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/debezium"
	"github.com/tine/tine/trident/tridenttest"
)

type order struct {
	ID    int64 `json:"id"`
	Cents int64 `json:"cents"`
}

func orderID(o *order) *int64 { return &o.ID }

func envelope(op, table, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"db":"shop","schema":"public","table":%q,"lsn":1},"op":%q,"ts_ms":1}`,
		before, after, table, op)
}

// run returns each change as "key=value" or "-key", and the errors of the dead letters.
func run[E any, K comparable, V any](
	t *testing.T, input []E, build func(trident.Stream[E]) trident.Grouped[K, ops.Change[V]],
) (changes string, letters []string, err error) {
	t.Helper()
	topology := trident.New("test")
	out, dead := tridenttest.NewSink[trident.Pair[K, ops.Change[V]]](), tridenttest.NewSink[trident.DeadLetter]()
	feed := tridenttest.NewFeed[E]()
	build(trident.From(topology, "in", feed)).To("out", out)
	topology.DeadLetters().To("dead", dead)
	k := tridenttest.Start(t, topology)
	feed.Add(input...)
	err = k.TryCommit()
	var shown []string
	for _, c := range out.Records() {
		if c.Value.HasNew {
			shown = append(shown, fmt.Sprintf("%v=%v", c.Key, c.Value.New))
		} else {
			shown = append(shown, fmt.Sprintf("-%v", c.Key))
		}
	}
	for _, letter := range dead.Records() {
		letters = append(letters, letter.Error)
	}
	return strings.Join(shown, " "), letters, err
}

func read[K comparable, V any](t *testing.T, table string, key func(*V) *K, lines ...string) (string, []string, error) {
	t.Helper()
	return run(t, lines, func(lines trident.Stream[string]) trident.Grouped[K, ops.Change[V]] {
		return debezium.Changes(debezium.Decode(lines), table, key)
	})
}

func gives[K comparable, V any](t *testing.T, key func(*V) *K, line, want string) {
	t.Helper()
	if got, letters, err := read(t, "orders", key, line); got != want || letters != nil || err != nil {
		t.Errorf("%s\ngave %q, %q and %v, want %q", line, got, letters, err, want)
	}
}

func refuses[K comparable, V any](t *testing.T, key func(*V) *K, line, why string) {
	t.Helper()
	got, letters, err := read(t, "orders", key, line)
	if got != "" || len(letters) != 1 || !strings.Contains(letters[0], why) || err != nil {
		t.Errorf("%s\ngave %q, %q and %v, want a dead letter with %q", line, got, letters, err, why)
	}
}

const one, null = `{"id":1,"cents":5}`, "null"

func TestEnvelopesBecomeChanges(t *testing.T) {
	for line, want := range map[string]string{
		envelope("c", "orders", null, one):                                           "1={1 5}",
		envelope("r", "orders", null, one):                                           "1={1 5}",
		envelope("u", "orders", null, one):                                           "1={1 5}",
		envelope("u", "orders", `{"id":1}`, one):                                     "1={1 5}",
		envelope("u", "orders", `{"id":2,"cents":5}`, one):                           "-2 1={1 5}",
		envelope("u", "orders", `{"id":0}`, one):                                     "-0 1={1 5}",
		envelope("c", "orders", null, `{"id":0,"cents":0}`):                          "0={0 0}",
		envelope("d", "orders", one, null):                                           "-1",
		envelope("d", "orders", `{ "id": 1, "cents": null }`, null):                  "-1",
		envelope("d", "orders", `{"cents":"","id":1}`, null):                         "-1",
		envelope("c", "customers", null, `{"id":"x"}`):                               "",
		envelope("t", "customers", null, null):                                       "",
		envelope("c", "ders", null, one):                                             "",
		`{"op":"m","source":{"table":""},"message":{"prefix":"outbox"}}`:             "",
		`{"op":"c","source":{"table":"orders"},"after": ` + one + " }":               "1={1 5}",
		`{"op":"u","source":{"table":"orders"},"before": null ,"after":` + one + "}": "1={1 5}",
		null: "",
	} {
		gives(t, orderID, line, want)
		gives(t, orderID, "\ufeff "+line+"\r", want)
		gives(t, orderID, `{"schema":{"type":"struct","fields":[{"field":"op"}]},"payload":`+line+"}", want)
	}
	gives(t, orderID, "", "")
	gives(t, orderID, `{"schema":null,"payload":null}`, "")
}

func TestMalformedEnvelopesAreDeadLetters(t *testing.T) {
	for line, why := range map[string]string{
		`{"op":"c"`:                          "no envelope",
		`[1]`:                                "no envelope",
		`{}`:                                 "no envelope",
		one:                                  "no envelope",
		`{"op":1}`:                           "no envelope",
		`{"payload":7}`:                      "no envelope",
		`{"payload":{}}`:                     "no op",
		`{"before":null,"op":""}`:            "op",
		`{"op":"c","after":` + one + "}":     "no source.table",
		envelope("x", "orders", null, one):   `"x" is unknown`,
		envelope("c", "orders", null, null):  "no row after",
		envelope("d", "orders", null, null):  "no row before",
		envelope("c", "orders", null, "7"):   "no object",
		envelope("d", "orders", "[1]", null): "no object",
		envelope("d", "orders", "{}", null):  "lacks its key",

		envelope("c", "orders", null, one) + "x":               "no envelope",
		envelope("c", "orders", null, `{"cents":5}`):           "lacks its key",
		envelope("c", "orders", null, `{"id":null,"cents":5}`): "lacks its key",
		envelope("c", "orders", null, `{"id":1}`):              `"cents" is missing`,
		envelope("c", "orders", null, `{"id":"1","cents":5}`):  `"id" is "1"`,
		envelope("u", "orders", `{"id":2}`, `{"id":1.5}`):      `"id" is 1.5`,
		envelope("u", "orders", `{"cents":5}`, one):            "lacks its key",
		envelope("d", "orders", `{"id":"1"}`, null):            `"id" is "1"`,
		envelope("d", "orders", `{"id":1,}`, null):             "no envelope",
	} {
		refuses(t, orderID, line, why)
	}
}

func TestKeysOfAnyTypeMustBeGiven(t *testing.T) {
	type lineKey struct {
		SKU string `json:"sku"`
		N   int    `json:"n,omitempty,string"`
	}
	type line struct {
		From netip.Addr `json:"from"`
		lineKey
	}
	key := func(l *line) *lineKey { return &l.lineKey }
	gives(t, key, envelope("d", "orders", `{"sku":"a","n":"2","from":"?"}`, null), "-{a 2}")
	gives(t, key, envelope("d", "orders", `{"sku":"","n":"0"}`, null), "-{ 0}")
	for _, columns := range []string{`"n":"2"`, `"sku":"a"`, `"sku":null,"n":"2"`, `"sku":"a","n":"null"`} {
		row := `{"from":"::1",` + columns + "}"
		refuses(t, key, envelope("c", "orders", null, row), "lacks its key")
		refuses(t, key, envelope("d", "orders", row, null), "lacks its key")
	}
	gives(t, func(l *line) *netip.Addr { return &l.From }, envelope("d", "orders", `{"from":"::1"}`, null), "-::1")
}

func TestAValueThatWasNotLoggedNeverReplacesOne(t *testing.T) {
	type note struct {
		ID   int
		Text string
		Scan []byte
	}
	key := func(n *note) *int { return &n.ID }
	refuses(t, key, envelope("u", "orders", null, `{"id":1,"text":"__debezium_unavailable_value"}`), "REPLICA IDENTITY FULL")
	refuses(t, key, envelope("u", "orders", null, `{"id":1,"scan":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="}`), "REPLICA IDENTITY FULL")
	gives(t, key, envelope("u", "orders", null, `{"id":1,"other":"__debezium_unavailable_value"}`), "1={1  []}")
}

func TestANameMayHaveItsSchema(t *testing.T) {
	mysql := `{"op":"d","source":{"db":"shop","table":"orders"},"before":{"id":2}}`
	for table, want := range map[string]string{
		"orders": "-1 -2", "public.orders": "-1", "shop.orders": "-2", "old.orders": "", "reorders": "",
	} {
		if got, _, err := read(t, table, orderID, envelope("d", "orders", one, null), mysql); got != want || err != nil {
			t.Errorf("%s got %q and %v, want %q", table, got, err, want)
		}
	}
}

func TestTruncatesAndWrongKeysStopTheTopology(t *testing.T) {
	for why, key := range map[string]func(*order) *int64{
		"was truncated":         orderID,
		"must point to a field": func(o *order) *int64 { return new(o.ID) },
		"a key function":        nil,
		"no such key":           func(*order) *int64 { panic("no such key") },
	} {
		_, letters, err := read(t, "orders", key, envelope("t", "orders", null, null))
		if !errors.Is(err, batch.ErrInvalid) || !strings.Contains(err.Error(), why) || letters != nil {
			t.Errorf("got %v and %q, want %q", err, letters, why)
		}
	}
}

func TestTypedEnvelopes(t *testing.T) {
	orders := debezium.Source{Table: "orders"}
	got, letters, err := run(t, []debezium.Typed[order]{
		{Op: "c", Source: orders, After: &order{1, 5}},
		{Op: "u", Source: orders, Before: &order{ID: 1}, After: &order{2, 6}},
		{Op: "c", Source: debezium.Source{Table: "other"}, After: &order{3, 5}},
		{Op: "x", Source: orders, After: &order{4, 5}},
		{Op: "d", Source: orders, Before: &order{ID: 2}},
		{},
	}, func(envelopes trident.Stream[debezium.Typed[order]]) trident.Grouped[int64, ops.Change[order]] {
		return debezium.TypedChanges(envelopes, "orders", orderID)
	})
	if got != "1={1 5} -1 2={2 6} -2" || !slices.Equal(letters, []string{`its op "x" is unknown`}) || err != nil {
		t.Errorf("got %q, %q and %v", got, letters, err)
	}
}
