//go:build interop && linux

package kubernetes

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/redistest"
)

func TestInteropAPIServerAcceptsTheRedisCluster(t *testing.T) {
	applyRedis(t)
	manifests := must(t, "kubectl", "kustomize", "redis-cluster")
	check(t, apply(manifests)) // A second apply must not try to change the Job.
	refused(t, apply(strings.Replace(manifests, "readinessProbe:", "readynessProbe:", 1), "--dry-run=server"), "unknown field")
	privileged := strings.Replace(manifests, "allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true", 1)
	refused(t, apply(privileged, "--dry-run=server"), `violate PodSecurity "restricted`)

	type labels = map[string]string
	pod := get[workload](t, "statefulset/redis").Spec.Template.Metadata
	service := get[struct{ Spec struct{ Selector labels } }](t, "service/redis").Spec.Selector
	budget := get[struct {
		Spec struct{ Selector struct{ MatchLabels labels } }
	}](t, "pdb/redis").Spec.Selector.MatchLabels
	if !maps.Equal(service, pod.Labels) || !maps.Equal(budget, pod.Labels) {
		t.Errorf("the Service and the budget select %v and %v, want %v", service, budget, pod.Labels)
	}
}

// documentedURL returns the TINE_STATE that doc.go gives for the Redis Cluster.
func documentedURL(r *redisPods) string {
	found := regexp.MustCompile(`TINE_STATE="(.*groups=.*)"`).FindStringSubmatch(read(r.t, "doc.go"))
	if found == nil {
		r.t.Fatal("the docs have no URL with groups")
	}
	return strings.Replace(r.local.Replace(found[1]), "$password", string(secret(r.t, "redis")["password"]), 1)
}

func TestInteropAWorkerOutlastsTheRedisClustersPods(t *testing.T) {
	if _, err := run("", "unshare", "--map-root-user", "--mount", "true"); err != nil {
		t.Skip("the pods' names take a user namespace:", err)
	}
	r := applyRedis(t)
	bin := buildPrograms(t)
	for i := range r.pods {
		r.start(i)
	}
	r.form()
	for i := range 3 {
		r.awaitRole(i, "master")
		r.awaitRole(i+3, "slave")
	}

	input := t.TempDir()
	grpc := "127.0.0.1:" + redistest.FreePort()
	line := r.inside(input, []string{"TINE_STATE=" + documentedURL(r), "TINE_ETCD=" + etcdtest.Start(t).URL()},
		bin+"/wordcount", "--input", input+"/*.txt", "--grpc", grpc, "--http", "127.0.0.1:0")
	worker := start(t, nil, line[0], line[1:]...)
	files := 0
	countsOn := func() {
		t.Helper()
		files++
		const words = "call me ishmael some years ago never mind how long"
		check(t, os.WriteFile(fmt.Sprintf("%s/%d.txt", input, files), fmt.Appendln(nil, words, files), 0o600))
		worker.await(t, func() error {
			if out, _ := run("", bin+"/tine", "query", "words", words, "--grpc", grpc); !strings.Contains(out, fmt.Sprintf(`"result":%d}`, 10*files)) {
				return fmt.Errorf("want the count %d, got %s", 10*files, out)
			}
			return nil
		})
	}
	countsOn()

	t.Log("every pod comes back at another IP, and the Job does not run")
	for i := range r.pods {
		r.kill(i)
	}
	for i := range r.pods {
		r.start(i)
	}
	r.awaitReady()
	countsOn()

	t.Log("a primary loses its volume, and the Job makes it the replica of its successor")
	lost, successor := 0, 3
	if strings.HasPrefix(must(t, r.ask(lost, "ROLE")...), "slave") { // The restart may have caused a failover.
		lost, successor = successor, lost
	}
	r.kill(lost)
	r.awaitRole(successor, "master")
	r.pods[lost].volume = t.TempDir()
	r.start(lost)
	r.form()
	r.awaitRole(lost, "slave")
	countsOn()

	if out := r.form(); strings.Contains(out, "OK") {
		t.Errorf("the Job has changed a Cluster that was whole:\n%s", out)
	}
}
