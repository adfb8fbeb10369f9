package dashboard_test

import (
	"io"
	"log/slog"
	"net/http"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/dashboard"
)

const token = "a-token-for-the-tests"

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// listen serves the dashboard, as yet with no topology.
func listen(t *testing.T, address string, access drpc.Access) *drpc.Ports {
	t.Helper()
	ports := must(drpc.Listen(address, "", access))
	dashboard.Mount(ports)
	ports.Open(quiet)
	t.Cleanup(ports.Close)
	return ports
}

func fetch(t *testing.T, method, url string, header http.Header) (*http.Response, string) {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, url, nil))
	request.Header = header
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	return response, string(must(io.ReadAll(response.Body)))
}

func TestFilesNeedNoTokenAndDataDoes(t *testing.T) {
	base := "http://" + listen(t, "127.0.0.1:0", drpc.Access{Token: token}).HTTP
	types := map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	for _, f := range must(os.ReadDir("site")) {
		url := base + strings.Replace("/dashboard/"+f.Name(), "dashboard/index.html", "", 1)
		response, body := fetch(t, http.MethodGet, url, nil)
		if response.StatusCode != http.StatusOK || body != string(must(os.ReadFile("site/"+f.Name()))) {
			t.Fatalf("%s: %s: %.100s", url, response.Status, body)
		}
		h := response.Header
		got, _, _ := strings.Cut(h.Get("Content-Type"), ";")
		if got == "" || got != types[path.Ext(f.Name())] || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s has the headers %v", url, h)
		}
		for _, want := range []string{
			"default-src 'none';", "script-src 'self';", "connect-src 'self';", "frame-ancestors 'none';", "trusted-types 'none'",
		} {
			if policy := h.Get("Content-Security-Policy"); !strings.Contains(policy, want) || strings.Contains(policy, "unsafe") {
				t.Errorf("%s has the policy %q, want %q in it and nothing unsafe", url, policy, want)
			}
		}
		again, _ := fetch(t, http.MethodGet, url, http.Header{"If-None-Match": {h.Get("ETag")}})
		if again.StatusCode != http.StatusNotModified || h.Get("Cache-Control") != "no-cache" {
			t.Errorf("%s is not revalidated: %s, with the headers %v", url, again.Status, h)
		}
	}
	for _, request := range []string{
		"GET /status", "GET /history", "POST /pause", "POST /resume", "GET /drpc", "GET /tables/counts",
		"POST /watch/drpc/words", "GET /dashboard/", "GET /dashboard/missing.js",
	} {
		method, url, _ := strings.Cut(request, " ")
		if response, body := fetch(t, method, base+url, nil); response.StatusCode != http.StatusUnauthorized {
			t.Errorf("%s with no token: %s: %s", request, response.Status, body)
		}
	}
}

func TestFilesNameOnlyEachOther(t *testing.T) {
	outside := regexp.MustCompile(`\w+://[^"'\s]+|(href=|src=|url\(|fetch\(|ask\()["'` + "`" + `]?/|@import ["u]`)
	reference := regexp.MustCompile(`"(?:dashboard|\.)/([^"]+)"`)
	named := map[string]bool{"index.html": true}
	files := must(os.ReadDir("site"))
	for _, f := range files {
		content := string(must(os.ReadFile("site/" + f.Name())))
		content = strings.ReplaceAll(content, `"http://www.w3.org/2000/svg"`, "") // A namespace is never fetched.
		if found := outside.FindString(content); found != "" {
			t.Errorf("%s has a URL that is not relative: %s", f.Name(), found)
		}
		for _, match := range reference.FindAllStringSubmatch(content, -1) {
			named[match[1]] = true
		}
	}
	for _, f := range files {
		if !named[f.Name()] {
			t.Errorf("nothing uses %s", f.Name())
		}
		delete(named, f.Name())
	}
	if len(named) > 0 {
		t.Errorf("these are missing: %v", named)
	}
}
