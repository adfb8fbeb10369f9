package rpc

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/engine"
	"github.com/tine/tine/internal/rpc/clusterpb"
)

// Transport carries calls between processes. Package grpcnet has the real one, and the simulation another.
// A process that is frozen or cut off fails its calls within seconds, at both ends, however quiet they are.
type Transport interface {
	// Conn returns the way to the process at an address. Only its calls can fail. If the address refuses
	// the connection, their error is a [cluster.ErrGone].
	Conn(address string) grpc.ClientConnInterface
	// Serve has a server take the calls of other processes. nil refuses them.
	Serve(*Server)
}

// calleeKey is the metadata that has the ID of the worker that a call is meant for.
const calleeKey = "tine-worker"

// Peers is an [engine.Network]. Its calls fail with the error that the other worker has
// returned, with the cause of their context's end, or with [cluster.ErrUnreached].
type Peers struct{ Transport Transport }

// Serve has the parts of a worker take the calls of the others. nil refuses them.
func (p Peers) Serve(parts *engine.Parts) {
	if parts == nil {
		p.Transport.Serve(nil)
		return
	}
	s := NewServer(parts.Self)
	clusterpb.RegisterVettingServer(s, vettingService{vetter: parts.Vetter})
	clusterpb.RegisterWorkerServer(s, workerService{worker: parts.Worker})
	clusterpb.RegisterTablesServer(s, tablesService{tables: parts.Tables})
	clusterpb.RegisterLeaderServer(s, leaderService{client: parts.Leader})
	p.Transport.Serve(s)
}

// Conn returns the way to a worker's services.
func (p Peers) Conn(m cluster.Member) grpc.ClientConnInterface {
	return peer{p.Transport.Conn(m.Address), m}
}

type peer struct {
	conn   grpc.ClientConnInterface
	member cluster.Member
}

// address returns the context for a call. It leaves out a deadline, which the other end would report
// as an error of its own, and metadata, which may be that of a user's request.
func (p peer) address(ctx context.Context) context.Context {
	return metadata.NewOutgoingContext(noDeadline{ctx}, metadata.Pairs(calleeKey, p.member.ID))
}

type noDeadline struct{ context.Context }

func (noDeadline) Deadline() (time.Time, bool) { return time.Time{}, false }

func (p peer) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return fromStatus(ctx, p.member, p.conn.Invoke(p.address(ctx), method, request, reply, options...))
}

func (p peer) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := p.conn.NewStream(p.address(ctx), desc, method, options...)
	if err != nil {
		return nil, fromStatus(ctx, p.member, err)
	}
	return peerStream{stream, ctx, p.member}, nil
}

// peerStream leaves the errors of SendMsg as they are, since RecvMsg has their cause.
type peerStream struct {
	grpc.ClientStream
	ctx    context.Context
	member cluster.Member
}

func (s peerStream) RecvMsg(m any) error {
	return fromStatus(s.ctx, s.member, s.ClientStream.RecvMsg(m))
}
