//go:build unix

package integration

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func (w workspace) request(method, url string, header ...string) (int, string) {
	w.t.Helper()
	request, err := http.NewRequestWithContext(w.t.Context(), method, url, nil)
	w.must(err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	reply, err := http.DefaultClient.Do(request)
	w.must(err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	w.must(err)
	return reply.StatusCode, string(body)
}

func TestTheOperatorsPathsFollowTheAccessRules(t *testing.T) {
	t.Parallel()
	const token = "0123456789abcdef"
	w := newWorkspace(t)
	w.write("a.txt", "to be\nor not\n")
	p := w.start("wordcount", "--input", "a.txt", "--http", "127.0.0.1:0", "--token", token, "--pprof", "--log", "json")
	p.awaitLog("serving the dashboard")
	base := regexp.MustCompile(`"url":"(.*?)/"`).FindStringSubmatch(p.stderr.String())[1]
	bearer := []string{"Authorization", "Bearer " + token}
	w.request("GET", base+"/drpc/words/be?at_least=1", bearer...)
	for _, c := range []struct{ method, path, shows string }{
		{"GET", "/metrics", `tine_step_records_total{component="1",kind="stage",step="GroupBy",topology="wordcount"} 4`},
		{"GET", "/metrics", "\ngo_goroutines "},
		{"GET", "/status", `"diagnosis":{"level":"healthy"`},
		{"GET", "/history", "["},
		{"POST", "/pause", `"state":"paused"`},
		{"POST", "/resume", `"state":"running"`},
		{"GET", "/debug/pprof/goroutine?debug=1", "goroutine profile"},
		{"GET", "/debug/pprof/profile?seconds=1", "\x1f\x8b"},
	} {
		anonymous, _ := w.request(c.method, base+c.path)
		foreign, _ := w.request(c.method, base+c.path, append(bearer, "Origin", "https://example.com")...)
		if code, body := w.request(c.method, base+c.path, bearer...); anonymous != 401 || foreign != 403 || code != 200 || !strings.Contains(body, c.shows) {
			t.Errorf("%s: %d with no token, %d from another page, and else %d %.3000s", c.path, anonymous, foreign, code, body)
		}
	}
	for path, want := range map[string]int{"/": 200, "/healthz": 200, "/readyz": 200, "/nothing": 401} {
		if code, _ := w.request("GET", base+path); code != want {
			t.Errorf("%s with no token: %d", path, code)
		}
	}
	if code, _ := w.request("GET", base+"/pause", bearer...); code != 405 {
		t.Errorf("a GET of /pause: %d", code)
	}
	p.signal(syscall.SIGTERM)
	for line := range strings.Lines(p.wait().exits(0).says(`"msg":"paused"`).stderr) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the log has %q", line)
		}
	}
}

func TestProfilesNeedTheirFlag(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "")
	p := w.start("wordcount", "--input", "a.txt", "--http", "127.0.0.1:0")
	p.awaitLog("serving queries")
	if code, _ := w.request("GET", "http://"+servingAt.FindStringSubmatch(p.stderr.String())[1]+"/debug/pprof/heap"); code != 404 {
		t.Errorf("got %d", code)
	}
}

func TestLogFlags(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("a.txt", "a\n")
	w.drain("wordcount", "--log", "xml").exits(2).says("text or json")
	w.drain("wordcount", "--log", "json", "--state", "a.txt").exits(1).says(`"level":"ERROR","msg":"failed"`)
	w.drain("wordcount", "--log", "text", "--http", "127.0.0.1:0").exits(0).says("level=INFO")
	if r := w.drain("wordcount", "--log-level", "warn", "--http", "127.0.0.1:0").exits(0); r.stderr != "" {
		t.Errorf("it logged %q", r.stderr)
	}
}
