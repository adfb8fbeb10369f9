//go:build unix

package interfaces

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/drpc/drpcpb"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/trident"
)

const callers = 4

// client reads the table events, and the query event, which looks up one row.
type client interface {
	get(ctx context.Context, id int64) (event, error)
	call(ctx context.Context, id int64) (event, error)
	// watch passes on each message's changes until visit returns false. The first message has none.
	watch(ctx context.Context, visit func([]change) bool) error
}

type change struct {
	Key   int64 `json:"key"`
	Value event `json:"value"`
}

// reply is Tine's over HTTP, and so the plain server's too.
type reply[T any] struct {
	TxID   uint64 `json:"txid"`
	Result T      `json:"result"`
}

type addresses struct{ http, grpc string }

// protocol connects a client to Tine's server, or to the plain one.
type protocol func(t testing.TB, to addresses, isTine bool) client

// serveTine calls gate before each record.
func serveTine(t testing.TB, in *input, gate func()) (*trident.Handle, addresses) {
	j := newJob(t)
	table := byID(j.events(in).Peek(func(event) { gate() }))
	trident.NewQuery(j.Topology, "event", func(ids trident.Stream[int64]) trident.Stream[event] {
		return trident.FoundValues(trident.StateQuery(trident.GroupBy(ids, func(id int64) int64 { return id }), table))
	})
	at := addresses{"127.0.0.1:" + redistest.FreePort(), "127.0.0.1:" + redistest.FreePort()}
	ports, err := drpc.Listen(at.http, at.grpc, drpc.Access{})
	must(t, err)
	t.Cleanup(ports.Close)
	ports.Open(quiet)
	h := j.start(t)
	t.Cleanup(func() { must(t, h.Close()) })
	ports.Serve(h)
	return h, at
}

// askOver asks for each event once, from several callers that each wait for their last answer.
func askOver(connect protocol, ask func(client, context.Context, int64) (event, error)) func(*testing.B, *input) programs {
	return func(b *testing.B, in *input) programs {
		h, tineAt := serveTine(b, in, func() {})
		must(b, h.CatchUp(b.Context()))
		plain, plainAt := servePlain(b, in)
		must(b, plain.follow(func([]change) error { return nil }))
		askAll := func(t *trial, c client) (all digest) {
			var each [callers]digest
			t.time(func() {
				group, ctx := errgroup.WithContext(t.Context())
				for caller := range callers {
					group.Go(func() (err error) {
						for id := caller; id < in.records && err == nil; id += callers {
							var e event
							e, err = ask(c, ctx, int64(id))
							each[caller].add(e.digest())
						}
						return err
					})
				}
				must(t, group.Wait())
			})
			for _, d := range each {
				all.add(d)
			}
			return all
		}
		return programs{
			want:  in.asEvents,
			tine:  func(t *trial) digest { return askAll(t, connect(t, tineAt, true)) },
			plain: func(t *trial) digest { return askAll(t, connect(t, plainAt, false)) },
		}
	}
}

// watchOver times from the subscription until the subscriber has every event. The input is read only once it has subscribed.
func watchOver(connect protocol) func(*testing.B, *input) programs {
	return func(_ *testing.B, in *input) programs {
		watchAll := func(t *trial, c client, subscribed func()) (all digest) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			defer subscribed()
			t.time(func() {
				must(t, c.watch(ctx, func(changes []change) bool {
					subscribed()
					for _, c := range changes {
						all.add(c.Value.digest())
					}
					return all.Count < uint64(in.records)
				}))
			})
			return all
		}
		return programs{
			want: in.asEvents,
			tine: func(t *trial) digest {
				subscribed := make(chan struct{})
				h, at := serveTine(t, in, sync.OnceFunc(func() { <-subscribed }))
				defer func() { must(t, h.Close()) }() // Or else it would fold during the next run.
				return watchAll(t, connect(t, at, true), sync.OnceFunc(func() { close(subscribed) }))
			},
			plain: func(t *trial) digest {
				_, at := servePlain(t, in)
				return watchAll(t, connect(t, at, false), func() {})
			},
		}
	}
}

// httpClient serves for both servers.
type httpClient struct {
	*http.Client
	base string
}

