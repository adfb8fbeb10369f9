package drpc

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
)

// route is what an HTTP request asks for.
type route struct {
	query.Request
	watch bool
	// oneKey says that the result is a value, and not a list of one.
	oneKey  bool
	timeout time.Duration
}

func isQuery(path string) bool {
	kind, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return slices.Contains([]string{"/drpc", "/tables", "/watch", "/inbox"}, "/"+kind)
}

// splitPath takes a path apart as [/watch]/KIND/REST.
func splitPath(path string) (watch bool, kind, rest string) {
	path, watch = strings.CutPrefix(path, "/watch/")
	kind, rest, _ = strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return watch, kind, rest
}

// queryRoute returns a path without its names and arguments. The root lists the queries, as /drpc does.
func queryRoute(path string) string {
	watch, kind, _ := splitPath(path)
	if watch {
		return "/watch/" + kind
	}
	return "/" + cmp.Or(kind, "drpc")
}

// parseRoute splits the path by hand, since a ServeMux would clean the slashes and dots in an argument.
func parseRoute(w http.ResponseWriter, r *http.Request) (rt route, err error) {
	watch, kind, path := splitPath(r.URL.Path)
	name, rest, _ := strings.Cut(path, "/")
	rt = route{Request: query.Request{Name: name}, watch: watch}
	params, err := parseParams(r.URL.RawQuery)
	if err != nil || r.URL.ForceQuery {
		return rt, batch.Errorf(query.ErrArgument, `what follows the "?" is no list of parameters: in an argument, write "?" as %%3F`)
	}
	known := []string{"at_least", "after", "timeout"}
	methods := []string{http.MethodGet}
	switch {
	case kind != "drpc" && kind != "tables" && kind != "":
		return rt, batch.Errorf(query.ErrUnknown, "there is nothing at %.100q: "+
			"the paths are /drpc/QUERY/ARGS, /tables/TABLE/KEY, the same under /watch, and /inbox/INBOX. "+
			"With app.Main or drpc.Listen there are also /status and /history", r.URL.Path)
	case name == "":
		rt.Op = query.List
	case kind == "drpc":
		rt.Op = query.Call
		rt.Args = rest
		if rest == "" {
			methods = append(methods, http.MethodPost)
		}
	case rest != "":
		rt.Op = query.Get
		rt.Keys = []string{rest}
		rt.oneKey = true
	case params.Has("key"):
		rt.Op = query.Get
		rt.Keys = params["key"]
		params.Del("key")
	default:
		rt.Op = query.Scan
		known = append(known, "prefix", "fields", "since", "until", "from", "limit")
	}
	if !slices.Contains(methods, r.Method) {
		w.Header().Set("Allow", strings.Join(methods, ", "))
		return rt, batch.Errorf(errMethod, "this path takes only %s", strings.Join(methods, " or "))
	}
	for name, values := range params {
		if !slices.Contains(known, name) || len(values) > 1 {
			return rt, batch.Errorf(query.ErrArgument, `the parameter %.100q is out of place or repeated: `+
				`here it may be one of %q, a table's keys are key=A&key=B, and a "?" in an argument is %%3F`, name, known)
		}
		if err := rt.set(name, values[0]); err != nil {
			return rt, batch.Errorf(query.ErrArgument, "the parameter %s: %w", name, err)
		}
	}
	if r.Method == http.MethodPost {
		var body []byte
		body, err = readBody(w, r, MaxRequest)
		rt.Args = string(body)
	}
	return rt, err
}

// parseParams parses one parameter at a time, since url.ParseQuery allows fewer parameters than a request may have
// keys.
func parseParams(raw string) (url.Values, error) {
	all := url.Values{}
	for param := range strings.SplitSeq(raw, "&") {
		one, err := url.ParseQuery(param)
		if err != nil {
			return nil, err
		}
		for name, value := range one {
			all[name] = append(all[name], value...)
		}
	}
	return all, nil
}

func (rt *route) set(name, value string) (err error) {
	switch name {
	case "at_least":
		var txid uint64
		txid, err = strconv.ParseUint(value, 10, 64)
		rt.AtLeast = batch.TxID(txid)
	case "after":
		rt.After = query.Receipt(value)
	case "timeout":
		if rt.timeout, err = time.ParseDuration(value); err == nil && rt.timeout <= 0 {
			err = errors.New("it must be above zero")
		}
	case "prefix":
		rt.Range.Prefix = value
	case "fields":
		rt.Range.Fields, err = strconv.Atoi(value)
	case "since":
		rt.Range.Since, err = parseBound(value)
	case "until":
		rt.Range.Until, err = parseBound(value)
	case "from":
		rt.Range.From = value
	case "limit":
		rt.Range.Limit, err = strconv.Atoi(value)
	}
	return err
}

// parseBound reads a range's since or until, which may be empty.
func parseBound(value string) (time.Time, error) {
	if value == "" {
		return time.Time{}, nil
	}
	return text.Parse[time.Time](strings.ReplaceAll(value, " ", "+")) // An offset's plus reads as a space in a URL.
}

func formatBound(bound time.Time) string {
	if bound.IsZero() {
		return ""
	}
	return bound.UTC().Format(time.RFC3339Nano)
}

func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, oversized(limit)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, oversized(limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, batch.Errorf(errSlowClient, "the body did not arrive within %s", clientTimeout)
	case err != nil:
		return nil, batch.Errorf(query.ErrArgument, "the body is cut off: %w", err)
	}
	// The server keeps reading to detect a disconnect, and would mistake an expired deadline for one.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	return body, nil
}
