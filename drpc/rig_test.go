package drpc_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

const loopback = "127.0.0.1:0"

type shape struct {
	Length int
	First  string
}

type explosive struct{}

func (explosive) MarshalJSON() ([]byte, error) { panic("in a marshaller") }

// rig is a word count behind real servers, with "the sea the sky" committed as txid 1.
type rig struct {
	*testing.T
	*tridenttest.Kit
	lines  *tridenttest.Feed[string]
	ports  *drpc.Ports
	client *drpc.Client
	// Each call of the query "risky" with "wait" reports when it has begun, and when its context has ended.
	begun, ended chan struct{}
}

func newRig(t *testing.T, access drpc.Access) *rig {
	t.Helper()
	r := &rig{T: t, lines: tridenttest.NewFeed("the sea the sky"), begun: make(chan struct{}, 1000), ended: make(chan struct{}, 1000)}
	r.Kit = tridenttest.Start(t, r.topology())
	var err error
	r.ports, err = drpc.Listen(loopback, loopback, access)
	must(t, err)
	r.ports.Open(slog.New(slog.DiscardHandler))
	r.ports.Serve(r.Handle())
	t.Cleanup(r.ports.Close)
	r.client = r.dial(r.ports.GRPC, drpc.Credentials{})
	return r
}

func (r *rig) topology() *trident.Topology {
	type text = trident.Stream[string]
	t := trident.New("test")
	words := trident.FlatMap(trident.From(t, "lines", r.lines), strings.FieldsSeq)
	deletes := func(word string) bool { return word[0] == '-' }
	counts := trident.PersistentAggregate(trident.GroupBy(words.Filter(func(w string) bool { return !deletes(w) }), ops.Self), "counts", ops.Count[string]())
	trident.Delete(counts, trident.GroupBy(words.Filter(deletes), func(word string) string { return word[1:] }))
	trident.PersistentAggregate(trident.GroupBy(words, func(w string) shape { return shape{len(w), w[:1]} }), "shapes", ops.ApproxDistinct[string]())

	byUser := trident.GroupBy(trident.NewInbox[payment](t, "payments").Events(), func(p payment) string { return p.User })
	trident.PersistentAggregate(byUser, "spent", ops.On(func(p payment) int64 { return p.Cents }, ops.Sum[int64]()))

	found := func(args text) trident.Stream[int64] {
		return trident.FoundValues(trident.StateQuery(trident.GroupBy(trident.FlatMap(args, strings.FieldsSeq), ops.Self), counts))
	}
	trident.NewQuery(t, "each", found)
	trident.NewQuery(t, "words", func(args text) trident.Stream[int64] { return trident.Aggregate(found(args), ops.Sum[int64]()) })
	trident.NewQuery(t, "most", func(args text) trident.Stream[int64] {
		return trident.Map(trident.Aggregate(found(args), ops.Max[int64]()), ops.Self)
	})
	trident.NewQuery(t, "echo", func(args text) text { return args })
	trident.NewQuery(t, "shape", func(args trident.Stream[shape]) trident.Stream[shape] { return args })
	trident.NewQuery(t, "number", func(args trident.Stream[int64]) trident.Stream[int64] { return args })
	trident.NewQuery(t, "risky", func(args text) trident.Stream[explosive] { return trident.Each(args, r.risk) })
	return t
}

func (r *rig) risk(ctx context.Context, arg string, emit func(explosive)) error {
	switch arg {
	case "panic":
		panic("boom")
	case "bad":
		return trident.BadRecord(errors.New("no such thing"))
	case "outage":
		return trident.Transient(errors.New("the database is down"))
	case "wait":
		r.begun <- struct{}{}
		<-ctx.Done()
		r.ended <- struct{}{}
	}
	emit(explosive{})
	return nil
}

func (r *rig) commit(line string) {
	r.Helper()
	r.lines.Add(line)
	r.Commit()
}

func (r *rig) dial(address string, c drpc.Credentials) *drpc.Client {
	r.Helper()
	client, err := drpc.Dial(address, c)
	must(r.T, err)
	r.Cleanup(func() { must(r.T, client.Close()) })
	return client
}

// request makes one for the rig's HTTP port. Each header is "Name: value".
func (r *rig) request(method, path, body string, headers ...string) *http.Request {
	r.Helper()
	req, err := http.NewRequestWithContext(r.Context(), method, "http://"+r.ports.HTTP+path, strings.NewReader(body))
	must(r.T, err)
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			req.Host = value
		} else {
			req.Header.Set(name, value)
		}
	}
	return req
}

func (r *rig) get(path string, headers ...string) reply {
	r.Helper()
	return r.do(http.DefaultClient, r.request(http.MethodGet, path, "", headers...))
}

func (r *rig) do(client *http.Client, req *http.Request) reply {
	r.Helper()
	resp, err := client.Do(req)
	must(r.T, err)
	body, err := io.ReadAll(resp.Body)
	must(r.T, errors.Join(err, resp.Body.Close()))
	return reply{r.T, req.URL.RequestURI(), resp.StatusCode, resp.Header, strings.TrimSuffix(string(body), "\n")}
}

type reply struct {
	t      *testing.T
	path   string
	status int
	header http.Header
	body   string
}

func (r reply) is(body string) {
	r.t.Helper()
	if r.status != http.StatusOK || r.body != body {
		r.t.Errorf("%.80s: got %d %.300s, want %s", r.path, r.status, r.body, body)
	}
}

func (r reply) has(status int, phrase string) {
	r.t.Helper()
	if r.status != status || !strings.Contains(r.body, phrase) {
		r.t.Errorf("%.80s: got %d %.300s, want %d with %q", r.path, r.status, r.body, status, phrase)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func failsWith(t *testing.T, err, kind error, phrase string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want an error of kind %v with %q", err, kind, phrase)
	}
}

func failure[T any](_ T, err error) error { return err }
