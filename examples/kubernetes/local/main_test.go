//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// patience ends a run that hangs. It allows for a build with an empty cache.
const patience = 10 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_LOCAL") != "" {
		main()
		return
	}
	m.Run()
}

func TestClusterSurvivesAKillAndLeavesNothingBehind(t *testing.T) {
	for _, server := range []string{"etcd", "redis-server"} {
		if _, err := exec.LookPath(server); err != nil && os.Getenv("REQUIRE_SERVERS") == "" {
			t.Skipf("%s is not installed; `make test` installs it", server)
		}
	}
	t.Run("on one Redis", func(t *testing.T) { useCluster(t, 1) })
	t.Run("on a Redis Cluster", func(t *testing.T) { useCluster(t, 3, "-primaries", "3") })
}

func TestWrongArgumentsAreRefused(t *testing.T) {
	for _, args := range []string{"-primaries 0", "-primaries 17", "3"} {
		local := exec.CommandContext(t.Context(), os.Args[0], strings.Fields(args)...)
		local.Env = append(os.Environ(), "RUN_AS_LOCAL=1")
		if out, err := local.CombinedOutput(); err == nil || !strings.Contains(string(out), "from 1 to 16") {
			t.Errorf("%s: %v\n%s", args, err, out)
		}
	}
}

// useCluster runs the program with arguments that start so many Redis servers, and does what it suggests.
func useCluster(t *testing.T, primaries int, args ...string) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	temp := t.TempDir()
	local := exec.CommandContext(ctx, os.Args[0], args...)
	local.Env = append(os.Environ(), "RUN_AS_LOCAL=1", "TMPDIR="+temp, "TINE_DRAIN=true") // The workers must not get the last.
	local.Stderr = t.Output()
	local.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // So that its children can be told from all others.
	local.Cancel = func() error { return syscall.Kill(-local.Process.Pid, syscall.SIGKILL) }
	stdout, err := local.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := local.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = local.Wait() })

	var printed string
	for lines := bufio.NewScanner(stdout); !strings.Contains(printed, "Ctrl-C") && lines.Scan(); {
		printed += lines.Text() + "\n"
	}
	workers := regexp.MustCompile(`pid \d+  http (\S+)`).FindAllStringSubmatch(printed, -1)
	if len(workers) != 3 {
		t.Fatalf("want three workers in:\n%s", printed)
	}
	// try runs the suggested command that has some text in it.
	try := func(text string) string {
		t.Helper()
		command := regexp.MustCompile(`(?m)^  .*` + text + `.*$`).FindString(printed)
		out, err := exec.CommandContext(ctx, "sh", "-c", command).CombinedOutput()
		if err != nil || command == "" {
			t.Fatalf("the command with %q, %q: %v\n%s", text, command, err, out)
		}
		return string(out)
	}

	for _, w := range workers {
		awaitCount(t, w[1], "2")
	}
	if status := try(" status "); strings.Contains(status, "GROUPS") != (primaries > 1) {
		t.Errorf("with %d primaries, the status is:\n%s", primaries, status)
	}
	checkAllHoldKeys(t, regexp.MustCompile(`redis://\S+`).FindString(printed), primaries)
	try("kill -9")
	try("echo ")
	for _, w := range workers[1:] {
		awaitCount(t, w[1], "3")
	}

	// A terminal would signal the children too. Here it is left to the program.
	if err := errors.Join(local.Process.Signal(os.Interrupt), local.Wait()); err != nil {
		t.Error(err)
	}
	if err := syscall.Kill(-local.Process.Pid, syscall.SIGKILL); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("some of its children were still running (%v)", err)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("it has left %v behind (%v)", left, err)
	}
}

// checkAllHoldKeys checks that a URL names so many servers, and that none of them is idle.
func checkAllHoldKeys(t *testing.T, url string, want int) {
	t.Helper()
	addresses := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(url, -1)
	if len(addresses) != want {
		t.Errorf("want %d servers in %s", want, url)
	}
	for _, address := range addresses {
		server := redis.NewClient(&redis.Options{Addr: address})
		if keys, err := server.DBSize(t.Context()).Result(); err != nil || keys == 0 {
			t.Errorf("%s has no keys (%v)", address, err)
		}
		_ = server.Close()
	}
}

// awaitCount waits until a worker gives a count for the word "the".
func awaitCount(t *testing.T, address, want string) {
	t.Helper()
	var body []byte
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		reply, err := http.Get("http://" + address + "/drpc/words/the")
		if err != nil {
			t.Fatal(err)
		}
		body, _ = io.ReadAll(reply.Body)
		_ = reply.Body.Close()
		if strings.Contains(string(body), `"result":`+want+"}") {
			return
		}
	}
	t.Fatalf("%s answers %s, want the count %s", address, body, want)
}
