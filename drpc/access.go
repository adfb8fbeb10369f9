package drpc

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
)

// Access says who may read a topology and append to its inboxes. The zero Access admits only this machine. A
// request from a web page of another origin is always refused.
type Access struct {
	// Token, if set, must come with each request, as "Authorization: Bearer TOKEN".
	// It has at least 16 characters.
	Token string
	// ReadToken, if set, may come in place of Token. It admits queries, reads of tables, watches, the status, the
	// history and /metrics. Any other call is refused with a [query.ErrDenied], whatever certificate comes with it.
	// It has at least 16 characters, and needs a Token that is unlike it.
	ReadToken string
	// TLS, if set, encrypts the ports of [Listen]. If its ClientAuth is
	// [tls.RequireAndVerifyClientCert], each request must have a verified certificate.
	TLS *tls.Config
	// Insecure admits other machines without a token or mutual TLS. It also suits a service that authenticates its
	// callers before they reach the handlers.
	Insecure bool
	// Hosts lists the host names, other than localhost, that an HTTP request may use when there is no token or
	// mutual TLS. Other names are refused, to prevent DNS rebinding by a web page.
	Hosts []string
}

const minToken = 16

func (a Access) mutualTLS() bool {
	return a.TLS != nil && a.TLS.ClientAuth == tls.RequireAndVerifyClientCert
}

func (a Access) needsToken() bool { return a.Token != "" || a.ReadToken != "" }

func (a Access) authenticates() bool { return a.needsToken() || a.mutualTLS() }

func checkToken(name, token string) error {
	if token != "" && (len(token) < minToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })) {
		return fmt.Errorf("the %s must be at least %d printable ASCII characters, with no space", name, minToken)
	}
	return nil
}

// Check says what is wrong with the settings, or with listening on some addresses under them.
func (a Access) Check(addresses ...string) error {
	problems := []error{checkToken("token", a.Token), a.checkReadToken()}
	if a.mutualTLS() && a.TLS.ClientCAs == nil {
		problems = append(problems, errors.New("mutual TLS needs ClientCAs, or any public certificate would be admitted"))
	}
	for _, address := range addresses {
		if address != "" {
			_, err := a.resolve(address)
			problems = append(problems, err)
		}
	}
	return batch.Mark(batch.ErrInvalid, errors.Join(problems...))
}

func (a Access) resolve(address string) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%q is no HOST:PORT to listen on: %w", address, err)
	case !resolved.IP.IsLoopback() && !a.authenticates() && !a.Insecure:
		return nil, fmt.Errorf("other machines can reach %s: "+
			"set a token (TINE_TOKEN) or mutual TLS (--tls-client-ca), or let anyone in with --insecure", address)
	}
	return resolved, nil
}

// caller is what a request reveals about its sender.
type caller struct {
	local         bool
	authorization string
	tls           *tls.ConnectionState
	call          string // What it asks for, in the form of readCalls.
}

// brings reports whether the caller has sent a token. Nobody brings one that is not set.
func (c caller) brings(token string) bool {
	scheme, sent, _ := strings.Cut(c.authorization, " ")
	got := sha256.Sum256([]byte(sent))
	want := sha256.Sum256([]byte(token)) // Hashes have equal lengths, so the comparison's timing leaks nothing.
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && token != "" && strings.EqualFold(scheme, "Bearer")
}

// errUnauthenticated is an ErrDenied that valid credentials would avoid.
var errUnauthenticated = batch.Mark(query.ErrDenied, errors.New("unauthenticated"))

// admit decides on every guarded call, over HTTP and gRPC. [Access.AdmitGRPC] can run under settings that Check would
// refuse, so a read token that stands alone, or equals the full one, still only reads.
func (a Access) admit(c caller) error {
	full := c.brings(a.Token)
	reader := c.brings(a.ReadToken)
	switch {
	case a.needsToken() && !full && !reader:
		return batch.Errorf(errUnauthenticated,
			`the token is missing or wrong: send it as "Authorization: Bearer TOKEN", or set TINE_TOKEN for tine`)
	case a.mutualTLS() && !a.verifiesClient(c.tls):
		return batch.Errorf(errUnauthenticated, "a client certificate of this server's authority is required")
	case reader && !c.onlyReads():
		return batch.Errorf(query.ErrDenied, "this token may only read: %.100q needs the full token", c.call)
	case !a.authenticates() && !a.Insecure && !c.local:
		return batch.Errorf(query.ErrDenied, "this server has no token, and so answers only its own machine")
	}
	return nil
}

// verifiesClient checks the client's certificate again, because the handlers may be mounted on a server that
// trusts more authorities.
func (a Access) verifiesClient(conn *tls.ConnectionState) bool {
	if conn == nil || len(conn.PeerCertificates) == 0 {
		return false
	}
	options := x509.VerifyOptions{
		Roots:         a.TLS.ClientCAs,
		Intermediates: x509.NewCertPool(),
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, cert := range conn.PeerCertificates[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := conn.PeerCertificates[0].Verify(options)
	return err == nil
}

func isLocal(network, remote string) bool {
	address, err := netip.ParseAddrPort(remote)
	return network == "unix" || err == nil && address.Addr().IsLoopback()
}

func (a Access) admitHTTP(r *http.Request, c caller) error {
	if crossOrigin(r) {
		return batch.Errorf(query.ErrDenied, "a web page of another origin may not use this server")
	}
	if host := (&url.URL{Host: r.Host}).Hostname(); !a.authenticates() && !a.allowsHost(host) {
		return batch.Errorf(query.ErrDenied, "this server does not know itself as %.100q: "+
			"use its IP address, or start it with a token or --allow-host (Access.Hosts)", host)
	}
	return a.admit(c)
}

func httpCaller(r *http.Request, route string) caller {
	var network string
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
		network = local.Network()
	}
	return caller{
		local:         isLocal(network, r.RemoteAddr),
		authorization: r.Header.Get("Authorization"),
		tls:           r.TLS,
		call:          r.Method + " " + route,
	}
}

// checkControl returns an error if an admitted caller may not pause or stop the topology, or change what it has stored.
func (a Access) checkControl(c caller) error {
	if !a.authenticates() && !c.local {
		return batch.Errorf(query.ErrDenied, "this server has no token, so other machines may only read")
	}
	return nil
}

// crossOrigin reports whether a request comes from a web page of another origin. Unlike
// [http.CrossOriginProtection] it covers GET too, since a query costs work and its duration leaks information.
func crossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	page := cmp.Or(r.Header.Get("Origin"), r.Referer())
	u, err := url.Parse(page)
	return page != "" && (err != nil || u.Host != r.Host)
}

func (a Access) allowsHost(host string) bool {
	_, notIP := netip.ParseAddr(host)
	same := func(name string) bool { return strings.EqualFold(name, host) }
	return notIP == nil || same("localhost") || slices.ContainsFunc(a.Hosts, same)
}
