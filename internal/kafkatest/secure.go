package kafkatest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tine/tine/internal/certs"
)

// The login that a [Secure] listener takes, by PLAIN and by both kinds of SCRAM.
const User, Password = "ada", "open/se@same"

// Secure is a listener that wants TLS and a login.
type Secure struct {
	Addr string
	// PEM is the path of its [Certificate].
	PEM string
}

// FakeSecure starts kfake with one empty topic, for the length of a test. A client
// that it asks for a certificate must show the server's own.
func FakeSecure(t testing.TB, topic string, clients tls.ClientAuthType) Secure {
	t.Helper()
	path := Certificate(t)
	pair, err := certs.Pair(path, path)
	must(t, err)
	pool, err := certs.Pool(path)
	must(t, err)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic),
		kfake.TLS(&tls.Config{Certificates: pair, ClientCAs: pool, ClientAuth: clients}), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", User, Password), kfake.Superuser("SCRAM-SHA-256", User, Password), kfake.Superuser("SCRAM-SHA-512", User, Password))
	must(t, err)
	t.Cleanup(cluster.Close)
	return Secure{Addr: cluster.ListenAddrs()[0], PEM: path}
}

// Certificate returns the path of a new PEM file, with a key and a self-signed certificate for 127.0.0.1.
func Certificate(t testing.TB) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kafkatest"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	path := filepath.Join(t.TempDir(), "kafka.pem")
	blocks := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})...)
	must(t, os.WriteFile(path, blocks, 0o600))
	return path
}
