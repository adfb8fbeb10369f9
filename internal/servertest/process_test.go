//go:build unix

package servertest_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/internal/servertest"
)

// install writes a shell script as a program.
func install(t *testing.T, dir, name, script string) {
	t.Helper()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
}

func TestAServerThatDoesNotStartShowsItsOutput(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	for _, name := range []string{"etcd", "redis-server"} {
		install(t, bin, name, "echo usage; echo unknown flag >&2; exit 2")
	}
	_, etcdErr := etcdtest.Launch(t.TempDir())
	_, redisErr := redistest.Launch(t.TempDir())
	for _, err := range []error{etcdErr, redisErr} {
		for _, want := range []string{bin, "exit status 2", "usage", "unknown flag"} {
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("the error %q lacks %q", err, want)
			}
		}
	}
}

type logged struct {
	testing.TB
	text string
}

func (l *logged) Log(args ...any) { l.text += fmt.Sprint(args...) }

func TestAServerThatDiesLaterShowsItsOutput(t *testing.T) {
	for _, dies := range []bool{true, false} {
		cmd := exec.Command("sh", "-c", "echo ready; read line; echo out of memory >&2; exit 3")
		stdin, err := cmd.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		p, err := servertest.Start(cmd, filepath.Join(t.TempDir(), "log"), "ready")
		if err != nil {
			t.Fatal(err)
		}
		if dies {
			_ = stdin.Close()
			<-p.Ended()
		}
		p.Stop(os.Kill)
		log := &logged{TB: t}
		p.LogDeath(log)
		if strings.Contains(log.text, "out of memory") != dies || (log.text != "") != dies {
			t.Errorf("dies is %t, and the log has %q", dies, log.text)
		}
	}
}

func TestMakeUsesTheEtcdThatItBuilt(t *testing.T) {
	if _, err := exec.LookPath("make"); err != nil {
		t.Skip("make is not installed")
	}
	makefile, err := filepath.Abs("../../Makefile")
	if err != nil {
		t.Fatal(err)
	}
	project := t.TempDir()
	system := t.TempDir()
	install(t, filepath.Join(project, "bin"), "etcd", "echo the built etcd")
	install(t, system, "etcd", "echo the system etcd")
	install(t, system, "redis-server", "true")
	install(t, system, "go", "etcd") // As a test does.
	cmd := exec.Command("make", "-f", makefile, "-o", "bin/etcd", "test")
	cmd.Dir = project
	cmd.Env = []string{"PATH=" + system + ":" + os.Getenv("PATH")}
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "the built etcd") {
		t.Errorf("make test gave %v:\n%s", err, out)
	}
}
