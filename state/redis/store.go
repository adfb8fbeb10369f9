package redis

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redisconn"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

const (
	topologiesKey = "tine:topologies"
	// waitingWrites is about how many writes of two busy inboxes wait for a sync that comes once a second.
	waitingWrites = 20
)

// Store is a Redis database. It can hold any number of topologies.
type Store struct {
	client *redisconn.Client
	groups int
}

// Open returns the store at a URL, such as redis://:PASSWORD@HOST:6379/0. It
// connects when it is first used, and again as needed.
//
// rediss:// is TLS. master_name=NAME says that the host is a Sentinel, and a node
// of a Cluster is recognised; addr=HOST:PORT names more of either. replicas=N makes
// each commit wait for N replicas. Without that, a server is refused unless each commit can be
// shown to be on its disk. loss=ok accepts any server, and does not wait for its disk.
// groups=N spreads a new topology over the primaries of a Cluster; a stored one must have that number.
// tls_ca, tls_cert and tls_key name PEM files, and tls_server_name is the name that all
// servers' certificates have, if not their own. Other parameters are those of go-redis.
func Open(url string) (*Store, error) {
	address, err := redisconn.Parse(url)
	if err != nil {
		return nil, err
	}
	groups, err := parseGroups(address.Take("groups"))
	if err != nil {
		return nil, err
	}
	needs := redisconn.Needs{Rules: "~tine:* +@all -@dangerous +info", Durable: true, Blocked: waitingWrites}
	client, err := redisconn.New(address, needs)
	if err != nil {
		return nil, err
	}
	return &Store{client, groups}, nil
}

// Ledger implements [state.Store].
func (s *Store) Ledger(topology string) state.Ledger { return s.open(topology, s.groups) }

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
func (s *Store) String() string {
	url := s.client.String()
	switch {
	case s.groups == 1:
		return url
	case strings.Contains(url, "?"):
		return fmt.Sprint(url, "&groups=", s.groups)
	}
	return fmt.Sprint(url, "?groups=", s.groups)
}

// Close ends the connections. Stop the topologies that use the store first.
func (s *Store) Close() error { return s.client.Close() }

// on makes a call to the primary that has a key, and gives its error a kind. If the key's slot has moved, it makes
// the call again once the client has learnt where to. The command that was redirected has not run.
func (s *Store) on(ctx context.Context, key string, call func(*goredis.Client) error) error {
	const attempts, pause = 20, 25 * time.Millisecond
	for attempt := 1; ; attempt++ {
		err := s.once(ctx, key, call)
		if !goredis.HasErrorPrefix(err, "MOVED") || attempt == attempts || wait.Sleep(ctx, pause) != nil {
			return err
		}
	}
}

func (s *Store) once(ctx context.Context, key string, call func(*goredis.Client) error) error {
	return s.client.On(ctx, key, func(server *goredis.Client) error {
		err := call(server)
		switch {
		case goredis.HasErrorPrefix(err, "OOM"):
			where := s.String()
			if s.groups > 1 {
				where = fmt.Sprintf("node %s of %s", server.Options().Addr, s)
			}
			return batch.Errorf(state.ErrFull, "%s is out of memory: raise its maxmemory, or free some", where)
		case goredis.HasErrorPrefix(err, "WRONGTYPE"):
			return s.damaged("a key is of another type")
		}
		return err
	})
}

func (s *Store) damaged(how string) error {
	return batch.Errorf(batch.ErrCorrupt, "the keys in %s have been evicted, or changed by another client (%s): "+
		"run `tine state restore`, or `tine state reset` to compute everything again", s, how)
}
