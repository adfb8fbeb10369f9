package redisconn

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/certs"
)

// Address is a parsed URL.
type Address struct {
	url      *url.URL // Without the parameters that are Tine's own.
	replicas int
	// acceptsLoss says that writes need not reach the server's disk: the AOF is neither required nor waited for.
	acceptsLoss bool
	tls         tls.Config
}

// Parse reads a URL, in the forms that package state/redis lists. No error has its password.
func Parse(url string) (*Address, error) {
	a, err := parse(url)
	return a, invalid(err)
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return batch.Errorf(batch.ErrInvalid, "the Redis URL: %w", err)
}

func parse(raw string) (_ *Address, err error) {
	a := &Address{}
	// A parser's own error would quote the password. One with a / # or ? in it ends up elsewhere.
	a.url, err = url.Parse(raw)
	if err != nil || a.url.Fragment != "" || strings.Contains(a.url.Path+a.url.RawQuery, "@") {
		return nil, errors.New("it is not of the form redis://USER:PASSWORD@HOST:PORT/DB, " +
			"with any / ? # & @ or % in the password percent-encoded")
	}
	if strings.Contains(a.url.Host, ",") {
		return nil, errors.New("it has one host; name more with ?addr=HOST:PORT")
	}
	params, err := url.ParseQuery(a.url.RawQuery)
	if err != nil {
		return nil, errors.New("its parameters are not percent-encoded")
	}
	take := func(name string) string {
		defer params.Del(name)
		return params.Get(name)
	}
	if replicas := take("replicas"); replicas != "" {
		a.replicas, err = strconv.Atoi(replicas)
		if err != nil || a.replicas < 0 {
			return nil, fmt.Errorf("replicas=%s is no number of replicas", replicas)
		}
	}
	switch take("loss") {
	case "ok":
		a.acceptsLoss = true
	case "":
	default:
		return nil, errors.New("loss can only be ok; leave it out to have every acknowledged write kept")
	}
	ca, cert, key := take("tls_ca"), take("tls_cert"), take("tls_key")
	a.tls.ServerName = take("tls_server_name")
	if ca+cert+key+a.tls.ServerName != "" && a.url.Scheme != "rediss" {
		return nil, errors.New("TLS needs the scheme rediss://")
	}
	if ca != "" {
		a.tls.RootCAs, err = certs.Pool(ca)
	}
	if cert+key != "" && err == nil {
		a.tls.Certificates, err = certs.Pair(cert, key)
	}
	a.url.RawQuery = params.Encode()
	return a, err
}

// Take removes a parameter that is the caller's own, and returns its values.
func (a *Address) Take(name string) []string {
	params := a.url.Query()
	values := params[name]
	params.Del(name)
	a.url.RawQuery = params.Encode()
	return values
}

// String leaves out the login. It keeps replicas=N, since messages put it in commands that may be refused without that.
func (a *Address) String() string {
	public := url.URL{Scheme: a.url.Scheme, Host: a.url.Host, Path: a.url.Path}
	params := url.Values{}
	if master := a.url.Query().Get("master_name"); master != "" {
		params.Set("master_name", master)
	}
	if a.replicas > 0 {
		params.Set("replicas", strconv.Itoa(a.replicas))
	}
	public.RawQuery = params.Encode()
	return public.String()
}

func (a *Address) sentinel() bool { return a.url.Query().Has("master_name") }

// client connects to nothing yet, and goes by the URL alone. It makes one attempt at
// each call: a failure leads to the topology's one way to recover.
func (a *Address) client(blocked int) (goredis.UniversalClient, error) {
	switch {
	case a.sentinel():
		o, err := goredis.ParseFailoverURL(a.url.String())
		if err != nil {
			return nil, err
		}
		if o.ReplicaOnly || o.RouteByLatency || o.RouteRandomly {
			return nil, errors.New("it asks for reads from replicas, which may be behind")
		}
		o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled = -1, 1, true
		a.complete(o.TLSConfig, &o.ReadTimeout, &o.PoolSize, blocked)
		return goredis.NewFailoverClient(o), nil
	case a.url.Query().Has("addr"):
		return a.clusterClient(nil, blocked)
	}
	o, err := goredis.ParseURL(a.url.String())
	if err != nil {
		return nil, err
	}
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.MaintNotificationsConfig = -1, 1, true, noNotifications()
	a.complete(o.TLSConfig, &o.ReadTimeout, &o.PoolSize, blocked)
	return goredis.NewClient(o), nil
}

// clusterClient starts from the URL's nodes and some more.
func (a *Address) clusterClient(nodes []string, blocked int) (*goredis.ClusterClient, error) {
	o, err := goredis.ParseClusterURL(a.url.String())
	if err != nil {
		return nil, err
	}
	o.MaxRetries, o.DialerRetries, o.ContextTimeoutEnabled, o.MaintNotificationsConfig = -1, 1, true, noNotifications()
	a.complete(o.TLSConfig, &o.ReadTimeout, &o.PoolSize, blocked)
	o.Addrs = slices.Compact(slices.Sorted(slices.Values(append(o.Addrs, nodes...))))
	return goredis.NewClusterClient(o), nil
}

func noNotifications() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

func (a *Address) complete(config *tls.Config, readTimeout *time.Duration, poolSize *int, blocked int) {
	if config != nil {
		config.RootCAs, config.Certificates = a.tls.RootCAs, a.tls.Certificates
		// go-redis puts the URL's host here. With no name, each server is checked against the host that was dialled.
		config.ServerName = a.tls.ServerName
	}
	if *readTimeout == 0 {
		*readTimeout = 2 * confirmWait
	}
	if blocked > 0 {
		*poolSize = max(cmp.Or(*poolSize, 10*runtime.GOMAXPROCS(0)), 4) + blocked // The default is that of go-redis.
	}
}
