package redisconn

import (
	"context"
	"fmt"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
)

// confirmWait is how long a write waits for the disk, and for replicas.
const confirmWait = 4 * time.Second

// Inspect refuses a server that is unfit, and reports whether it can confirm that a
// write is in its AOF. It needs only INFO, since hosted servers forbid CONFIG.
func (c *Client) Inspect(ctx context.Context, server *goredis.Client) (confirmsAOF bool, err error) {
	info, err := server.InfoMap(ctx).Result()
	if err != nil {
		return false, err
	}
	var major, minor int
	version, policy := info["Server"]["redis_version"], info["Memory"]["maxmemory_policy"]
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // One that does not parse is refused.
	switch {
	case major < 7:
		return false, batch.Errorf(batch.ErrInvalid, "%s is Redis %s, and Tine needs 7.0 or later", c, version)
	case strings.HasPrefix(policy, "allkeys"):
		return false, batch.Errorf(batch.ErrInvalid, "%s has maxmemory-policy %s, under which it may drop any key: set it to noeviction", c, policy)
	}
	if major == 7 && minor < 2 || info["Persistence"]["aof_enabled"] != "1" {
		return false, nil
	}
	return server.ConfigGet(ctx, "appendfsync").Val()["appendfsync"] != "no", nil
}

// Confirm waits until the writes of a connection are as durable as they will be.
func (c *Client) Confirm(ctx context.Context, conn *goredis.Conn, aof bool) error {
	if aof {
		reached, err := conn.Do(ctx, "WAITAOF", 1, 0, confirmWait.Milliseconds()).Int64Slice()
		if err != nil {
			return err
		}
		if len(reached) == 0 || reached[0] < 1 {
			return fmt.Errorf("a write has not reached its AOF after %s: check its disk, and that appendfsync is always", confirmWait)
		}
	}
	if want := c.address.replicas; want > 0 {
		reached, err := conn.Wait(ctx, want, confirmWait).Result()
		if err != nil {
			return err
		}
		if int(reached) < want {
			return fmt.Errorf("a write has reached only %d of %d replicas after %s", reached, want, confirmWait)
		}
	}
	return nil
}
