package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tine/tine/internal/redistest"
)

const (
	// groups is also the most primaries that can each be given one.
	groups = 16
	slots  = 16384
)

// store is one Redis, or the primaries of a Redis Cluster.
type store struct{ servers []*redistest.Server }

// start returns once the store takes writes. Close it even after a failure.
func (s *store) start(ctx context.Context, dir string, primaries int) error {
	if primaries == 1 {
		_, err := s.launch(dir)
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for i := range primaries {
		if err := s.addPrimary(ctx, dir, i*slots/primaries, (i+1)*slots/primaries-1); err != nil {
			return err
		}
	}
	for _, server := range s.servers {
		if err := awaitCluster(ctx, server); err != nil {
			return fmt.Errorf("waiting for %s to join the Redis Cluster: %w", server.Addr(), err)
		}
	}
	return nil
}

func (s *store) launch(dir string, args ...string) (*redistest.Server, error) {
	dir = filepath.Join(dir, fmt.Sprint("redis-", len(s.servers)+1))
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	server, err := redistest.Launch(dir, append(args, "--appendonly", "yes", "--appendfsync", "always")...)
	if err != nil {
		return nil, err
	}
	s.servers = append(s.servers, server)
	return server, nil
}

// addPrimary starts a node with a range of slots, and introduces it to the earlier ones.
func (s *store) addPrimary(ctx context.Context, dir string, first, last int) error {
	earlier := s.servers
	bus := redistest.FreePort()
	node, err := s.launch(dir, "--cluster-enabled", "yes", "--cluster-port", bus)
	if err != nil {
		return err
	}
	if err := node.Client.ClusterAddSlotsRange(ctx, first, last).Err(); err != nil {
		return fmt.Errorf("giving slots to %s: %w", node.Addr(), err)
	}
	for _, other := range earlier {
		if err := other.Client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", node.Port, bus).Err(); err != nil {
			return fmt.Errorf("introducing %s to %s: %w", node.Addr(), other.Addr(), err)
		}
	}
	return nil
}

// awaitCluster returns once a node knows an owner for every slot.
func awaitCluster(ctx context.Context, node *redistest.Server) error {
	for {
		info, err := node.Client.ClusterInfo(ctx).Result()
		if err != nil || strings.Contains(info, "cluster_state:ok") {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// url names every primary. It has no replicas=1, since the Cluster has no replica to wait for or to fail over to.
func (s *store) url() string {
	url := s.servers[0].URL()
	if len(s.servers) == 1 {
		return url
	}
	url += fmt.Sprint("?groups=", groups)
	for _, server := range s.servers[1:] {
		url += "&addr=" + server.Addr()
	}
	return url
}

func (s *store) close() {
	for _, server := range s.servers {
		server.Close()
	}
}
