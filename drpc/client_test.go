package drpc_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/query"
)

func pull[T any](t *testing.T, all iter.Seq2[T, error]) func() T {
	next, stop := iter.Pull2(all)
	t.Cleanup(stop)
	return func() T {
		t.Helper()
		value, err, _ := next()
		must(t, err)
		return value
	}
}

func TestTypedClientReads(t *testing.T) {
	r := newRig(t, drpc.Access{})
	ctx := t.Context()
	sum, err := drpc.NewQuery[string, int64](r.client, "words").Call(ctx, "the sea")
	must(t, err)
	equal(t, sum, query.Reply[int64]{TxID: 1, Result: 3})
	shapes, err := drpc.NewQuery[shape, []shape](r.client, "shape").Call(ctx, shape{1, "é"})
	must(t, err)
	equal(t, shapes.Result, []shape{{1, "é"}})
	most, err := drpc.NewQuery[string, *int64](r.client, "most").Call(ctx, "whale")
	must(t, err)
	equal(t, most.Result, nil)

	r.commit("s\xff")
	counts := drpc.NewTable[string, int64](r.client, "counts")
	for word, want := range map[string]int64{"the": 2, "whale": 0} {
		n, ok, err := counts.AtLeast(2).Get(ctx, word)
		must(t, err)
		equal(t, []any{n, ok}, []any{want, want > 0})
	}
	short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	failsWith(t, failure(counts.AtLeast(3).MultiGet(short, nil)), context.DeadlineExceeded, "")
	some, err := counts.MultiGet(ctx, []string{"the", "whale"})
	must(t, err)
	equal(t, some, query.Reply[map[string]int64]{TxID: 2, Result: map[string]int64{"the": 2}})
	first, err := counts.Page(ctx, query.Range[string]{Prefix: "s", Limit: 2})
	must(t, err)
	last, err := counts.Page(ctx, query.Range[string]{Prefix: "s", From: first.Next})
	must(t, err)
	equal(t, append(first.Rows, last.Rows...), []batch.Pair[string, int64]{{Key: "sea", Value: 1}, {Key: "sky", Value: 1}, {Key: "s\xff", Value: 1}})
	equal(t, last.Next, "")

	r.commit("\xfe")
	odd, err := drpc.NewTable[shape, int](r.client, "shapes").Page(ctx, query.Range[shape]{Prefix: shape{Length: 1}, Fields: 1})
	must(t, err)
	equal(t, odd.Rows, []batch.Pair[shape, int]{{Key: shape{1, "\xfe"}, Value: 1}})

	byShape := drpc.NewTable[shape, int](r.client, "shapes")
	for fields, rows := range map[int]int{1: 2, 2: 0} {
		page, err := byShape.Page(ctx, query.Range[shape]{Prefix: shape{Length: 3}, Fields: fields})
		must(t, err)
		equal(t, len(page.Rows), rows)
	}
	failsWith(t, failure(byShape.Page(ctx, query.Range[shape]{Prefix: shape{Length: 3}})), query.ErrArgument, "how many")
}

func TestTypedClientWatches(t *testing.T) {
	r := newRig(t, drpc.Access{})
	result := pull(t, drpc.NewQuery[string, int](r.client, "words").Watch(t.Context(), "the"))
	changes := pull(t, drpc.NewTable[string, int](r.client, "counts").Watch(t.Context()))
	equal(t, result(), query.Reply[int]{TxID: 1, Result: 2})
	equal(t, changes(), query.Changes[string, int]{TxID: 1})

	r.commit("-the")
	equal(t, result(), query.Reply[int]{TxID: 2})
	equal(t, changes(), query.Changes[string, int]{TxID: 2, Rows: []query.Change[string, int]{{Key: "the", Deleted: true}}})

	var many []string
	for i := range 1500 {
		many = append(many, fmt.Sprint(i))
	}
	r.commit(strings.Join(many, " "))
	a := changes()
	b := changes()
	equal(t, []any{a.TxID, a.More, b.TxID, b.More, len(a.Rows) + len(b.Rows)}, []any{batch.TxID(3), true, batch.TxID(3), false, 1500})
}

func TestClientErrorsHaveTheKindsOfTheServers(t *testing.T) {
	r := newRig(t, drpc.Access{})
	call := func(ctx context.Context, name, arg string) error {
		return failure(drpc.NewQuery[string, int](r.client, name).Call(ctx, arg))
	}
	ctx := t.Context()
	failsWith(t, call(ctx, "wrods", ""), query.ErrUnknown, `"words"`)
	failsWith(t, call(ctx, "number", "ten"), query.ErrArgument, "Expected: a whole number")
	failsWith(t, call(ctx, "words", "\xff"), query.ErrArgument, "UTF-8")
	failsWith(t, call(ctx, "words", strings.Repeat(" ", drpc.MaxRequest+1)), batch.ErrTooLarge, "1 MiB")
	failsWith(t, call(ctx, "words", strings.Repeat("k", 17000)), batch.ErrTooLarge, "16 KiB")
	failsWith(t, call(ctx, "risky", "outage"), batch.ErrTransient, "database is down")
	failsWith(t, call(ctx, "risky", "panic"), nil, "boom")
	failsWith(t, call(ctx, "risky", "marshal"), nil, "in a marshaller")
	failsWith(t, call(ctx, "each", "the"), nil, "does not fit")
	short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	failsWith(t, call(short, "risky", "wait"), context.DeadlineExceeded, "")

	r.ports.Close()
	failsWith(t, call(ctx, "words", ""), batch.ErrTransient, "")
}

func connect(t *testing.T, address string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	return conn
}

func listServices(t *testing.T, conn *grpc.ClientConn) (names []string, err error) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream, err := grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(ctx)
	must(t, err)
	_ = stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}})
	reply, err := stream.Recv()
	for _, service := range reply.GetListServicesResponse().GetService() {
		names = append(names, service.GetName())
	}
	return names, err
}

func TestReflectionNeedsAccessAndHealthDoesNot(t *testing.T) {
	names, err := listServices(t, connect(t, newRig(t, drpc.Access{}).ports.GRPC))
	must(t, err)
	equal(t, slices.Contains(names, "tine.drpc.v1.DRPC"), true)

	guarded := connect(t, newRig(t, drpc.Access{Token: token}).ports.GRPC)
	failsWith(t, failure(listServices(t, guarded)), nil, "Unauthenticated")
	health, err := grpc_health_v1.NewHealthClient(guarded).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	must(t, err)
	equal(t, health.GetStatus(), grpc_health_v1.HealthCheckResponse_SERVING)
}
