package redistest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

const slots = 16384

// EvenCluster is a Cluster whose primaries begin with equal ranges of slots, and which can grow.
// No replica takes over, or moves to another primary, unless it is told to.
type EvenCluster struct {
	// Nodes has the first primaries in the order of their slots, and then those that were added.
	Nodes []*Server

	dir  string
	args []string
}

// LaunchEvenCluster starts so many primaries under a directory. Every node gets the arguments.
func LaunchEvenCluster(dir string, primaries int, args ...string) (_ *EvenCluster, err error) {
	c := &EvenCluster{dir: dir, args: args}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	for i := range primaries {
		err := c.launch(
			[]any{"CLUSTER", "SET-CONFIG-EPOCH", i + 1},
			[]any{"CLUSTER", "ADDSLOTSRANGE", i * slots / primaries, (i+1)*slots/primaries - 1})
		if err != nil {
			return nil, err
		}
	}
	return c, c.agree()
}

// StartEvenCluster is [LaunchEvenCluster] for the length of a test.
func StartEvenCluster(t testing.TB, primaries int) *EvenCluster {
	t.Helper()
	requireServer(t)
	c, err := LaunchEvenCluster(t.TempDir(), primaries)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

// Close kills every node.
func (c *EvenCluster) Close() {
	for _, node := range c.Nodes {
		node.Close()
	}
}

// launch starts a node, gives it some commands, and introduces it to the others.
func (c *EvenCluster) launch(commands ...[]any) error {
	dir, err := os.MkdirTemp(c.dir, "node")
	if err != nil {
		return err
	}
	bus := FreePort()
	node, err := Launch(dir, slices.Concat(c.args, []string{
		"--cluster-enabled", "yes", "--cluster-port", bus, "--repl-diskless-sync-delay", "0",
		"--cluster-replica-no-failover", "yes", "--cluster-allow-replica-migration", "no",
	})...)
	if err != nil {
		return err
	}
	ctx := context.Background()
	for _, command := range commands {
		err = errors.Join(err, node.Client.Do(ctx, command...).Err())
	}
	for _, earlier := range c.Nodes {
		err = errors.Join(err, earlier.Client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", node.Port, bus).Err())
	}
	c.Nodes = append(c.Nodes, node)
	return err
}

// agree waits until every node serves, knows all the others, and has the same primary for each slot.
func (c *EvenCluster) agree() error {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		var views []string
		var failure error
		for _, node := range c.Nodes {
			view, err := c.view(node.Client)
			views = append(views, view)
			failure = errors.Join(failure, err)
		}
		if failure == nil && len(slices.Compact(views)) == 1 {
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(failure, fmt.Errorf("the nodes of the Cluster do not agree: %q", views))
		}
	}
}

func (c *EvenCluster) view(node *redis.Client) (string, error) {
	ctx := context.Background()
	known := node.ClusterNodes(ctx).Val()
	if strings.Count(known, "\n") != len(c.Nodes) || strings.Contains(known, "handshake") {
		return "", fmt.Errorf("%s knows only %s", node, known)
	}
	if info := node.ClusterInfo(ctx); !strings.Contains(info.Val(), "cluster_state:ok") {
		return "", fmt.Errorf("%s says %s", node, info)
	}
	const address, firstRange = 1, 8 // Fields of a node's line.
	var owners []string
	for line := range strings.Lines(known) {
		if fields := strings.Fields(line); len(fields) > firstRange {
			owners = append(owners, fmt.Sprint(fields[address], fields[firstRange:]))
		}
	}
	slices.Sort(owners)
	return fmt.Sprint(owners), nil
}

// Add starts so many primaries that have no slots.
func (c *EvenCluster) Add(t testing.TB, n int) []*Server {
	t.Helper()
	for range n {
		must(t, c.launch())
	}
	must(t, c.agree())
	return slices.Clone(c.Nodes[len(c.Nodes)-n:])
}

// Follow makes a node the replica of another. It does not wait: see [AwaitReplica].
func Follow(t testing.TB, replica, primary *Server) {
	t.Helper()
	replica.Do(t, "CLUSTER", "REPLICATE", primary.Do(t, "CLUSTER", "MYID"))
}

// AwaitReplica waits until a replica is in step with its primary.
func AwaitReplica(t testing.TB, replica, primary *Server) {
	t.Helper()
	replica.Await(t, "master_link_status:up", "INFO", "replication")
	primary.Await(t, "port="+replica.Port+",state=online", "INFO", "replication")
}

// FailOver kills a primary, has its replica take over, and starts it again, empty, as the replica of that.
func (c *EvenCluster) FailOver(t testing.TB, primary, replica *Server) {
	t.Helper()
	primary.Kill()
	replica.Do(t, "CLUSTER", "FAILOVER", "TAKEOVER")
	must(t, primary.Restart())
	AwaitReplica(t, primary, replica)
	must(t, c.agree())
}

// MoveSlot moves the slot of a key to another primary, a key at a time. It calls midway, if that is set,
// while each of the two has some of the keys.
func (c *EvenCluster) MoveSlot(t testing.TB, key string, from, to *Server, midway func()) {
	t.Helper()
	slot := int(from.Client.ClusterKeySlot(t.Context(), key).Val())
	to.Do(t, "CLUSTER", "SETSLOT", slot, "IMPORTING", from.Do(t, "CLUSTER", "MYID"))
	from.Do(t, "CLUSTER", "SETSLOT", slot, "MIGRATING", to.Do(t, "CLUSTER", "MYID"))
	for {
		keys, err := from.Client.ClusterGetKeysInSlot(t.Context(), slot, 1).Result()
		must(t, err)
		if len(keys) == 0 {
			break
		}
		from.Do(t, "MIGRATE", "127.0.0.1", to.Port, keys[0], 0, 60_000)
		if midway != nil {
			midway()
			midway = nil
		}
	}
	for _, node := range []*Server{to, from} {
		node.Do(t, "CLUSTER", "SETSLOT", slot, "NODE", to.Do(t, "CLUSTER", "MYID"))
	}
	must(t, c.agree())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
