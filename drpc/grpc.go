package drpc

import (
	"cmp"
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc/drpcpb"
	"github.com/tine/tine/query"
)

// Register adds the service tine.drpc.v1.DRPC to a gRPC server.
func (s *Server) Register(on grpc.ServiceRegistrar) {
	drpcpb.RegisterDRPCServer(on, grpcService{server: s})
}

type grpcService struct {
	drpcpb.UnimplementedDRPCServer
	server *Server
}

// AdmitGRPC returns the status with which to refuse the caller of a gRPC handler, or nil. It refuses the read token
// to every method that is not one of Tine's reads.
func (a Access) AdmitGRPC(ctx context.Context) error { return toStatus(a.admitGRPC(ctx)) }

func (a Access) admitGRPC(ctx context.Context) error { return a.admit(callerOf(ctx)) }

func callerOf(ctx context.Context) (c caller) {
	c.call, _ = grpc.Method(ctx) // A call with no name is no read.
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		c.authorization = values[0]
	}
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		c.local = isLocal(p.Addr.Network(), p.Addr.String())
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			c.tls = &info.State
		}
	}
	return c
}

func toReply(a query.Answer) *drpcpb.Reply {
	return &drpcpb.Reply{Txid: uint64(a.TxID), Result: string(a.Result), Next: a.Next, More: a.More}
}

// admit checks the caller of a read, and reserves the read's memory.
func (g grpcService) admit(ctx context.Context, r query.Request) (*reservation, error) {
	markRequestRead(ctx)
	if err := g.server.access.admitGRPC(ctx); err != nil {
		return nil, err
	}
	return g.server.readBytes.tryReserve(readCost(sizeOf(r)))
}

func (g grpcService) ask(ctx context.Context, r query.Request) (reply *drpcpb.Reply, err error) {
	held, err := g.admit(ctx, r)
	if err == nil {
		defer held.release()
		err = g.server.ask(ctx, r, func(a query.Answer) error {
			if len(a.Result) > countedBytes && g.server.unsent.Load() > maxUnsent {
				return batch.Errorf(query.ErrBusy, "clients have yet to take %d MiB of replies: try again shortly", maxUnsent>>20)
			}
			reply = toReply(a)
			return nil
		})
	}
	return reply, toStatus(err)
}

func (g grpcService) watch(stream grpc.ServerStreamingServer[drpcpb.Reply], r query.Request) error {
	ctx := stream.Context()
	held, err := g.admit(ctx, r)
	if err != nil {
		return toStatus(err)
	}
	defer held.release()
	return toStatus(g.server.watch(ctx, r, func(a query.Answer) error { return stream.Send(toReply(a)) }))
}

// readRequest is a gRPC request that can wait for a txid or a receipt.
type readRequest interface {
	GetAtLeast() uint64
	GetAfter() string
}

// withWait returns r, set to wait for what the gRPC request names.
func withWait(r query.Request, from readRequest) query.Request {
	r.AtLeast = batch.TxID(from.GetAtLeast())
	r.After = query.Receipt(from.GetAfter())
	return r
}

func callRequest(r *drpcpb.CallRequest) query.Request {
	return withWait(query.Request{Op: query.Call, Name: r.GetName(), Args: r.GetArgs()}, r)
}

func (g grpcService) List(ctx context.Context, r *drpcpb.ListRequest) (*drpcpb.Reply, error) {
	return g.ask(ctx, withWait(query.Request{Op: query.List}, r))
}

func (g grpcService) Call(ctx context.Context, r *drpcpb.CallRequest) (*drpcpb.Reply, error) {
	return g.ask(ctx, callRequest(r))
}

func (g grpcService) Get(ctx context.Context, r *drpcpb.GetRequest) (*drpcpb.Reply, error) {
	return g.ask(ctx, withWait(query.Request{Op: query.Get, Name: r.GetTable(), Keys: r.GetKeys()}, r))
}

func (g grpcService) Scan(ctx context.Context, r *drpcpb.ScanRequest) (*drpcpb.Reply, error) {
	within := query.Range[string]{Prefix: r.GetPrefix(), Fields: int(r.GetFields()), From: r.GetFrom(), Limit: int(r.GetLimit())}
	since, badSince := parseBound(r.GetSince())
	until, badUntil := parseBound(r.GetUntil())
	if err := cmp.Or(g.server.access.admitGRPC(ctx), badSince, badUntil); err != nil {
		return nil, toStatus(err)
	}
	within.Since = since
	within.Until = until
	return g.ask(ctx, withWait(query.Request{Op: query.Scan, Name: r.GetTable(), Range: within}, r))
}

func (g grpcService) WatchQuery(r *drpcpb.CallRequest, stream grpc.ServerStreamingServer[drpcpb.Reply]) error {
	return g.watch(stream, callRequest(r))
}

func (g grpcService) WatchTable(r *drpcpb.WatchTableRequest, stream grpc.ServerStreamingServer[drpcpb.Reply]) error {
	return g.watch(stream, withWait(query.Request{Op: query.Scan, Name: r.GetTable()}, r))
}
