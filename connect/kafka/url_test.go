package kafka_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka"
)

func TestWrongURLsAreRefusedWithoutTheirPassword(t *testing.T) {
	for raw, want := range map[string]string{
		"127.0.0.1:1/t":                                   "not of the form",
		"redis://u:secret@127.0.0.1:1/t":                  "not of the form",
		"kafka://u:secret/t":                              "not of the form",
		"kafka://u:12/secret@127.0.0.1:1/t":               "not of the form",
		"kafka://u:12?secret@127.0.0.1:1/t":               "not of the form",
		"kafka://u:12#secret@127.0.0.1:1/t":               "not of the form",
		"kafka://u:secret%@127.0.0.1:1/t":                 "not of the form",
		"kafka://u:secret@127.0.0.1:1":                    "one topic",
		"kafka://127.0.0.1:1/a,,b":                        "with commas between",
		"kafka://127.0.0.1:1/a.+":                         "* stands for any text",
		"kafka:///t":                                      "HOST:PORT",
		"kafka://127.0.0.1,127.0.0.1:1/t":                 "?addr=",
		"kafka://127.0.0.1:1/t?password=secret":           "other than start, group",
		"kafka://127.0.0.1:1/t?marks=m":                   "other than start, group",
		"kafka://127.0.0.1:1/t?start=secret":              "start must be",
		"kafka://127.0.0.1:1/t?start=2026-01-31T08:00:00": "with its zone",
		"kafka://127.0.0.1:1/t?start=":                    "no value",
		"kafka://127.0.0.1:1/t?start=end&start=end":       "more than once",
		"kafka://127.0.0.1:1/t?timeout=5":                 "from 1s to 2m",
		"kafka://127.0.0.1:1/t?tls_ca=ca.pem":             "kafkas://",
		"kafkas://127.0.0.1:1/t?tls_ca=absent.pem":        "absent.pem",
		"kafka://127.0.0.1:1/t?sasl=plain":                "USER:PASSWORD@",
		"kafka://secret@127.0.0.1:1/t":                    "USER:PASSWORD@",
		"kafka://u:secret@127.0.0.1:1/t?sasl=secret":      "sasl must be",
	} {
		err := kafka.CheckSource(raw)
		wantError(t, err, batch.ErrInvalid, want)
		if text := fmt.Sprintf("%v %#v %#v", err, kafka.Values(raw), kafka.ValueSink(raw)); strings.Contains(text, "secret") {
			t.Errorf("the password is in %s", text)
		}
	}
	must(t, kafka.CheckSource("kafkas://u:p@[::1]:1/a.b_c-d?addr=127.0.0.1&addr=127.0.0.1:2"+
		"&sasl=PLAIN&timeout=30s&group=g&start=beginning"))
	for raw, want := range map[string]string{
		"kafka://127.0.0.1:1/t?start=end": "other than id, marks",
		"kafka://127.0.0.1:1/a,b":         "one topic",
		"kafka://127.0.0.1:1/a*":          "one topic",
		"kafka://127.0.0.1:1/t?marks=t":   "another topic",
	} {
		_, _, err := kafka.ValueSink(raw).Open(t.Context(), batch.Outlet{})
		wantError(t, err, batch.ErrInvalid, want)
	}
}
