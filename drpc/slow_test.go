package drpc_test

import (
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/drpc/drpcpb"
	"github.com/tine/tine/query"
)

// It waits out the servers' real patience, so the other tests run meanwhile.
func TestClientsThatStallAreCutOffAndOthersAreNot(t *testing.T) {
	t.Parallel()
	r := newRig(t, drpc.Access{})
	var stalled sync.WaitGroup
	for start, want := range map[string]string{
		"GET /drpc/words/the HTTP/1.1\r\nHo":                                           "",
		"POST /drpc/words HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nthe": "HTTP/1.1 408",
	} {
		conn, err := net.Dial("tcp", r.ports.HTTP)
		must(t, err)
		must(t, failure(io.WriteString(conn, start)))
		stalled.Go(func() {
			got, _ := io.ReadAll(conn)
			_ = conn.Close()
			if !strings.HasPrefix(string(got), want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
	patient := make(chan query.Reply[int], 1)
	next := pull(t, drpc.NewQuery[string, int](r.client, "words").Watch(t.Context(), "the"))
	next()
	go func() {
		reply, _ := drpc.NewQuery[string, int](r.client, "words").AtLeast(2).Call(t.Context(), "the")
		patient <- reply
	}()
	silent, err := connect(t, r.ports.GRPC).NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, drpcpb.DRPC_Call_FullMethodName)
	must(t, err)
	failsWith(t, silent.RecvMsg(&drpcpb.Reply{}), nil, "Canceled")
	stalled.Wait()

	r.commit("the")
	equal(t, <-patient, query.Reply[int]{TxID: 2, Result: 3})
	equal(t, next(), query.Reply[int]{TxID: 2, Result: 3})
}

func TestRepliesThatNobodyTakesAreBounded(t *testing.T) {
	r := newRig(t, drpc.Access{})
	// A stream that is not read takes no more than its window.
	conn, err := grpc.NewClient(r.ports.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10))
	must(t, err)
	large := query.Request{Op: query.Call, Name: "echo", Args: strings.Repeat("\x01", drpc.MaxRequest)} // JSON makes it 6 MiB.
	for range 43 {
		stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{}, drpcpb.DRPC_Call_FullMethodName)
		must(t, err)
		must(t, stream.SendMsg(&drpcpb.CallRequest{Name: large.Name, Args: large.Args}))
		must(t, failure(stream.Header()))
	}
	failsWith(t, failure(r.client.Ask(t.Context(), large)), query.ErrBusy, "yet to take")
	must(t, failure(r.client.Ask(t.Context(), query.Request{})))

	must(t, conn.Close())
	for errors.Is(failure(r.client.Ask(t.Context(), large)), query.ErrBusy) {
		runtime.GC()
	}
}
