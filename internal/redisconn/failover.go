package redisconn

import (
	"context"
	"errors"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"
)

// FailoverRisk says why a failover could take confirmed writes from a server, as in "has a replica".
// It returns "" if nothing shows that a replica could take over, or if the URL waits for replicas or accepts loss.
//
// A primary does not list a replica whose link is down, and that is the one that would lose most. So a Sentinel
// counts by itself, and in a Cluster every known replica does. That of another primary counts too, since both
// replicas and slots move between primaries.
func (c *Client) FailoverRisk(ctx context.Context, server *goredis.Client) (string, error) {
	switch {
	case c.address.replicas > 0 || c.address.acceptsLoss:
		return "", nil
	case c.address.sentinel():
		return "is behind a Sentinel", nil
	}
	info, err := server.InfoMap(ctx).Result()
	if err != nil {
		return "", err
	}
	if listsReplica(info["Replication"]) {
		return "has a replica", nil
	}
	if info["Cluster"]["cluster_enabled"] != "1" {
		return "", nil
	}
	nodes, err := server.ClusterNodes(ctx).Result()
	if _, refused := errors.AsType[goredis.Error](err); refused && !isOutage(err) {
		return "", nil // A hosted server may forbid the command.
	}
	for line := range strings.Lines(nodes) {
		const flags = 2 // The field after the node's ID and its address.
		if fields := strings.Fields(line); len(fields) > flags && slices.Contains(strings.Split(fields[flags], ","), "slave") {
			return "has a replica", nil
		}
	}
	return "", err
}

// listsReplica reads the replication section of INFO. A client that only copies the data, as redis-cli --rdb
// does, is listed like a replica, but with port 0.
func listsReplica(replication map[string]string) bool {
	for field, value := range replication {
		if strings.HasPrefix(field, "slave") && strings.Contains(value, ",port=") && !strings.Contains(value, ",port=0,") {
			return true
		}
	}
	return false
}
