package kafka_test

import (
	"crypto/tls"
	"net/url"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/internal/certtest"
	"github.com/tine/tine/trident/tridenttest"
)

func secureURL(s kafkatest.Secure, password, topic string, params url.Values) string {
	u := url.URL{Scheme: "kafkas", User: url.UserPassword(kafkatest.User, password), Host: s.Addr, Path: topic, RawQuery: params.Encode()}
	return u.String()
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
		wantError(t, err, nil, s.Addr)
		if strings.Contains(err.Error(), "secret") {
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
