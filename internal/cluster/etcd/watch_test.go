package etcd_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/etcdtest"
)

// calls returns how many calls of each method a server has begun, by its metrics.
func calls(t *testing.T, server *etcdtest.Server) map[string]int {
	t.Helper()
	reply := must[*http.Response](t)(http.Get(server.URL() + "/metrics"))
	defer reply.Body.Close()
	text := string(must[[]byte](t)(io.ReadAll(reply.Body)))
	counts := map[string]int{}
	started := regexp.MustCompile(`grpc_server_started_total\{grpc_method="(\w+)".*\} (\d+)`)
	for _, match := range started.FindAllStringSubmatch(text, -1) {
		counts[match[1]] += must[int](t)(strconv.Atoi(match[2]))
	}
	return counts
}

func awaitCalls(t *testing.T, server *etcdtest.Server, method string, least int) (counts map[string]int) {
	t.Helper()
	eventually(t, 100*time.Millisecond, func() error {
		counts = calls(t, server)
		if counts[method] < least {
			return fmt.Errorf("there are %d calls of %s, want %d", counts[method], method, least)
		}
		return nil
	})
	return counts
}

func TestIdleWorkerNeitherLogsInNorWrites(t *testing.T) {
	t.Parallel()
	server, url := withLogin(t)
	must[cluster.Membership](t)(tryJoin(t, url, "a", "1", 6*time.Second))
	awaitCalls(t, server, "LeaseKeepAlive", 1)
	before := awaitCalls(t, server, "Watch", 1)
	after := awaitCalls(t, server, "Range", before["Range"]+3)
	for method, n := range after {
		if method != "Range" && n != before[method] {
			t.Errorf("there were %d more calls of %s", n-before[method], method)
		}
	}
}

// The worker is too patient to read again by itself, so only a new watch can show it the newcomer.
func TestWatchFollowsARestore(t *testing.T) {
	t.Parallel()
	server := etcdtest.Start(t)
	m := must[cluster.Membership](t)(tryJoin(t, server.URL(), "a", "1", time.Hour))
	server.Kill()
	restore := must[func() error](t)(server.Save())
	must[int](t)(0, server.Restart())
	client := server.Client(t)
	for range 100 {
		must[*clientv3.PutResponse](t)(client.Put(t.Context(), "/elsewhere", ""))
	}
	m.Assign(cluster.Assignment{Build: "1"})
	sees(t, m, "1", "a")

	server.Kill()
	must[int](t)(0, restore())
	m.Assign(cluster.Assignment{Build: "2"})
	sees(t, m, "2", "a")
	join(t, server.URL(), "b", "2")
	sees(t, m, "2", "a", "b")
}
