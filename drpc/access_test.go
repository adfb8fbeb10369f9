package drpc_test

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"google.golang.org/grpc"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/certs"
	"github.com/tine/tine/internal/certtest"
	"github.com/tine/tine/query"
)

const token = "sixteen-letters-or-more"

func TestOnlyLoopbackNeedsNoCredentials(t *testing.T) {
	for _, address := range []string{":3774", "0.0.0.0:3774", "[::]:3774", "192.0.2.1:3774"} {
		failsWith(t, drpc.Access{}.Check(address), batch.ErrInvalid, "--insecure")
		failsWith(t, drpc.Access{TLS: &tls.Config{}}.Check(address), batch.ErrInvalid, "--insecure")
		must(t, drpc.Access{Token: token}.Check(address))
		must(t, drpc.Access{Insecure: true}.Check(address))
	}
	must(t, drpc.Access{}.Check("127.0.0.1:3774", "[::1]:3774", "localhost:3774", ""))
	failsWith(t, drpc.Access{}.Check("3774"), batch.ErrInvalid, "HOST:PORT")
	failsWith(t, drpc.Access{Token: "short"}.Check(), batch.ErrInvalid, "at least 16")
	failsWith(t, drpc.Access{TLS: &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert}}.Check(), batch.ErrInvalid, "ClientCAs")
}

func TestPagesOfOtherOriginsAreRefused(t *testing.T) {
	r := newRig(t, drpc.Access{Hosts: []string{"tine.test"}})
	for _, header := range []string{
		"Origin: https://page.test", "Origin: null", "Origin: http://127.0.0.1:1",
		"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Referer: https://page.test/",
		"Host: rebound.test:3774", "Host: localhost.rebound.test", "Host: 127.0.0.1.rebound.test",
	} {
		for _, path := range []string{"/drpc/words/the", "/watch/tables/counts"} {
			refused := r.get(path, header)
			refused.has(403, "denied")
			equal(t, refused.header.Get("Access-Control-Allow-Origin"), "")
		}
	}
	for _, header := range []string{"Origin: http://" + r.ports.HTTP, "Sec-Fetch-Site: none", "Host: localhost:3774", "Host: [::1]:3774", "Host: Tine.test"} {
		r.get("/drpc/words/the", header).is(`{"txid":1,"result":2}`)
	}
}

func TestTokenGuardsBothPorts(t *testing.T) {
	r := newRig(t, drpc.Access{Token: token})
	for _, header := range []string{"Accept: */*", "Authorization: Bearer " + token + "x", "Authorization: Basic " + token} {
		r.get("/drpc", header).has(401, "token is missing or wrong")
	}
	r.get("/drpc/words/the", "Authorization: Bearer "+token, "Host: any.test").is(`{"txid":1,"result":2}`)

	failsWith(t, failure(r.client.Ask(t.Context(), query.Request{})), query.ErrDenied, "token")
	must(t, failure(r.dial(r.ports.GRPC, drpc.Credentials{Token: token}).Ask(t.Context(), query.Request{})))
}

// selfSigned returns a certificate for loopback that is its own authority.
func selfSigned(t *testing.T) ([]tls.Certificate, *x509.CertPool) {
	cert, key := certtest.Write(t)
	pair, err := certs.Pair(cert, key)
	must(t, err)
	pool, err := certs.Pool(cert)
	must(t, err)
	return pair, pool
}

func TestMutualTLSGuardsBothPorts(t *testing.T) {
	server, servers := selfSigned(t)
	known, clients := selfSigned(t)
	stranger, _ := selfSigned(t)
	r := newRig(t, drpc.Access{TLS: &tls.Config{Certificates: server, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}})
	for i, certificates := range [][]tls.Certificate{known, stranger, nil} {
		config := &tls.Config{RootCAs: servers, Certificates: certificates}
		_, err := r.dial(r.ports.GRPC, drpc.Credentials{TLS: config}).Ask(t.Context(), query.Request{})
		equal(t, err == nil, i == 0)

		req := r.request(http.MethodGet, "/drpc", "")
		req.URL.Scheme = "https"
		resp, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(req)
		equal(t, err == nil, i == 0)
		if err == nil {
			equal(t, resp.StatusCode, http.StatusOK)
			must(t, resp.Body.Close())
		}
	}
}

func TestMountedHandlersKeepTheirGuards(t *testing.T) {
	r := newRig(t, drpc.Access{})
	mount := func(access drpc.Access) *drpc.Server {
		server, err := drpc.NewServer(r.Handle().Service(), access)
		must(t, err)
		return server
	}
	_, clients := selfSigned(t)
	other, _ := selfSigned(t)
	foreign, err := x509.ParseCertificate(other[0].Certificate[0])
	must(t, err)
	for _, c := range []struct {
		access drpc.Access
		from   string
		status int
	}{
		{drpc.Access{}, "127.0.0.1:5", 200},
		{drpc.Access{}, "192.0.2.1:5", 403},
		{drpc.Access{Insecure: true}, "192.0.2.1:5", 200},
		{drpc.Access{TLS: &tls.Config{ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}}, "127.0.0.1:5", 401},
	} {
		mux := http.NewServeMux()
		recorder := httptest.NewRecorder()
		mux.Handle("/tine/", http.StripPrefix("/tine", mount(c.access)))
		req := httptest.NewRequest(http.MethodGet, "http://localhost/tine/drpc/words/the", nil)
		req.RemoteAddr = c.from
		req.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{foreign}, VerifiedChains: [][]*x509.Certificate{{foreign}}}
		mux.ServeHTTP(recorder, req)
		equal(t, recorder.Code, c.status)
	}

	own := grpc.NewServer()
	mount(drpc.Access{Token: token}).Register(own)
	l, err := net.Listen("tcp", loopback)
	must(t, err)
	go func() { _ = own.Serve(l) }()
	defer own.Stop()
	stranger := r.dial(l.Addr().String(), drpc.Credentials{})
	failsWith(t, failure(stranger.Ask(t.Context(), query.Request{})), query.ErrDenied, "token")
	for _, err := range stranger.Watch(t.Context(), query.Request{Op: query.Scan, Name: "counts"}) {
		failsWith(t, err, query.ErrDenied, "token")
	}
	must(t, failure(r.dial(l.Addr().String(), drpc.Credentials{Token: token}).Ask(t.Context(), query.Request{})))
}
