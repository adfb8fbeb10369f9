//go:build interop

package dashboard_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state/redis"
)

func TestInteropGroupsAreShownOnlyIfThereAreSeveral(t *testing.T) {
	t.Parallel()
	topology, _ := countLines(writeFile(t, filepath.Join(t.TempDir(), "lines"), "a\n"))
	h := startOn(t, topology, must(redis.Open(startRedis(t).URL()+"?groups=4")))
	p := visit(t, serve(t, h, drpc.Access{}))
	p.sees("#txid", "1")
	p.sees("#groups h3", must(h.Status(t.Context())).Workers[0].ID)
	p.sees("#groups h3", "4 groups")
	p.sees("#groups li:nth-child(4):last-child", "lag 0")

	p = visit(t, serve(t, startNotes(t).Handle, drpc.Access{}))
	p.sees("#workers", "leader")
	p.lacks("#store")
}

// withGroups returns the URL of a dashboard whose status has these groups.
func withGroups(t *testing.T, groups []query.GroupStatus) string {
	n := startNotes(t)
	paths := http.NewServeMux()
	paths.Handle("/", httputil.NewSingleHostReverseProxy(must(url.Parse(serve(t, n.Handle, drpc.Access{})))))
	paths.HandleFunc("/status", func(w http.ResponseWriter, _ *http.Request) {
		status := must(n.Status(t.Context()))
		status.Groups = groups
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(status) // The page may have gone.
	})
	proxy := httptest.NewServer(paths)
	t.Cleanup(proxy.Close)
	return proxy.URL + "/"
}

func TestInteropTheMostGroupsFitAndTheirOwnersStayText(t *testing.T) {
	t.Parallel()
	owners := []string{"380eae01", markup, longName}
	groups := make([]query.GroupStatus, 256)
	for i := range groups {
		groups[i] = query.GroupStatus{Number: i, Owner: owners[i%3], Bytes: int64(i) * 1e6, Behind: i}
	}
	p := visit(t, withGroups(t, groups))
	p.await(`document.querySelectorAll("#groups li").length === 256`)
	p.sees("#groups section:nth-child(1) h3", "86 groups · 11 GB")
	p.sees("#groups section:nth-child(2) h3", markup)
	p.sees(`#groups section:nth-child(1) li[title="Group 255: 255 MB, 255 commits to fold"]`, "255255 MBlag 255")
	p.sees(`#groups li[title="Group 0: size unknown, 0 commits to fold"]`, "0lag 0")
	for _, width := range []int64{1400, 380} {
		p.do(chromedp.EmulateViewport(width, 800))
		p.intact()
		p.await(`(([a, b]) => a.offsetTop === b.offsetTop)(document.querySelectorAll("#groups li"))`)
		p.await(`[...document.querySelectorAll("#groups li > *")].every(e => e.scrollWidth <= e.clientWidth)`)
	}
}
