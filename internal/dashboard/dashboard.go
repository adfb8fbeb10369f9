// Package dashboard is the web page that shows a running topology. Its files hold no data:
// the page asks the query server for all that it shows, under that server's access rules.
package dashboard

import (
	"embed"
	"net/http"

	"github.com/tine/tine/drpc"
)

//go:embed site
var site embed.FS

// Mount adds the dashboard to an HTTP server that has yet to be opened.
func Mount(ports *drpc.Ports) {
	ports.HandleOpenly("GET /{$}", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, site, "site/index.html") }))
}
