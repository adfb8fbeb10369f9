package kafka

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/certs"
)

const (
	defaultTimeout = 10 * time.Second
	needsTopic     = "it needs one topic after the host, of up to 249 letters, digits, dots, hyphens and underscores"
)

var (
	commonParams = []string{"addr", "sasl", "timeout", "tls_ca", "tls_cert", "tls_key"}
	topicName    = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
	hostAndPort  = regexp.MustCompile(`^([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?$`)
)

// address is a parsed URL. No error quotes a part of one in which a password could end up.
type address struct {
	public  string // What messages call it.
	brokers []string
	path    string // What follows the host: a topic, or for a source a [selection].
	timeout time.Duration
	tls     *tls.Config
	login   sasl.Mechanism
	params  url.Values
	options []kgo.Opt // The user's own.

	throttle *throttle
	logger   *slog.Logger // It may be nil.
}

// parseAddress takes the parameters that every URL may have, and those named.
func parseAddress(raw string, own ...string) (*address, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Scheme != "kafka" && u.Scheme != "kafkas" || u.Fragment != "" || strings.Contains(u.Path+u.RawQuery, "@") {
		return nil, errors.New("it is not of the form kafka://USER:PASSWORD@HOST:PORT/TOPIC, " +
			"with any / ? # & @ or % in the password percent-encoded")
	}
	a := &address{path: strings.TrimPrefix(u.Path, "/"), timeout: defaultTimeout, throttle: &throttle{}}
	a.public = u.Scheme + "://" + u.Host + "/" + a.path
	if a.params, err = url.ParseQuery(u.RawQuery); err != nil {
		return nil, errors.New("its parameters are not percent-encoded")
	}
	known := slices.Concat(own, commonParams)
	for _, name := range slices.Sorted(maps.Keys(a.params)) {
		switch {
		case !slices.Contains(known, name):
			return nil, fmt.Errorf("it has a parameter other than %s", strings.Join(known, ", "))
		case slices.Contains(a.params[name], ""):
			return nil, fmt.Errorf("%s has no value", name)
		case len(a.params[name]) > 1 && name != "addr":
			return nil, fmt.Errorf("it has %s more than once", name)
		}
	}
	a.brokers = append([]string{u.Host}, a.params["addr"]...)
	if slices.ContainsFunc(a.brokers, func(b string) bool { return !hostAndPort.MatchString(b) }) {
		return nil, errors.New("it needs one HOST:PORT before the topic; name more with ?addr=HOST:PORT")
	}
	if a.params.Has("timeout") {
		a.timeout, err = time.ParseDuration(a.params.Get("timeout"))
		if err != nil || a.timeout < time.Second || a.timeout > 2*time.Minute {
			return nil, errors.New("timeout must be from 1s to 2m")
		}
	}
	if a.tls, err = parseTLS(u.Scheme, a.params); err != nil {
		return nil, err
	}
	a.login, err = parseLogin(u.User, a.params.Get("sasl"))
	return a, err
}

func parseTLS(scheme string, params url.Values) (config *tls.Config, err error) {
	ca, cert, key := params.Get("tls_ca"), params.Get("tls_cert"), params.Get("tls_key")
	if scheme != "kafkas" {
		if ca+cert+key != "" {
			err = errors.New("TLS needs the scheme kafkas://")
		}
		return nil, err
	}
	config = &tls.Config{}
	if ca != "" {
		config.RootCAs, err = certs.Pool(ca)
	}
	if cert+key != "" && err == nil {
		config.Certificates, err = certs.Pair(cert, key)
	}
	return config, err
}

// parseLogin defaults to a mechanism that does not send the password.
func parseLogin(login *url.Userinfo, mechanism string) (sasl.Mechanism, error) {
	if login == nil && mechanism == "" {
		return nil, nil
	}
	user := login.Username()
	password, _ := login.Password()
	if user == "" || password == "" {
		return nil, errors.New("SASL needs USER:PASSWORD@ before the host")
	}
	switch cmp.Or(strings.ToLower(mechanism), "scram-sha-512") {
	case "scram-sha-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case "plain":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	}
	return nil, errors.New("sasl must be scram-sha-512, scram-sha-256 or plain")
}

func wrongURL(err error) error {
	return batch.Errorf(batch.ErrInvalid, "the Kafka URL is wrong: %w", err)
}
