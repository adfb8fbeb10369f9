//go:build unix && interop

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func (w workspace) tool(name string, args ...string) result {
	w.t.Helper()
	path, err := exec.LookPath(name)
	w.must(err)
	return w.run(path, args...).exits(0)
}

func checkout(w workspace) string {
	root, err := filepath.Abs("..")
	w.must(err)
	return root
}

func TestInteropAnotherModuleRunsTheTutorial(t *testing.T) {
	repository, user := newWorkspace(t), newWorkspace(t)
	repository.tool("git", "init", "-q")
	repository.tool("git", "--work-tree", checkout(user), "add", "-A")
	repository.tool("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", "commit", "-qm", "all")

	// A module cache of its own keeps this copy out of the real one, which serves the other modules.
	setting := func(name string) string { return strings.TrimSpace(repository.tool("go", "env", name).stdout) }
	user = user.with("GOMODCACHE="+t.TempDir(), "GOFLAGS=-modcacherw -trimpath -mod=mod", "GOPRIVATE="+module, "GOSUMDB=off",
		"GOPROXY=file://"+setting("GOMODCACHE")+"/cache/download,"+setting("GOPROXY"),
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository.dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	program, err := os.ReadFile("../examples/payments/main.go")
	user.must(err)
	user.write("main.go", string(program))
	user.tool("go", "mod", "init", "example.com/payments")
	user.tool("go", "get", module+"@HEAD")
	user.tool("go", "build")

	user.write("payments.txt", "p1 ada 7000\np2 bob 100\np1 ada 7000\noops\n")
	user.drain(user.path("payments")).exits(0).prints("rejected payments.txt:4: want 3 fields, got 1\n")
	user.append("payments.txt", "p3 ada 4000\n")
	user.drain(user.path("payments")).exits(0).prints("\"ada\" has spent 11000 cents\n")
}

func TestInteropTheArchiveCountsWordsElsewhere(t *testing.T) {
	w, name := newWorkspace(t), "tine-"+runtime.GOOS+"-"+runtime.GOARCH
	w.tool("make", "-C", checkout(w), "dist", "DIST="+w.dir, "PLATFORMS="+runtime.GOOS+"-"+runtime.GOARCH)
	elsewhere := newWorkspace(t)
	elsewhere.tool("tar", "-xzf", w.path(name+".tar.gz"))
	elsewhere = elsewhere.with("PATH=", "HOME="+t.TempDir())
	elsewhere.write("a.txt", "to be or not to be\n")
	elsewhere.drain(elsewhere.path(name + "/wordcount")).exits(0).shows("2  be")
	if got := elsewhere.run(elsewhere.path(name+"/tine"), "state", "dump", "--table", "counts").table(); got.sum() != 6 || got["to"] != 2 {
		t.Errorf("the table is %v", got)
	}
	if !strings.Contains(elsewhere.read(name+"/LICENSE"), "Apache License") {
		t.Error("the archive lacks the licence")
	}
}