func overHTTP(t testing.TB, to addresses, _ bool) client {
	c := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	t.Cleanup(c.CloseIdleConnections)
	return httpClient{c, "http://" + to.http}
}

func (c httpClient) read(ctx context.Context, path string, use func(body io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+path, nil)
	if err != nil {
		return err
	}
	response, err := c.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return use(response.Body)
}

func getJSON[T any](ctx context.Context, c httpClient, path string, id int64) (T, error) {
	var r reply[T]
	err := c.read(ctx, path+strconv.FormatInt(id, 10), func(body io.Reader) error {
		data, err := io.ReadAll(body)
		return errors.Join(err, json.Unmarshal(data, &r))
	})
	return r.Result, err
}

func (c httpClient) get(ctx context.Context, id int64) (event, error) {
	return getJSON[event](ctx, c, "/tables/events/", id)
}

func (c httpClient) call(ctx context.Context, id int64) (event, error) {
	events, err := getJSON[[1]event](ctx, c, "/drpc/event/", id)
	return events[0], err
}

func (c httpClient) watch(ctx context.Context, visit func([]change) bool) error {
	return c.read(ctx, "/watch/tables/events", func(body io.Reader) error {
		for lines := bufio.NewReaderSize(body, bufferSize); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				return err
			}
			if data, ok := strings.CutPrefix(line, "data: "); ok {
				var r reply[[]change]
				if err := json.Unmarshal([]byte(data), &r); err != nil || !visit(r.Result) {
					return err
				}
			}
		}
	})
}

// overGRPC uses Tine's client for Tine, and the generated one for the plain server.
func overGRPC(t testing.TB, to addresses, isTine bool) client {
	if isTine {
		c, err := drpc.Dial(to.grpc, drpc.Credentials{})
		must(t, err)
		t.Cleanup(func() { must(t, c.Close()) })
		return tineClient{drpc.NewTable[int64, event](c, "events"), drpc.NewQuery[int64, [1]event](c, "event")}
	}
	conn, err := grpc.NewClient(to.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64<<20)))
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	return generatedClient{drpcpb.NewDRPCClient(conn)}
}

type tineClient struct {
	table drpc.Table[int64, event]
	query drpc.Query[int64, [1]event]
}

func (c tineClient) get(ctx context.Context, id int64) (event, error) {
	e, _, err := c.table.Get(ctx, id)
	return e, err
}

func (c tineClient) call(ctx context.Context, id int64) (event, error) {
	r, err := c.query.Call(ctx, id)
	return r.Result[0], err
}

func (c tineClient) watch(ctx context.Context, visit func([]change) bool) error {
	var changes []change
	for commit, err := range c.table.Watch(ctx) {
		changes = changes[:0]
		for _, row := range commit.Rows {
			changes = append(changes, change{row.Key, row.Value})
		}
		if err != nil || !visit(changes) {
			return err
		}
	}
	return nil
}

type generatedClient struct{ drpcpb.DRPCClient }

func onlyEvent(r *drpcpb.Reply, err error) (event, error) {
	var events [1]event
	if err == nil {
		err = json.Unmarshal([]byte(r.GetResult()), &events)
	}
	return events[0], err
}

func (c generatedClient) get(ctx context.Context, id int64) (event, error) {
	return onlyEvent(c.Get(ctx, &drpcpb.GetRequest{Table: "events", Keys: []string{strconv.FormatInt(id, 10)}}))
}

func (c generatedClient) call(ctx context.Context, id int64) (event, error) {
	return onlyEvent(c.Call(ctx, &drpcpb.CallRequest{Name: "event", Args: strconv.FormatInt(id, 10)}))
}

func (c generatedClient) watch(ctx context.Context, visit func([]change) bool) error {
	stream, err := c.WatchTable(ctx, &drpcpb.WatchTableRequest{Table: "events"})
	if err != nil {
		return err
	}
	for {
		r, err := stream.Recv()
		if err != nil {
			return err
		}
		var changes []change
		if err := json.Unmarshal([]byte(r.GetResult()), &changes); err != nil || !visit(changes) {
			return err
		}
	}
}
