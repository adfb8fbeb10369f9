package drpc_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident/cluster"
)

const (
	readToken = "a-token-that-only-reads"
	asReader  = "Authorization: Bearer " + readToken
	onlyRead  = "this token may only read"
)

var bothTokens = drpc.Access{Token: token, ReadToken: readToken}

func TestUnsafeReadTokensAreRefusedAtTheStart(t *testing.T) {
	_, clients := selfSigned(t)
	mutual := &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients}
	for _, c := range []struct {
		access drpc.Access
		phrase string
	}{
		{drpc.Access{ReadToken: readToken}, "needs a full token"},
		{drpc.Access{ReadToken: readToken, Insecure: true}, "needs a full token"},
		{drpc.Access{ReadToken: readToken, TLS: mutual}, "needs a full token"},
		{drpc.Access{Token: token, ReadToken: token}, "must differ"},
		{drpc.Access{Token: token, ReadToken: token + "-read"}, "must differ"},
		{drpc.Access{Token: readToken + "-full", ReadToken: readToken}, "must differ"},
		{drpc.Access{Token: token, ReadToken: "short"}, "read token must be at least 16"},
	} {
		err := failure(drpc.Listen(loopback, loopback, c.access))
		failsWith(t, err, batch.ErrInvalid, c.phrase)
		equal(t, strings.Contains(fmt.Sprint(err), c.access.ReadToken), false)
		failsWith(t, failure(drpc.NewServer(nil, c.access)), batch.ErrInvalid, c.phrase)
	}
}

func TestUncheckedSettingsLetNoReaderWrite(t *testing.T) {
	admit := func(access drpc.Access, sent string) codes.Code {
		return status.Code(access.AdmitGRPC(metadata.NewIncomingContext(t.Context(), metadata.Pairs("authorization", "Bearer "+sent))))
	}
	alone := drpc.Access{ReadToken: readToken, Insecure: true}
	equal(t, admit(alone, ""), codes.Unauthenticated)
	equal(t, admit(alone, readToken), codes.PermissionDenied)
	equal(t, admit(drpc.Access{Token: token, ReadToken: token}, token), codes.PermissionDenied)
	equal(t, admit(drpc.Access{Token: token}, ""), codes.Unauthenticated)
}

func TestReadTokenReadsAndChangesNothing(t *testing.T) {
	r := newRig(t, bothTokens)
	r.get("/drpc/words/the", asReader).is(`{"txid":1,"result":2}`)
	r.post("/drpc/words", "the", asReader).is(`{"txid":1,"result":2}`)
	r.get("/tables/counts/sea", asReader).is(`{"txid":1,"result":1}`)
	r.get("/tables/counts?prefix=sk", asReader).has(200, "sky")
	r.get("/drpc", asReader+"x").has(401, "missing or wrong")
	for _, path := range []string{"/inbox/payments", "/%69nbox/payments", "/inbox%2Fpayments", "/pause", "/%70ause", "/drpc/../pause"} {
		if got := r.post(path, `{"User":"ada","Cents":1}`, asReader); got.status == http.StatusOK {
			t.Errorf("a POST of %s got %s", path, got.body)
		}
	}
	equal(t, r.get("/status", asReader).header.Get("Tine-Access"), "read")
	equal(t, r.get("/status", "Authorization: Bearer "+token).header.Get("Tine-Access"), "")

	ctx := t.Context()
	reader := r.dial(r.ports.GRPC, drpc.Credentials{Token: readToken})
	for answer, err := range reader.Watch(ctx, query.Request{Op: query.Call, Name: "words", Args: "the"}) {
		must(t, err)
		equal(t, string(answer.Result), "2")
		break
	}
	failsWith(t, failure(reader.Append(ctx, query.Post{Inbox: "payments", Body: []byte(`{}`)})), query.ErrDenied, onlyRead)
	failsWith(t, reader.Backup(ctx, io.Discard), query.ErrDenied, onlyRead)
	failsWith(t, failure(reader.Pause(ctx)), query.ErrDenied, onlyRead)
	after, err := reader.Status(ctx)
	must(t, err)
	equal(t, after.State, query.Running)
	must(t, r.dial(r.ports.GRPC, drpc.Credentials{Token: token}).Backup(ctx, io.Discard))
}

