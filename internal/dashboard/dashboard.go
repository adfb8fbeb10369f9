package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"

	"github.com/tine/tine/drpc"
)

//go:embed site
var site embed.FS

// policy lets the page load only its own files. With Trusted Types and no policy that
// makes them, the browser also refuses to turn any string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes stands in for package mime, whose answers depend on the machine.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Mount adds the dashboard to an HTTP server that has yet to be opened: the page at /,
// and its other files under /dashboard/.
func Mount(ports *drpc.Ports) {
	files, _ := site.ReadDir("site") // It is embedded.
	for _, f := range files {
		pattern := "GET /dashboard/" + f.Name()
		if f.Name() == "index.html" {
			pattern = "GET /{$}"
		}
		ports.HandleOpenly(pattern, file(f.Name()))
	}
}

func file(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		content, _ := site.ReadFile("site/" + name) // Mount has listed it.
		h := w.Header()
		h.Set("Content-Type", contentTypes[path.Ext(name)])
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-cache") // The next build may answer at the same address.
		h.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}
}
