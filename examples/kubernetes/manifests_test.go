//go:build interop && linux

package kubernetes

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"
)

// apply is strict. Pod Security only warns about a Deployment, so warnings fail too.
func apply(manifests string, flags ...string) error {
	_, err := run(manifests, append([]string{"kubectl", "apply", "--validate=strict", "--warnings-as-errors", "-f", "-"}, flags...)...)
	return err
}

func refused(t *testing.T, err error, reason string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("want a refusal with %q, got %v", reason, err)
	}
}

func TestInteropAPIServerAcceptsTheManifests(t *testing.T) {
	startAPIServer(t)
	manifests := must(t, "kubectl", "kustomize", ".")
	check(t, apply(manifests))

	t.Run("no file is left out", func(t *testing.T) {
		files, err := filepath.Glob("*.yaml")
		check(t, err)
		for _, file := range files {
			if file != "kustomization.yaml" {
				must(t, "kubectl", "get", "-f", file)
			}
		}
	})

	// No controller runs, so this makes the pod that a ReplicaSet would.
	template := get[struct {
		Spec struct {
			Template struct{ Metadata, Spec json.RawMessage }
		}
	}](t, "deployment/wordcount").Spec.Template
	pod := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "worker", %s, "spec": %s}`, template.Metadata[1:], template.Spec)
	t.Run("the restricted level is enforced, and admits the pod", func(t *testing.T) {
		refused(t, apply(strings.Replace(pod, `"runAsNonRoot": true`, `"runAsNonRoot": false`, 1)), `forbidden: violates PodSecurity "restricted`)
		check(t, apply(pod))
	})

	t.Run("the Service and the budget select the pod", func(t *testing.T) {
		type labels = map[string]string
		want := get[struct{ Metadata struct{ Labels labels } }](t, "pod/worker").Metadata.Labels
		service := get[struct{ Spec struct{ Selector labels } }](t, "service/wordcount").Spec.Selector
		budget := get[struct {
			Spec struct{ Selector struct{ MatchLabels labels } }
		}](t, "pdb/wordcount").Spec.Selector.MatchLabels
		if !maps.Equal(service, want) || !maps.Equal(budget, want) {
			t.Errorf("they select %v and %v, want %v", service, budget, want)
		}
	})

	for name, c := range map[string]struct{ right, wrong, reason string }{
		"a misspelt field": {"readinessProbe:", "readynessProbe:", "unknown field"},
		"a wrong value":    {"maxSurge: 100%", "maxSurge: 0", "may not be 0"},
		"a privilege":      {"allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true", `violate PodSecurity "restricted`},
	} {
		t.Run(name+" is refused", func(t *testing.T) {
			refused(t, apply(strings.Replace(manifests, c.right, c.wrong, 1), "--dry-run=server"), c.reason)
		})
	}

	t.Run("create-secrets needs both URLs, and replaces nothing", func(t *testing.T) {
		const url = "redis://:it's $HOME, a=b@127.0.0.1:6379"
		_, err := run("", "env", "TINE_STATE="+url, "TINE_ETCD=", "./create-secrets")
		refused(t, err, "TINE_ETCD: set it")
		must(t, "env", "TINE_STATE="+url, "TINE_ETCD=http://127.0.0.1:2379", "./create-secrets")
		before := must(t, "kubectl", "get", "secrets", "-o", "json")
		must(t, "env", "TINE_STATE=other", "TINE_ETCD=other", "./create-secrets")
		if must(t, "kubectl", "get", "secrets", "-o", "json") != before {
			t.Error("a second run has changed the Secrets")
		}
		if got := string(secret(t, "wordcount")["state"]); got != url {
			t.Errorf("the Secret has the URL %q, want %q", got, url)
		}
	})
}

func secret(t *testing.T, name string) map[string][]byte {
	t.Helper()
	return get[struct{ Data map[string][]byte }](t, "secret/"+name).Data
}
