//go:build unix

package integration

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const (
	fullToken = "a-token-that-may-do-all"
	readToken = "a-token-that-only-reads"
)

// pathsInSource returns each path that the packages with HTTP handlers spell out. A ServeMux cannot list its patterns,
// and the routes of queries are in none.
func (w workspace) pathsInSource() (paths []string) {
	w.t.Helper()
	literal := regexp.MustCompile(`"(?:[A-Z]+ )?(/[a-z][^"\s:]*)"`) // The names of the runtime's metrics have a colon.
	for _, dir := range []string{"drpc", "trident/app", "internal/dashboard"} {
		files, err := filepath.Glob(filepath.Join("..", dir, "*.go"))
		w.must(err)
		for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			source, err := os.ReadFile(file)
			w.must(err)
			for _, match := range literal.FindAllSubmatch(source, -1) {
				paths = append(paths, strings.TrimSuffix(string(match[1]), "/"))
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func TestReadTokenOnEveryHTTPRoute(t *testing.T) {
	t.Parallel()
	const every = "GET POST PUT PATCH DELETE"
	routes := map[string]struct{ rest, allowed string }{
		"/drpc":         {"/words", "GET POST"},
		"/tables":       {"/counts", "GET"},
		"/watch":        {"/inbox/events", ""},
		"/watch/drpc":   {"/words", "GET POST"},
		"/watch/tables": {"/counts", "GET"},
		"/inbox":        {"/events", ""},
		"/status":       {"", "GET"},
		"/history":      {"", "GET"},
		"/metrics":      {"", "GET"},
		"/dashboard":    {"/main.js", "GET"},
		"/healthz":      {"", every},
		"/readyz":       {"", every},
		"/pause":        {"", ""},
		"/resume":       {"", ""},
		"/erase":        {"", ""},
		"/redrive":      {"", ""},
		"/debug/pprof":  {"/heap", ""},
	}
	w := newWorkspace(t)
	w.write("a.txt", "the\n")
	_, address, _ := w.serve("wordcount", "--input", "a.txt", "--pprof", "--token", fullToken, "--read-token", readToken)
	paths := w.pathsInSource()
	if len(paths) != len(routes) {
		t.Errorf("the source has the paths %q, and this test has %d", paths, len(routes))
	}
	for _, path := range paths {
		route, known := routes[path]
		if !known {
			t.Errorf("say in this test what the read token may do at %s", path)
		}
		for method := range strings.FieldsSeq(every) {
			want := http.StatusForbidden
			if strings.Contains(route.allowed, method) {
				want = http.StatusOK
			}
			request, err := http.NewRequestWithContext(t.Context(), method, "http://"+address+path+route.rest, nil)
			w.must(err)
			request.Header.Set("Authorization", "Bearer "+readToken)
			reply, err := http.DefaultClient.Do(request)
			w.must(err)
			w.must(reply.Body.Close()) // The body of a watch has no end.
			if reply.StatusCode != want {
				t.Errorf("%s %s: got %d, want %d", method, request.URL.Path, reply.StatusCode, want)
			}
		}
	}
}

func TestTineWithTheReadToken(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.run("reach", "--read-token", readToken).exits(2).says("needs a full token")
	w.run("reach", "--read-token", readToken, "--token", readToken).exits(2).says("must differ")

	server, _, owner := w.with("TINE_TOKEN="+fullToken, "TINE_READ_TOKEN="+readToken+"\n").serve("reach", "--log-level", "debug")
	reader := owner.with("TINE_TOKEN=" + readToken)
	reader.run("tine", "query").exits(0)
	for _, command := range []string{"pause", "resume", "rebalance", "stop", "state backup b.backup"} {
		reader.run("tine", strings.Fields(command)...).exits(1).says("this token may only read", "needs the full token")
	}
	w.lacks("b.backup")
	reader.run("tine", "status", "--json").exits(0).shows(`"running"`)
	owner.run("tine", "pause").exits(0)

	server.signal(syscall.SIGTERM)
	for _, r := range []result{server.wait().exits(0), owner.run("reach", "--help")} {
		if strings.Contains(r.stdout+r.stderr, readToken) {
			t.Errorf("the read token shows in %v", r)
		}
	}
}
