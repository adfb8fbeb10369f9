package etcd

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"strings"

	"github.com/tine/tine/internal/certs"
)

// address is a parsed list of URLs.
type address struct {
	endpoints      []string
	user, password string
	prefix         string
	tls            *tls.Config
}

func parseAddress(urls string) (a address, err error) {
	params := url.Values{}
	secure := false
	for raw := range strings.SplitSeq(urls, ",") {
		raw = strings.TrimSpace(raw)
		if raw == "" {
			continue
		} else if !strings.Contains(raw, "://") {
			raw = "http://" + raw
		}
		// url.Parse's error would quote the password, so it is not passed on. A password with an unescaped / # or
		// ? is parsed as another part of the URL, which the checks for a stray @ or a fragment catch.
		u, err := url.Parse(raw)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" ||
			u.Fragment != "" || strings.Contains(u.Path+u.RawQuery, "@") ||
			u.User == nil && len(a.endpoints) == 0 && strings.Contains(urls, "@") {
			return a, errors.New("write http://HOST:2379 or https://USER:PASSWORD@HOST:2379, with commas between several, " +
				"the login in the first, and any / ? # , @ or % in the password percent-encoded")
		}
		if len(a.endpoints) > 0 && secure != (u.Scheme == "https") {
			return a, errors.New("some are http and some https")
		}
		secure = u.Scheme == "https"
		a.endpoints = append(a.endpoints, u.Scheme+"://"+net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "2379")))
		password, _ := u.User.Password()
		a.user = cmp.Or(a.user, u.User.Username())
		a.password = cmp.Or(a.password, password)
		a.prefix = cmp.Or(a.prefix, strings.TrimRight(u.Path, "/"))
		maps.Copy(params, u.Query())
	}
	a.prefix = cmp.Or(a.prefix, "/tine") + "/"
	if len(a.endpoints) == 0 {
		return a, errors.New("there is none")
	}
	a.tls, err = parseTLS(params, secure)
	return a, err
}

func parseTLS(params url.Values, secure bool) (config *tls.Config, err error) {
	for name := range params {
		if name != "tls_ca" && name != "tls_cert" && name != "tls_key" {
			return nil, fmt.Errorf("there is no parameter %.20q, only tls_ca, tls_cert and tls_key", name)
		} else if !secure {
			return nil, errors.New("TLS needs the scheme https://")
		}
	}
	if !secure {
		return nil, nil
	}
	config = &tls.Config{}
	if params.Has("tls_ca") {
		config.RootCAs, err = certs.Pool(params.Get("tls_ca"))
	}
	if err == nil && (params.Has("tls_cert") || params.Has("tls_key")) {
		config.Certificates, err = certs.Pair(params.Get("tls_cert"), params.Get("tls_key"))
	}
	return config, err
}

func (a address) String() string { return "etcd at " + strings.Join(a.endpoints, ",") }
