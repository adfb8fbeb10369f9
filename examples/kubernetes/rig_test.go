//go:build interop && linux

package kubernetes

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/redistest"
)

// run returns all that a program prints.
func run(stdin string, args ...string) (string, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return string(out), err
}

func must(t *testing.T, args ...string) string {
	t.Helper()
	out, err := run("", args...)
	check(t, err)
	return out
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

// process is a server that ends with the test at the latest.
type process struct {
	*exec.Cmd
	log   bytes.Buffer
	ended chan struct{}
}

func start(t *testing.T, env []string, program string, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.CommandContext(t.Context(), program, args...), ended: make(chan struct{})}
	p.Env = env
	p.Stdout = &p.log
	p.Stderr = &p.log
	p.WaitDelay = time.Second // A killed script may leave a child that holds the log open.
	check(t, p.Start())
	go func() {
		_ = p.Wait() // ProcessState says it all.
		close(p.ended)
	}()
	t.Cleanup(func() { <-p.ended })
	return p
}

// await repeats try until it succeeds, for as long as the process runs.
func (p *process) await(t *testing.T, try func() error) {
	t.Helper()
	defer time.AfterFunc(3*time.Minute, func() { _ = p.Process.Kill() }).Stop()
	for err := try(); err != nil; err = try() {
		select {
		case <-p.ended:
			t.Fatalf("%v\n%v: %v\n%s", err, p.Cmd, p.ProcessState, &p.log)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// startAPIServer starts a kube-apiserver, and makes it the only one that kubectl knows.
func startAPIServer(t *testing.T) {
	t.Helper()
	bin, err := filepath.Abs("../../bin")
	check(t, err)
	t.Setenv("PATH", bin+"/kubernetes/bin:"+bin+":"+bin+"/redis/bin:"+os.Getenv("PATH"))
	for _, program := range []string{"kube-apiserver", "kubectl", "openssl"} {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("REQUIRE_SERVERS") == "" {
			t.Skipf("%s is not installed; `make interop` installs it", program)
		}
	}
	dir := t.TempDir()
	port := redistest.FreePort()
	token := rand.Text()
	t.Setenv("KUBECONFIG", dir+"/config")
	t.Setenv("KUBECACHEDIR", dir+"/cache")
	check(t, os.WriteFile(dir+"/config", fmt.Appendf(nil, `
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://127.0.0.1:%s", certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test, namespace: wordcount}}]
current-context: test`, port, token), 0o600))
	check(t, os.WriteFile(dir+"/tokens", []byte(token+",test,test,system:masters"), 0o600))
	must(t, "openssl", "genrsa", "-out", dir+"/accounts.key", "2048")

	server := start(t, []string{}, "kube-apiserver", "--etcd-servers", etcdtest.Start(t).URL(), "--cert-dir", dir,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", port, "--endpoint-reconciler-type=none",
		"--token-auth-file", dir+"/tokens", "--authorization-mode=RBAC", "--service-account-issuer=test",
		"--service-account-key-file", dir+"/accounts.key", "--service-account-signing-key-file", dir+"/accounts.key",
		"--disable-admission-plugins=ServiceAccount") // No controller is there to make the default account.
	server.await(t, func() error {
		_, err := run("", "kubectl", "get", "--raw", "/readyz")
		return err
	})
}

// get decodes an object that the API server has.
func get[T any](t *testing.T, object string) (v T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(must(t, "kubectl", "get", object, "-o", "json")), &v))
	return v
}
