package kafka_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/internal/certs"
	"github.com/tine/tine/trident/tridenttest"
)

// logsInWithToken needs an empty topic, on a broker that takes the token.
func logsInWithToken(t *testing.T, url, token string) {
	var down atomic.Bool
	login := kgo.SASL(oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		if down.Load() {
			return oauth.Auth{}, errors.New("the issuer is down")
		}
		return oauth.Auth{Token: token}, nil
	}))
	down.Store(true)
	r := reading(t, url, login).start()
	r.awaitTrouble("the issuer is down")
	down.Store(false)
	must(t, writing(t, url, tridenttest.NewFeed("a"), login).drain())
	same(t, r.await(1), "a")

	wrong := kgo.SASL(oauth.Auth{Token: "secret"}.AsMechanism())
	wantError(t, reading(t, url, wrong).drain(), batch.ErrInvalid, "the login in the client options")
	wantError(t, writing(t, url, tridenttest.NewFeed("a"), wrong).drain(), batch.ErrInvalid, "the login in the client options")
	if text := fmt.Sprintf("%#v %#v", kafka.Values(url, wrong), kafka.ValueSink(url, wrong)); strings.Contains(text, "secret") {
		t.Errorf("the token is in %s", text)
	}
}

// kfake has no OAUTHBEARER, so the test answers those requests itself. The interop test asks a real broker.
func TestLogsInWithOAuth(t *testing.T) {
	t.Parallel()
	b := kafkatest.Fake(t)
	topic := b.NewTopic(t, 1)
	b.Cluster.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.Cluster.KeepControl()
		return request.ResponseKind(), nil, request.(*kmsg.SASLHandshakeRequest).Mechanism == "OAUTHBEARER"
	})
	b.Cluster.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.Cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if !strings.Contains(string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), "auth=Bearer good\x01") {
			response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return response, nil, true
	})
	logsInWithToken(t, topic.URL, "good")
}

func TestTakesTLSAndALoginFromOptions(t *testing.T) {
	t.Parallel()
	s := kafkatest.FakeSecure(t, "orders", tls.NoClientCert)
	pool, err := certs.Pool(s.PEM)
	must(t, err)
	login := kgo.SASL(scram.Auth{User: kafkatest.User, Pass: kafkatest.Password}.AsSha256Mechanism())
	url := "kafkas://" + s.Addr + "/orders"
	must(t, writing(t, url, tridenttest.NewFeed("a"), login, kgo.DialTLSConfig(&tls.Config{RootCAs: pool})).drain())
	r := reading(t, url+"?tls_ca="+s.PEM, login, kgo.DialTLS()) // The URL's authorities count.
	must(t, r.drain())
	same(t, r.got.Records(), "a")
}

func TestOptionsDoNotBreakTheGuarantees(t *testing.T) {
	t.Parallel()
	b, other := kafkatest.Fake(t), kafkatest.Fake(t)
	topic := b.NewTopic(t, 2)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	losing := []kgo.Opt{kgo.SeedBrokers(other.Addr), kgo.WithContext(ended), kgo.MaxVersions(kversion.V0_10_0())}
	w := open(t, kafka.Sink(topic.URL, asIs, append(losing, kgo.TransactionalID("mine"), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.ZstdCompression()))...), "out", 0)
	value := strings.Repeat("a", 1000)
	must(t, write(t, w, 1, kafka.Record{Key: []byte("k"), Value: []byte(value)}))
	open(t, kafka.Sink(topic.URL, asIs), "out", 1)
	wantError(t, write(t, w, 2, kafka.Record{}), nil, "another writer")
	written := topic.Records()[0]
	const zstd = 4
	same(t, []int{int(written.Attrs.CompressionType())}, zstd)

	topic.Begin(0, "aborted")(false)
	r := reading(t, topic.URL, losing...)
	must(t, r.drain())
	same(t, r.got.Records(), value)

	for _, c := range []struct {
		option kgo.Opt
		want   string
	}{
		{kgo.RequiredAcks(kgo.NoAck()), "acks=all"},
		{kgo.DisableIdempotentWrite(), "idempotent"},
		{kgo.ManualFlushing(), "ManualFlushing"},
		{kgo.DefaultProduceTopicAlways(), "DefaultProduceTopicAlways would"},
		{kgo.AllowAutoTopicCreation(), "AllowAutoTopicCreation"},
		{kgo.FetchIsolationLevel(kgo.ReadUncommitted()), "consumer"},
		{kgo.ConsumerGroup("mine"), "group"},
		{nil, "nil"},
	} {
		sink := kafka.ChangeSink(topic.URL, encodeText, encodeText, kgo.DefaultProduceTopic("x"), c.option)
		_, _, err := sink.Open(t.Context(), batch.Outlet{})
		wantError(t, err, batch.ErrInvalid, "client options", c.want)
		_, err = kafka.Values(topic.URL, c.option).Open(t.Context(), batch.Resume{})
		wantError(t, err, batch.ErrInvalid, "client options")
	}
}
