package kafkatest

import (
	"crypto/tls"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tine/tine/internal/certs"
	"github.com/tine/tine/internal/certtest"
)

// The login that a [Secure] listener takes, by PLAIN and by both kinds of SCRAM.
const User, Password = "ada", "open/se@same"

// Secure is a listener that wants TLS and a login.
type Secure struct {
	Addr string
	// PEM is the path of its key and certificate.
	PEM string
}

// FakeSecure starts kfake with one empty topic, for the length of a test. A client
// that it asks for a certificate must show the server's own.
func FakeSecure(t testing.TB, topic string, clients tls.ClientAuthType) Secure {
	t.Helper()
	path := certtest.Bundle(t)
	pair, err := certs.Pair(path, path)
	must(t, err)
	pool, err := certs.Pool(path)
	must(t, err)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic),
		kfake.TLS(&tls.Config{Certificates: pair, ClientCAs: pool, ClientAuth: clients}), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", User, Password),
		kfake.Superuser("SCRAM-SHA-256", User, Password), kfake.Superuser("SCRAM-SHA-512", User, Password))
	must(t, err)
	t.Cleanup(cluster.Close)
	return Secure{Addr: cluster.ListenAddrs()[0], PEM: path}
}
