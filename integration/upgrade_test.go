//go:build unix && interop

package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tine/tine/internal/redistest"
)

const firstRelease = "cbabe2f"

// releasedSource returns a workspace with the files of the first release.
func releasedSource(t *testing.T) workspace {
	old := newWorkspace(t)
	if exec.Command("git", "-C", checkout(old), "cat-file", "-e", firstRelease).Run() != nil {
		t.Skip("this checkout lacks the history back to the first release")
	}
	old.tool("git", "-C", checkout(old), "archive", "-o", old.path("release.tar"), firstRelease)
	old.tool("tar", "-xf", "release.tar")
	return old
}

func TestInteropTheFirstReleasesExamplesBuild(t *testing.T) {
	old := releasedSource(t)
	// The overlay puts the old examples in place of today's, and hides the files that are new.
	overlay := map[string]string{}
	for file := range strings.FieldsSeq(old.tool("git", "-C", checkout(old), "ls-files", "examples/*.go").stdout) {
		overlay[filepath.Join(checkout(old), file)] = ""
	}
	var packages []string
	for file := range strings.FieldsSeq(old.tool("find", "examples", "-name", "*.go", "!", "-name", "*_test.go").stdout) {
		overlay[filepath.Join(checkout(old), file)] = old.path(file)
		packages = append(packages, "./"+filepath.Dir(file))
	}
	text, err := json.Marshal(map[string]any{"Replace": overlay})
	old.must(err)
	old.write("overlay.json", string(text))
	old.tool("go", append([]string{"build", "-C", checkout(old), "-overlay", old.path("overlay.json")}, packages...)...)
}

// upgrade has the program in ./upgrade, as the first release builds it and as today's code does.
type upgrade struct {
	old, oldTine, today string
	lines               []string
}

func newUpgrade(t *testing.T) upgrade {
	w := releasedSource(t)
	w.tool("cp", "-r", filepath.Join(checkout(w), "integration", "upgrade"), "cmd")
	w.tool("go", "build", "-trimpath", "-o", "old/", "./cmd/...")
	w.tool("go", "build", "-C", filepath.Join(checkout(w), "integration"), "-o", w.path("today"), "./upgrade")
	u := upgrade{old: w.path("old/upgrade"), oldTine: w.path("old/tine"), today: w.path("today")}
	random := rand.New(rand.NewPCG(1, 2))
	for second := range 30_000 { // No two have one time, and some are out of order.
		u.lines = append(u.lines, fmt.Sprintln(second^5, fmt.Sprint("u", random.IntN(12)), []string{"view", "click"}[random.IntN(2)]))
	}
	return u
}

// follow starts a program on the input so far, and returns its HTTP address once it has committed something.
func (upgrade) follow(w workspace, program string) (*process, string) {
	p := w.start(program, "--input", "in.txt", "--batch-size", "200", "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0")
	p.awaitLog("serving queries")
	server := "http://" + servingAt.FindStringSubmatch(p.stderr.String())[1]
	w.fetch(server + "/tables/totals/u0?at_least=30")
	return p, server
}

func (upgrade) post(w workspace, url, body string) {
	w.t.Helper()
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	w.must(err)
	w.must(response.Body.Close())
	if response.StatusCode != http.StatusOK {
		w.t.Fatalf("%s answers %s", url, response.Status)
	}
}

// note posts the same events each time, under the same ids.
func (u upgrade) note(w workspace, server string, events int) {
	for n := range events {
		u.post(w, server+"/inbox/notes?id=Second", fmt.Sprintf(`{"Second":%d,"User":"u%d"}`, n+1, n%3))
	}
}

// finish drains all input with today's program, and returns the tables' rows and the sink's lines.
func (u upgrade) finish(w workspace) []string {
	w.run(u.today, "--input", "in.txt", "--drain").exits(0)
	w.state("check").exits(0).shows("no damage")
	all := w.tool("sh", "-c", "cat out/*.txt").stdout
	for _, name := range []string{"totals", "noted", "tumbling", "sliding", "sessions"} {
		all += w.state("dump", "--table", name).exits(0).stdout
	}
	return slices.Sorted(strings.Lines(all))
}

func TestInteropUpgradeFromTheFirstRelease(t *testing.T) {
	u, unbroken := newUpgrade(t), newWorkspace(t)
	unbroken.write("in.txt", strings.Join(u.lines, ""))
	p, server := u.follow(unbroken, u.today)
	u.note(unbroken, server, 30)
	p.signal(syscall.SIGTERM)
	p.wait().exits(0)
	want := u.finish(unbroken)

	redis := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always")
	stores := map[string]func(workspace) string{
		"state.db": func(w workspace) string { return w.read("state.db") },
		redis.URL(): func(workspace) string {
			return redis.Client.InfoMap(t.Context()).Item("Persistence", "aof_current_size")
		},
	}
	for _, store := range slices.Sorted(maps.Keys(stores)) {
		w := newWorkspace(t).with("TINE_STATE=" + store)
		u.crashOldRelease(w)
		w.append("in.txt", strings.Join(u.lines[20_000:], ""))
		w.run("tine", "resume", "--state", store).exits(0)
		p, server := u.follow(w, u.today)
		u.note(w, server, 30)
		p.signal(syscall.SIGKILL)
		p.wait()
		if got := u.finish(w); !slices.Equal(got, want) {
			w.write("got", strings.Join(got, ""))
			w.write("want", strings.Join(want, ""))
			t.Fatalf("on %s, the results differ: %v", store, w.run("/usr/bin/diff", "got", "want"))
		}

		w.state("backup", "new.backup").exits(0)
		before := stores[store](w)
		w.run(u.old, "--input", "in.txt", "--drain").exits(1).says("upgrade Tine")
		w.run(u.oldTine, "state", "reset", "--topology", "upgrade", "--yes").exits(1).says("upgrade Tine")
		w.run(u.oldTine, "state", "restore", "new.backup", "--state", "other.db").exits(1).says("upgrade Tine")
		if before == "" || stores[store](w) != before {
			t.Errorf("the first release has changed %s", store)
		}
	}
}

// crashOldRelease kills it in the middle of a backlog, and again with events waiting in its inbox.
func (u upgrade) crashOldRelease(w workspace) {
	w.write("in.txt", strings.Join(u.lines[:20_000], ""))
	p, _ := u.follow(w, u.old)
	p.signal(syscall.SIGKILL)
	p.wait().exits(killed)

	p, server := u.follow(w, u.old)
	u.note(w, server, 10)
	u.post(w, server+"/pause", "")
	u.note(w, server, 20)
	p.signal(syscall.SIGKILL)
	p.wait().exits(killed)

	dump := func(name string) result { return w.run(u.oldTine, "state", "dump", "--table", name).exits(0) }
	if counted := dump("noted").table().sum(); counted > 55 {
		w.t.Fatalf("the inbox's events add up to %d, and ten should be waiting", counted)
	}
	for _, name := range []string{"tumbling", "sliding", "sessions", "interval", "as-of"} {
		if dump(name).stdout == "" {
			w.t.Fatalf("nothing is open in %s", name)
		}
	}
}
