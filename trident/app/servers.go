package app

import (
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"strings"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/certs"
)

// off stands for an address to say that its server is not wanted.
const off = "off"

// servers is the flags of the query servers.
type servers struct {
	http, grpc          string
	cert, key, clientCA string
	access              drpc.Access
}

func (s *servers) define(set *flag.FlagSet) {
	set.StringVar(&s.http, "http", "",
		"`address` for the dashboard, metrics and queries over HTTP, or off (default: "+drpc.DefaultHTTP+", but off with --drain)")
	set.StringVar(&s.grpc, "grpc", "",
		"`address` for queries over gRPC, or off (default: "+drpc.DefaultGRPC+", but off with --drain alone)")
	set.StringVar(&s.access.Token, "token", "", "`secret` that each query must bring; set TINE_TOKEN, since other users can see flags")
	set.StringVar(&s.access.ReadToken, "read-token", "", "second `secret`, which may only read; set TINE_READ_TOKEN, beside TINE_TOKEN")
	set.StringVar(&s.cert, "tls-cert", "", "PEM `file` of the servers' certificate")
	set.StringVar(&s.key, "tls-key", "", "PEM `file` of its key")
	set.StringVar(&s.clientCA, "tls-client-ca", "", "PEM `file` of the authority that must have signed each client's certificate")
	set.BoolVar(&s.access.Insecure, "insecure", false, "let other machines query and append with no token or certificate")
	set.Func("allow-host", "host `names`, with commas, that HTTP requests with no token or certificate may use", func(names string) error {
		s.access.Hosts = append(s.access.Hosts, strings.FieldsFunc(names, func(r rune) bool { return r == ',' || r == ' ' })...)
		return nil
	})
}

// settle fills in the defaults, reads the certificates, and checks the whole.
func (s *servers) settle(drain, clustered bool) (err error) {
	s.http, s.grpc = address(s.http, drpc.DefaultHTTP, drain), address(s.grpc, drpc.DefaultGRPC, drain && !clustered)
	s.access.Token = strings.TrimSpace(s.access.Token) // A secret from a file ends in a line break.
	s.access.ReadToken = strings.TrimSpace(s.access.ReadToken)
	if s.cert+s.key+s.clientCA != "" {
		if s.access.TLS, err = s.loadTLS(); err != nil {
			return err
		}
	}
	return s.access.Check(s.http, s.grpc)
}

func address(given, usual string, drain bool) string {
	switch {
	case given == off || given == "" && drain:
		return ""
	case given == "":
		return usual
	}
	return given
}

func (s *servers) loadTLS() (config *tls.Config, err error) {
	if s.cert == "" || s.key == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	config = &tls.Config{}
	config.Certificates, err = certs.Pair(s.cert, s.key)
	if err == nil && s.clientCA != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs, err = certs.Pool(s.clientCA)
	}
	return config, err
}

func (s *servers) listen() (*drpc.Ports, error) {
	ports, err := drpc.Listen(s.http, s.grpc, s.access)
	if err != nil {
		return nil, fmt.Errorf("%w: give --http and --grpc other addresses, or off", err)
	}
	return ports, nil
}

// url is for a browser on this machine.
func (s *servers) url(address string) string {
	if bound, err := netip.ParseAddrPort(address); err == nil && bound.Addr().IsUnspecified() {
		address = fmt.Sprint("localhost:", bound.Port())
	}
	if s.access.TLS != nil {
		return "https://" + address + "/"
	}
	return "http://" + address + "/"
}
