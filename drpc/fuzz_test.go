package drpc

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tine/tine/query"
)

func routeOf(target string) (route, error) {
	u, err := url.ParseRequestURI(target)
	if err != nil {
		return route{}, query.ErrArgument
	}
	return parseRoute(httptest.NewRecorder(), &http.Request{Method: http.MethodGet, URL: u})
}

func FuzzRoute(f *testing.F) {
	for _, seed := range []string{"/drpc/words/a/../b?at_least=3&timeout=1s", "/watch/tables/t?key=a&key=%ff", "/tables/t?prefix=a&fields=1&from=b&limit=2", "/drpc/?", "//"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		switch rt, err := routeOf(text); {
		case err != nil && !errors.Is(err, query.ErrArgument) && !errors.Is(err, query.ErrUnknown):
			t.Fatalf("an error of another kind: %v", err)
		case err == nil && (rt.timeout < 0 || strings.Contains(rt.Name, "/") || rt.Op == query.Get && len(rt.Keys) == 0):
			t.Fatalf("the route is %+v", rt)
		}

		// Any text arrives as it was sent.
		if rt, err := routeOf("/drpc/q/" + url.PathEscape(text)); err != nil || rt.Op != query.Call || rt.Name != "q" || rt.Args != text {
			t.Fatalf("as an argument: %+v, %v", rt, err)
		}
		if rt, err := routeOf("/watch/tables/t?key=a&key=" + url.QueryEscape(text)); err != nil || !rt.watch || !slices.Equal(rt.Keys, []string{"a", text}) {
			t.Fatalf("as a key: %+v, %v", rt, err)
		}
	})
}
