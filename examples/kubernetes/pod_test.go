//go:build interop && linux

package kubernetes

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/redistest"
)

type container struct {
	Command, Args []string
	Env           []struct {
		Name, Value string
		ValueFrom   struct {
			SecretKeyRef struct{ Name, Key string }
			FieldRef     struct{ FieldPath string }
		}
	}
	StartupProbe, LivenessProbe, ReadinessProbe probe
}

type probe struct {
	HTTPGet struct{ Scheme, Path string }
	Exec    struct{ Command []string }
}

// The test plays the kubelet. It runs the image's program with the Deployment's
// arguments and Secrets, on loopback and with a directory for the volumes.
func TestInteropDeploymentsWorkersFormACluster(t *testing.T) {
	startAPIServer(t)
	must(t, "kubectl", "apply", "-k", ".")
	must(t, "env", "TINE_STATE="+redistest.Start(t).LossyURL(), "TINE_ETCD="+etcdtest.Start(t).URL(), "./create-secrets")
	c := get[struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []container }
			}
		}
	}](t, "deployment/wordcount").Spec.Template.Spec.Containers[0]

	bin := buildPrograms(t)
	volumes := t.TempDir()
	check(t, os.WriteFile(volumes+"/a.txt", []byte("the whale and the sea\n"), 0o600))
	for name, data := range secret(t, "wordcount-tls") {
		check(t, os.WriteFile(volumes+"/"+name, data, 0o600))
	}
	var env []string
	for _, v := range c.Env {
		if ref := v.ValueFrom.SecretKeyRef; ref.Name != "" {
			v.Value = string(secret(t, ref.Name)[ref.Key])
		}
		env = append(env, v.Name+"="+v.Value)
	}

	workers := map[string]*process{} // By gRPC address.
	for _, ip := range podIPs(t) {
		grpc := redistest.FreePort()
		https := redistest.FreePort()
		here := strings.NewReplacer("=:3772", "="+net.JoinHostPort(ip, grpc), "=:3774", "="+net.JoinHostPort(ip, https),
			"$(POD_IP)", ip, "3772", grpc, "/input/", volumes+"/", "/tls/", volumes+"/")
		var args []string
		for _, arg := range c.Args {
			args = append(args, here.Replace(arg))
		}
		w := start(t, env, bin+"/wordcount", args...)
		for _, p := range []probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
			w.await(t, func() error { return p.send(net.JoinHostPort(ip, https)) })
		}
		workers[net.JoinHostPort(ip, grpc)] = w
	}

	// This file comes once all have joined.
	check(t, os.WriteFile(volumes+"/b.txt", []byte("the end\n"), 0o600))
	for address, w := range workers {
		host, port, _ := net.SplitHostPort(address)
		if host == "::1" {
			continue // The certificate says localhost, which need not resolve to it.
		}
		// tine runs as under `kubectl exec`, with the worker's environment.
		tine := func(args ...string) (string, error) {
			line := append(append([]string{"env", "-i"}, env...), bin+"/tine")
			return run("", append(append(line, args...), "--grpc", "localhost:"+port, "--tls-ca", volumes+"/ca.crt")...)
		}
		w.await(t, func() error {
			if out, _ := tine("query", "words", "the whale and sea end"); !strings.Contains(out, `"result":7}`) {
				return fmt.Errorf("want the count 7, got %s", out)
			}
			return nil
		})
		_, err := tine("status")
		check(t, err)
	}

	for _, w := range workers {
		check(t, w.Process.Signal(syscall.SIGTERM))
		<-w.ended
		if !w.ProcessState.Success() {
			t.Errorf("after SIGTERM: %v\n%s", w.ProcessState, &w.log)
		}
	}
}

// podIPs has both families, if the machine does.
func podIPs(t *testing.T) []string {
	l, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Log("no worker runs on IPv6:", err)
		return []string{"127.0.0.1", "127.0.0.1"}
	}
	defer l.Close()
	return []string{"127.0.0.1", "127.0.0.1", "::1"}
}

// send does as the kubelet, which has no token and checks no certificate.
func (p probe) send(address string) error {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	reply, err := client.Get(strings.ToLower(p.HTTPGet.Scheme) + "://" + address + p.HTTPGet.Path)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", p.HTTPGet.Path, reply.Status)
	}
	return nil
}
