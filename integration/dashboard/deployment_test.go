//go:build interop

package dashboard_test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/certtest"
	"github.com/tine/tine/internal/dashboard"
	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/cluster"
)

// behindProxy returns a URL with a path prefix that leads to another.
func behindProxy(t *testing.T, target string) string {
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(target)))
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.StripPrefix("/behind/proxy", forward))
	t.Cleanup(proxy.Close)
	return proxy.URL + "/behind/proxy/"
}

// usesAll makes each kind of request: a status, a page of a table, a stream of events and a change.
func (p page) usesAll(n *notes) {
	p.t.Helper()
	n.commit(note{Key: "ada", Amount: 40}, note{Key: "bob", Amount: 1})
	p.sees("#level", "Healthy")
	p.open("tables", "sums")
	p.enter("#prefix", "a")
	p.sees("#rows tbody tr:only-child", "40")
	p.do(chromedp.Reload())
	p.sees("#rows tbody tr:only-child", "40")
	p.open("queries", "sum")
	p.enter("#argument", "ada")
	p.sees("#result", "40")
	n.commit(note{Key: "ada", Amount: 2})
	p.sees("#result", "42")
	p.press("#pause")
	p.sees("#level", "Halted")
}

func TestInteropEverythingWorksBehindAPathPrefix(t *testing.T) {
	t.Parallel()
	n, ports := startNotes(t), listen(t, "127.0.0.1:0", drpc.Access{})
	ports.Serve(n.Handle)
	p := visit(t, behindProxy(t, "http://"+ports.HTTP), "status of 502", "net::ERR_")
	p.usesAll(n)
	ports.Close()
	p.sees("#diagnosis-text", "a proxy answers with HTTP status 502")
	p.sees("#old", "Not live")
}

func TestInteropEverythingWorksOverTLS(t *testing.T) {
	t.Parallel()
	pair := must(tls.LoadX509KeyPair(certtest.Write(t)))
	access := drpc.Access{Token: token, TLS: &tls.Config{Certificates: []tls.Certificate{pair}}}
	n, ports := startNotes(t), listen(t, "127.0.0.1:0", access)
	ports.Serve(n.Handle)
	key := sha256.Sum256(pair.Leaf.RawSubjectPublicKeyInfo)
	trusted := chromedp.Flag("ignore-certificate-errors-spki-list", base64.StdEncoding.EncodeToString(key[:]))
	p := visitWith(t, []chromedp.ExecAllocatorOption{trusted}, "https://"+ports.HTTP+"/", "status of 401")
	p.enter("#token", token)
	p.usesAll(n)
}

// worker is one of a cluster that counts lines.
type worker struct {
	handle *trident.Handle
	ports  *drpc.Ports
	crash  func()
}

func join(t *testing.T, etcd *etcdtest.Server, server *redistest.Server, pattern string) worker {
	ports := must(drpc.Listen("127.0.0.1:0", "127.0.0.1:0", drpc.Access{}))
	member := must(cluster.New(cluster.Config{Etcd: etcd.URL(), Advertise: ports.GRPC, Build: "test", Logger: quiet}))
	dashboard.Mount(ports)
	ports.Open(quiet, member.Register)
	topology, _ := countLines(pattern)
	store := openRedis(server)
	ctx, cancel := context.WithCancel(t.Context())
	h := must(trident.Start(ctx, topology, store, member.Option(), trident.WithLogger(quiet)))
	ports.Serve(h)
	crash := sync.OnceFunc(func() {
		cancel()
		_ = h.Wait() // That it was cancelled is no news.
		member.Close()
		ports.Close()
		if err := store.Close(); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(crash)
	return worker{h, ports, crash}
}

func TestInteropAFollowersPageOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	etcd, server, dir := etcdtest.Start(t), startRedis(t), t.TempDir()
	writeFile(t, filepath.Join(dir, "1.log"), "whale\n")
	first := join(t, etcd, server, filepath.Join(dir, "*.log"))
	second := join(t, etcd, server, filepath.Join(dir, "*.log"))
	p := visit(t, "http://"+second.ports.HTTP+"/", "status of 503")
	const leader = "#workers tr:has(.pill.leader)"
	p.sees(leader, first.ports.GRPC)
	p.sees("#workers tr:not(:has(.pill.leader))", second.ports.GRPC)
	p.sees("#about", "2 workers")

	first.crash()
	writeFile(t, filepath.Join(dir, "2.log"), "sea\nwhale\n")
	p.sees(leader, second.ports.GRPC)
	p.sees("#about", "1 worker")
	p.sees("#level", "Healthy")
	p.lacks("#old, .old")
	if err := second.handle.CatchUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	p.open("tables", "counts")
	p.sees("#rows tbody", "sea1whale2")
	p.press("#pause")
	p.sees("#level", "Halted")
}