func TestCertificateNeitherWidensNorYieldsToTheReadToken(t *testing.T) {
	pair, pool := selfSigned(t)
	access := bothTokens
	access.TLS = &tls.Config{Certificates: pair, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}
	r := newRig(t, access)
	certified := &tls.Config{RootCAs: pool, Certificates: pair}
	reader := r.dial(r.ports.GRPC, drpc.Credentials{Token: readToken, TLS: certified})
	must(t, failure(reader.Status(t.Context())))
	failsWith(t, failure(reader.Pause(t.Context())), query.ErrDenied, onlyRead)
	tokenless := r.dial(r.ports.GRPC, drpc.Credentials{TLS: certified})
	failsWith(t, failure(tokenless.Pause(t.Context())), query.ErrDenied, "missing or wrong")

	// A server of the user's may not ask for a certificate in the handshake.
	server, err := drpc.NewServer(r.Handle().Service(), access)
	must(t, err)
	own := httptest.NewServer(server)
	defer own.Close()
	req := r.request(http.MethodGet, "/drpc", "", asReader)
	req.URL.Host = own.Listener.Addr().String()
	r.do(own.Client(), req).has(401, "client certificate")
}

func TestAddedPathsAreRefusedToTheReadToken(t *testing.T) {
	r := &rig{T: t}
	var err error
	r.ports, err = drpc.Listen(loopback, "", bothTokens)
	must(t, err)
	defer r.ports.Close()
	r.ports.Handle("/", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "mine") }))
	r.ports.Open(slog.New(slog.DiscardHandler))
	for _, path := range []string{"/", "/new", "/metrics", "/status/more"} {
		r.get(path, asReader).has(403, onlyRead)
		r.get(path, "Authorization: Bearer "+token).is("mine")
	}
}

// grpcReads is written apart from the server's list, so that widening the read token takes two deliberate changes.
var grpcReads = []string{
	"/tine.drpc.v1.DRPC/List", "/tine.drpc.v1.DRPC/Call", "/tine.drpc.v1.DRPC/Get", "/tine.drpc.v1.DRPC/Scan",
	"/tine.drpc.v1.DRPC/WatchQuery", "/tine.drpc.v1.DRPC/WatchTable", "/tine.drpc.v1.Lifecycle/Status",
	grpc_health_v1.Health_Check_FullMethodName,
}

func TestReadTokenOnEveryGRPCMethod(t *testing.T) {
	r := newRig(t, bothTokens)
	worker, err := cluster.New(cluster.Config{Etcd: "http://127.0.0.1:1", Advertise: "127.0.0.1:1", Build: "test", Access: bothTokens})
	must(t, err) // No topology starts on it, so it dials nothing.
	defer worker.Close()

	t.Run("on the ports", func(t *testing.T) {
		ports, err := drpc.Listen("", loopback, bothTokens)
		must(t, err)
		defer ports.Close()
		var server *grpc.Server
		ports.Open(slog.New(slog.DiscardHandler), worker.Register, func(on grpc.ServiceRegistrar) { server = on.(*grpc.Server) })
		ports.Serve(r.Handle())
		walked := walkMethods(t, server, ports.GRPC)
		for _, method := range append([]string{"/tine.drpc.v1.Lifecycle/Stop", "/tine.cluster.v1.Tables/Get"}, grpcReads...) {
			equal(t, slices.Contains(walked, method), true)
		}
	})
	t.Run("on a server of the user's", func(t *testing.T) {
		mounted, err := drpc.NewServer(r.Handle().Service(), bothTokens)
		must(t, err)
		server := grpc.NewServer()
		mounted.Register(server)
		worker.Register(server)
		l, err := net.Listen("tcp", loopback)
		must(t, err)
		go func() { _ = server.Serve(l) }()
		defer server.Stop()
		equal(t, slices.Contains(walkMethods(t, server, l.Addr().String()), "/tine.drpc.v1.DRPC/Backup"), true)
	})
}

// walkMethods calls each method of a server with the read token, and returns their names.
func walkMethods(t *testing.T, server *grpc.Server, address string) (walked []string) {
	conn := connect(t, address)
	for service, info := range server.GetServiceInfo() {
		for _, m := range info.Methods {
			method := "/" + service + "/" + m.Name
			walked = append(walked, method)
			got := callEmpty(t, conn, method, readToken)
			refused := got.Code() == codes.PermissionDenied && strings.Contains(got.Message(), onlyRead)
			if refused == slices.Contains(grpcReads, method) || got.Code() == codes.Unauthenticated {
				t.Errorf("%s with the read token: %v", method, got)
			}
			wrong := callEmpty(t, conn, method, readToken+"x")
			if wrong.Code() != codes.Unauthenticated && method != grpc_health_v1.Health_Check_FullMethodName {
				t.Errorf("%s with a wrong token: %v", method, wrong)
			}
		}
	}
	return walked
}

// callEmpty sends an empty message, which is a valid request of any method, and waits for the first reply.
func callEmpty(t *testing.T, conn *grpc.ClientConn, method, token string) *status.Status {
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token))
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	must(t, err)
	_ = stream.SendMsg(&emptypb.Empty{}) // RecvMsg has any error.
	_ = stream.CloseSend()
	return status.Convert(stream.RecvMsg(&emptypb.Empty{}))
}
