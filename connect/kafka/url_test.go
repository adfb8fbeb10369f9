package kafka_test

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/internal/certtest"
	"github.com/tine/tine/internal/kafkatest"
	"github.com/tine/tine/trident/tridenttest"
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
		"kafka://127.0.0.1:1/a,b":                         "one topic",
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
	must(t, kafka.CheckSource("kafkas://u:p@[::1]:1/a.b_c-d?addr=127.0.0.1&addr=127.0.0.1:2&sasl=PLAIN&timeout=30s&group=g&start=beginning"))
	for raw, want := range map[string]string{"kafka://127.0.0.1:1/t?start=end": "other than id, marks", "kafka://127.0.0.1:1/t?marks=t": "another topic"} {
		_, _, err := kafka.ValueSink(raw).Open(t.Context(), batch.Outlet{})
		wantError(t, err, batch.ErrInvalid, want)
	}
}

func secureURL(s kafkatest.Secure, password, topic string, params url.Values) string {
	return (&url.URL{Scheme: "kafkas", User: url.UserPassword(kafkatest.User, password), Host: s.Addr, Path: topic, RawQuery: params.Encode()}).String()
}

func logsIn(t *testing.T, s kafkatest.Secure, topic string) {
	params := url.Values{"tls_ca": {s.PEM}, "tls_cert": {s.PEM}, "tls_key": {s.PEM}}
	must(t, writing(t, secureURL(s, kafkatest.Password, topic, params), tridenttest.NewFeed("a")).drain())
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		params.Set("sasl", mechanism)
		r := reading(t, secureURL(s, kafkatest.Password, topic, params))
		must(t, r.drain())
		same(t, r.got.Records(), "a")

		_, err := drain(t, secureURL(s, "secret", topic, params), batch.Resume{}, 1)
		if wantError(t, err, nil, s.Addr); strings.Contains(err.Error(), "secret") {
			t.Fatalf("the password is in %v", err)
		}
	}
	params.Set("tls_ca", certtest.Bundle(t))
	wantError(t, reading(t, secureURL(s, kafkatest.Password, topic, params)).drain(), batch.ErrInvalid, "certificate", "tls_ca")
}

func TestLogsInOverTLS(t *testing.T) {
	t.Parallel()
	logsIn(t, kafkatest.FakeSecure(t, "orders", tls.RequireAndVerifyClientCert), "orders")
}
