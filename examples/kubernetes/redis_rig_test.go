//go:build interop && linux

package kubernetes

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tine/tine/internal/redistest"
)

type podSpec struct {
	Containers []container
	Volumes    []struct{ ConfigMap struct{ Name string } }
}

type workload struct {
	Spec struct {
		Replicas    int
		ServiceName string
		Template    struct {
			Metadata struct{ Labels map[string]string }
			Spec     podSpec
		}
	}
}

// redisPods plays the kubelet and the DNS for the manifests in redis-cluster. Each pod has an IP on loopback.
// Each process has a mount namespace of its own, in which /etc/hosts has the pods' names.
type redisPods struct {
	t        *testing.T
	set, job workload
	dir      string
	// local replaces the ports and the path of the ConfigMap.
	local   *strings.Replacer
	pods    []redisPod
	started int
}

type redisPod struct {
	name, host, ip, volume string
	// processes has one for each container.
	processes []*process
}

// applyRedis applies the manifests as doc.go says, and starts no pod.
func applyRedis(t *testing.T) *redisPods {
	startAPIServer(t)
	must(t, "kubectl", "apply", "-f", "namespace.yaml")
	check(t, apply(must(t, "kubectl", "kustomize", "redis-cluster")))
	_, err := run(rand.Text(), "kubectl", "create", "secret", "generic", "redis", "--from-file=password=/dev/stdin")
	check(t, err)

	r := &redisPods{t: t, set: get[workload](t, "statefulset/redis"), job: get[workload](t, "job/redis-form"), dir: t.TempDir()}
	r.local = strings.NewReplacer("16379", redistest.FreePort(), "6379", redistest.FreePort(), "/config", r.dir, "dir /data", "dir .")
	config := r.set.Spec.Template.Spec.Volumes[0].ConfigMap.Name
	for name, text := range get[struct{ Data map[string]string }](t, "configmap/"+config).Data {
		check(t, os.WriteFile(r.dir+"/"+name, []byte(r.local.Replace(text)), 0o600))
	}
	for i := range r.set.Spec.Replicas {
		name := fmt.Sprint("redis-", i)
		r.pods = append(r.pods, redisPod{name: name, host: name + "." + r.set.Spec.ServiceName + ".wordcount.svc", volume: t.TempDir()})
	}
	return r
}

// inside returns a command line that runs another in a directory, with the pods' names and some variables.
func (r *redisPods) inside(dir string, env []string, command ...string) []string {
	const enter = `mount --bind "$1" /etc/hosts && cd "$2" && shift 2 && exec env "$@"`
	line := []string{"unshare", "--map-root-user", "--mount", "sh", "-c", enter, "sh", r.dir + "/hosts", dir}
	return append(append(line, env...), command...)
}

// commandLine runs a command as in a container of a pod.
func (r *redisPods) commandLine(pod redisPod, c container, command ...string) []string {
	fields := map[string]string{"metadata.name": pod.name, "status.podIP": pod.ip}
	var env, references, words []string
	for _, v := range c.Env {
		value := fields[v.ValueFrom.FieldRef.FieldPath]
		if ref := v.ValueFrom.SecretKeyRef; ref.Name != "" {
			value = string(secret(r.t, ref.Name)[ref.Key])
		}
		env = append(env, v.Name+"="+value)
		references = append(references, "$("+v.Name+")", value)
	}
	for _, word := range command {
		words = append(words, strings.NewReplacer(references...).Replace(r.local.Replace(word)))
	}
	return r.inside(pod.volume, env, words...)
}

// start starts a pod, at an IP that none has had.
func (r *redisPods) start(i int) {
	pod := &r.pods[i]
	r.started++
	pod.ip = fmt.Sprint("127.0.1.", r.started)
	hosts := "127.0.0.1 localhost\n"
	for _, p := range r.pods {
		if p.ip != "" {
			hosts += p.ip + " " + p.host + "\n"
		}
	}
	check(r.t, os.WriteFile(r.dir+"/hosts", []byte(hosts), 0o600))
	for _, c := range r.set.Spec.Template.Spec.Containers {
		line := r.commandLine(*pod, c, c.Command...)
		if c.Command[0] == "redis-server" { // The pods share a network here.
			line = append(line, "--bind", pod.ip, "--bind-source-addr", pod.ip)
		}
		pod.processes = append(pod.processes, start(r.t, nil, line[0], line[1:]...))
	}
}

func (r *redisPods) kill(i int) {
	for _, p := range r.pods[i].processes {
		check(r.t, p.Process.Kill())
		<-p.ended
	}
	r.pods[i].processes = nil
}

// form runs the Job to its end, waits until every pod is ready, and returns the Job's log.
func (r *redisPods) form() string {
	r.t.Helper()
	c := r.job.Spec.Template.Spec.Containers[0]
	log := must(r.t, r.commandLine(redisPod{volume: r.dir}, c, append([]string{"timeout", "180"}, c.Command...)...)...)
	r.awaitReady()
	return log
}

func (r *redisPods) awaitReady() {
	r.t.Helper()
	c := r.set.Spec.Template.Spec.Containers[0]
	for _, pod := range r.pods {
		probe := r.commandLine(pod, c, c.ReadinessProbe.Exec.Command...)
		pod.processes[0].await(r.t, func() error {
			_, err := run("", probe...)
			return err
		})
	}
}

// ask returns the command line of a redis-cli in a pod.
func (r *redisPods) ask(i int, command ...string) []string {
	pod := r.pods[i]
	return r.commandLine(pod, r.set.Spec.Template.Spec.Containers[0], append([]string{"redis-cli", "-e", "-h", pod.ip, "-p", "6379"}, command...)...)
}

func (r *redisPods) awaitRole(i int, role string) {
	r.t.Helper()
	ask := r.ask(i, "ROLE")
	r.pods[i].processes[0].await(r.t, func() error {
		if out, _ := run("", ask...); !strings.HasPrefix(out, role) {
			return fmt.Errorf("want the role %s for pod %d, got %s", role, i, out)
		}
		return nil
	})
}
