//go:build unix

package integration

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tine/tine/internal/redistest"
)

// groupHeads returns the head of each of bank's groups that a node has.
func groupHeads(t *testing.T, node *redistest.Server) []string {
	t.Helper()
	return slices.Sorted(strings.FieldsSeq(strings.Trim(node.Do(t, "KEYS", "tine:{bank/*}:head"), "[]")))
}

// startReplicatedCluster starts three primaries, with a replica each.
func startReplicatedCluster(t *testing.T) (servers *redistest.EvenCluster, primaries, replicas []*redistest.Server) {
	servers = redistest.StartEvenCluster(t, 3)
	primaries, replicas = slices.Clone(servers.Nodes), servers.Add(t, 3)
	for i := range primaries {
		redistest.Follow(t, replicas[i], primaries[i])
	}
	for i := range primaries {
		redistest.AwaitReplica(t, replicas[i], primaries[i])
	}
	return servers, primaries, replicas
}

func TestGroupsStayExactOnARedisClusterThatFailsAndGrows(t *testing.T) {
	t.Parallel()
	servers, primaries, replicas := startReplicatedCluster(t)
	c := newClusterOn(t, primaries[0].URL()+"?groups=16&replicas=1")
	all := []*worker{c.add(), c.add(), c.add()}
	c.load()
	_, follower := c.settles()
	spread := func(want ...int) {
		t.Helper()
		for i, primary := range primaries {
			if heads := groupHeads(t, primary); len(heads) != want[i] {
				t.Fatalf("primary %d has the groups %q, want %d", i, heads, want[i])
			}
		}
	}
	spread(5, 6, 5)

	t.Log("kill a follower, and then the leader")
	c.exclude(follower).signal(syscall.SIGKILL)
	all = append(all, c.add())
	leader, _ := c.settles()
	c.exclude(leader).signal(syscall.SIGKILL)
	all = append(all, c.add())
	c.settles()

	for i := range primaries {
		t.Log("primary", i, "dies, and comes back as a replica")
		servers.FailOver(t, primaries[i], replicas[i])
		primaries[i], replicas[i] = replicas[i], primaries[i]
		leader, _ = c.settles()
	}

	t.Log("a group's slot moves, and the leader dies when it is halfway")
	before := len(leader.stderr.String())
	servers.MoveSlot(t, groupHeads(t, primaries[1])[0], primaries[1], primaries[0], func() {
		c.eventually("the leader finds the slot moving", func() error {
			if log := leader.stderr.String()[before:]; !strings.Contains(log, "ASK") && !strings.Contains(log, "TRYAGAIN") {
				return fmt.Errorf("its log is %q", log)
			}
			return nil
		})
		c.exclude(leader).signal(syscall.SIGKILL)
	})
	all = append(all, c.add())
	c.settles()
	spread(6, 5, 5)

	t.Log("a fourth primary gets a quarter of the groups, and the root")
	added := servers.Add(t, 2)
	redistest.Follow(t, added[1], added[0])
	redistest.AwaitReplica(t, added[1], added[0])
	for _, from := range primaries {
		for _, head := range groupHeads(t, from)[4:] {
			servers.MoveSlot(t, head, from, added[0], nil)
		}
	}
	const root = "tine:{bank}:head"
	servers.MoveSlot(t, root, redistest.Owner(t, primaries, root), added[0], nil)
	primaries = append(primaries, added[0])
	c.settles()
	spread(4, 4, 4, 4)

	// Input can be read again, so the tables would end exact even if a failover had taken confirmed commits.
	for _, w := range all {
		if strings.Contains(w.stderr.String(), "lost commits") {
			t.Errorf("the store has lost commits:\n%s", w.stderr.String())
		}
	}
	c.endsExact()
	c.state("check").exits(0).shows("no damage")
}
