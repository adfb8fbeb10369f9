package messages_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/typepb"

	"github.com/tine/tine/connect/filesink"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/internal/etcdtest"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/cluster"
	"github.com/tine/tine/trident/tridenttest"
)

type (
	field  = typepb.Field
	change = ops.Change[*field]
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newField(n int32) *field { return &field{Number: n, Kind: typepb.Field_TYPE_BOOL, TypeUrl: "u"} }

// replace keeps the last message of each number.
func replace(fields trident.Stream[*field]) (trident.Grouped[int32, change], trident.Table[int32, *field]) {
	return trident.EachWithState(trident.GroupBy(fields, (*field).GetNumber), "fields",
		func(_ context.Context, s trident.State[int32, *field], f *field, emit func(change)) error {
			old, had := s.Get()
			s.Set(f)
			emit(change{Old: old, HasOld: had, New: f, HasNew: true})
			return nil
		})
}

func serveGRPC(t *testing.T, listener net.Listener, register func(*grpc.Server)) {
	server := grpc.NewServer()
	register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

func TestMessagesReachFilesAndClients(t *testing.T) {
	const shown = `{"kind":"TYPE_BOOL","number":1,"type_url":"u"}`
	topology, feed, dir := trident.New("messages"), tridenttest.NewFeed[*field](), t.TempDir()
	changes, table := replace(trident.From(topology, "in", feed))
	trident.Values(changes).To("files", filesink.JSONLines[change](dir))
	trident.NewQuery(topology, "field", func(n trident.Stream[int32]) trident.Stream[*field] {
		return trident.FoundValues(trident.StateQuery(trident.GroupBy(n, ops.Self), table))
	})
	k := tridenttest.Start(t, topology)
	feed.Add(newField(1), nil)
	k.Commit()
	k.Restart()
	feed.Add(&field{})
	k.Commit()

	server, err := drpc.NewServer(k.Handle().Service(), drpc.Access{})
	must(t, err)
	web := httptest.NewServer(server)
	defer web.Close()
	for _, path := range []string{"/drpc/field/1", "/tables/fields", "/tables/fields/1"} {
		response, err := web.Client().Get(web.URL + path)
		must(t, err)
		body, err := io.ReadAll(response.Body)
		must(t, err)
		must(t, response.Body.Close())
		if !strings.Contains(string(body), shown) {
			t.Errorf("%s gave %s", path, body)
		}
	}

	listener := listen(t)
	serveGRPC(t, listener, func(s *grpc.Server) { server.Register(s) })
	client, err := drpc.Dial(listener.Addr().String(), drpc.Credentials{})
	must(t, err)
	defer client.Close()
	if got, _, err := drpc.NewTable[int32, *field](client, "fields").Get(t.Context(), 1); err != nil || !proto.Equal(got, newField(1)) {
		t.Errorf("the client got %v, %v", got, err)
	}

	k.Drain()
	var lines string
	paths, _ := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		lines += string(text)
	}
	want := `{"new":` + shown + `,"has_old":false,"has_new":true}
{"has_old":false,"has_new":true}
{"new":{},"has_old":true,"has_new":true}
`
	if lines != want {
		t.Errorf("the files have\n%swant\n%s", lines, want)
	}
}

func TestMessagesMoveBetweenWorkers(t *testing.T) {
	const n = 500
	etcd := etcdtest.Start(t)
	store, err := redis.Open(redistest.Start(t).LossyURL())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	must(t, journal.Pause(t.Context(), store.Ledger("messages"), 1, true))

	topology, feed, sink := trident.New("messages"), tridenttest.NewFeed[*field](), tridenttest.NewSink[trident.Pair[int32, change]]()
	changes, table := replace(trident.From(topology, "in", feed))
	changes.To("out", sink)
	quiet := slog.New(slog.DiscardHandler)
	var h *trident.Handle
	for range 2 {
		listener := listen(t)
		worker, err := cluster.New(cluster.Config{Etcd: etcd.URL(), Advertise: listener.Addr().String(), Build: "1", Logger: quiet})
		must(t, err)
		t.Cleanup(worker.Close)
		serveGRPC(t, listener, func(s *grpc.Server) { worker.Register(s) })
		joined, err := trident.Start(t.Context(), topology, store, worker.Option(), trident.WithLogger(quiet))
		must(t, err)
		t.Cleanup(func() { _ = joined.Close() })
		h = joined
	}
	kafkatest.Eventually(t, func(ctx context.Context) error {
		status, err := h.Status(ctx)
		if err == nil && !slices.ContainsFunc(status.Workers, func(w query.WorkerStatus) bool { return w.Role == query.Follower }) {
			return fmt.Errorf("no worker follows: %+v", status.Workers)
		}
		return err
	})
	for i := range int32(n) {
		feed.Add(newField(i))
	}
	_, err = h.Resume(t.Context())
	must(t, err)
	kafkatest.Eventually(t, func(context.Context) error {
		if got := len(sink.Records()); got != n {
			return fmt.Errorf("the sink has %d records", got)
		}
		return nil
	})
	for _, c := range sink.Records() {
		stored, _, err := table.Get(t.Context(), h, c.Key)
		if want := newField(c.Key); err != nil || c.Value.Old != nil || !proto.Equal(c.Value.New, want) || !proto.Equal(stored, want) {
			t.Fatalf("got %v and %v, %v", c, stored, err)
		}
	}
}
