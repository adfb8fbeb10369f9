package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

const topologiesKey = "tine:topologies"

// Store is a Redis database. It can hold any number of topologies.
type Store struct {
	address *address

	mu     sync.Mutex
	client goredis.UniversalClient
}

// Open returns the store at a URL, such as redis://:PASSWORD@HOST:6379/0. It
// connects when it is first used, and again as needed.
//
// rediss:// is TLS. master_name=NAME says that the host is a Sentinel, and a node
// of a Cluster is recognised; addr=HOST:PORT names more of either. replicas=N makes
// each commit wait for N replicas. tls_ca, tls_cert and tls_key name PEM files.
// Other parameters are those of go-redis.
func Open(url string) (*Store, error) {
	s := &Store{}
	var err error
	if s.address, err = parseAddress(url); err == nil {
		if s.client, err = s.address.client(nil); err != nil && strings.Contains(url, "password=") {
			err = errors.New("a parameter is unknown or malformed: percent-encode any & in the password") // The cause may quote a part of it.
		}
	}
	if err != nil {
		return nil, batch.Errorf(batch.ErrInvalid, "the Redis URL: %w", err)
	}
	return s, nil
}

// Ledger implements [state.Store].
func (s *Store) Ledger(topology string) state.Ledger {
	return &ledger{store: s, name: topology, prefix: "tine:{" + topology + "}:"}
}

// Topologies implements [state.Store].
func (s *Store) Topologies(ctx context.Context) (names []string, err error) {
	err = s.on(ctx, topologiesKey, func(server *goredis.Client) (err error) {
		names, err = server.SMembers(ctx, topologiesKey).Result()
		return err
	})
	slices.Sort(names)
	return names, err
}

// String implements [state.Store].
func (s *Store) String() string { return s.address.String() }

// Close ends the connections. Stop the topologies that use the store first.
func (s *Store) Close() error { return s.current().Close() }

func (s *Store) current() goredis.UniversalClient {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.client
}

// on makes a call to the primary that has a key, and gives its error a kind.
func (s *Store) on(ctx context.Context, key string, call func(*goredis.Client) error) error {
	switch client := s.current().(type) {
	case *goredis.Client:
		err := call(client)
		if !goredis.HasErrorPrefix(err, "MOVED") || s.address.sentinel() {
			return s.explain(err)
		}
		if err := s.useCluster(ctx, client); err != nil {
			return err
		}
		return s.on(ctx, key, call)
	case *goredis.ClusterClient:
		server, err := client.MasterForKey(ctx, key)
		if err == nil {
			err = call(server)
		}
		if err != nil {
			client.ReloadState(ctx)
		}
		return s.explain(err)
	}
	panic("redis: a client of no known type")
}

// useCluster replaces the client of a server that has turned out to be a node of a Cluster.
func (s *Store) useCluster(ctx context.Context, single *goredis.Client) error {
	// The client asks only the nodes that it is given where the slots are, and this one may die.
	var nodes []string
	slots, err := single.ClusterSlots(ctx).Result() //nolint:staticcheck // The client itself asks so, and gets the same addresses.
	for _, slot := range slots {
		for _, node := range slot.Nodes {
			nodes = append(nodes, node.Addr)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != single {
		return nil
	}
	if err != nil {
		return s.explain(err)
	}
	cluster, err := s.address.client(nodes)
	if err != nil {
		return batch.Errorf(batch.ErrInvalid, "the Redis URL: %w", err)
	}
	s.client = cluster
	return single.Close()
}

var (
	denials = []string{"NOAUTH", "WRONGPASS", "AUTH", "DENIED", "DB index", "SELECT"}
	outages = []string{"LOADING", "BUSY", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "NOREPLICAS", "MISCONF", "UNBLOCKED", "max number of clients"}
)

func (s *Store) explain(err error) error {
	begins := func(prefix string) bool { return goredis.HasErrorPrefix(err, prefix) }
	var reply goredis.Error
	switch {
	case err == nil, batch.Permanent(err), errors.Is(err, batch.ErrTransient):
		return err
	case begins("OOM"):
		return batch.Errorf(state.ErrFull, "%s is out of memory: raise its maxmemory, or free some", s)
	case begins("WRONGTYPE"):
		return s.damaged("a key is of another type")
	case begins("NOPERM"):
		return batch.Errorf(batch.ErrInvalid, "%s: %w; give the user the ACL rules ~tine:* +@all -@dangerous +info", s, err)
	case begins("NOAUTH") && s.address.sentinel():
		return batch.Errorf(batch.ErrInvalid, "%s: %w; check the URL, in which the Sentinel's password goes before the @, and the servers' in the parameter password", s, err)
	case errors.Is(err, context.DeadlineExceeded) && s.address.url.Scheme == "rediss":
		return batch.Errorf(batch.ErrTransient, "%s does not answer, or this port has no TLS: %w", s, err)
	case slices.ContainsFunc(denials, begins), errors.As(err, new(*tls.CertificateVerificationError)):
		return batch.Errorf(batch.ErrInvalid, "%s: %w; check the URL", s, err)
	case begins("unknown command") && strings.Contains(err.Error(), "args beginning"):
		return batch.Errorf(batch.ErrInvalid, "%s lacks a command that Tine needs; if it is a Sentinel, add ?master_name=NAME: %.40w", s, err)
	case slices.ContainsFunc(outages, begins), !errors.As(err, &reply):
		return batch.Errorf(batch.ErrTransient, "%s: %w", s, err)
	}
	return fmt.Errorf("%s: %w", s, err)
}

func (s *Store) damaged(how string) error {
	return batch.Errorf(batch.ErrCorrupt, "the keys in %s have been evicted, or changed by another client (%s): run `tine state restore`, or `tine state reset` to compute everything again", s, how)
}
