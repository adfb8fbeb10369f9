package cluster

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/tine/tine/internal/cluster/clusterpb"
)

// Network carries calls between processes. Package grpcnet has the real one, and the simulation another.
// A process that is frozen or cut off fails its calls within seconds, at both ends, however quiet they are.
type Network interface {
	// Conn returns the way to the process at an address. Only its calls can fail.
	Conn(address string) grpc.ClientConnInterface
	// Serve has a server take the calls of other processes. nil refuses them.
	Serve(*Server)
}

// calleeKey is the metadata that has the ID of the worker that a call is meant for.
const calleeKey = "tine-worker"

// Peers makes calls to other workers. They fail with the error that the other has
// returned, with the cause of their context's end, or with [ErrUnreached].
type Peers struct{ Network Network }

// Worker returns a client of a member's Worker service.
func (p Peers) Worker(m Member) clusterpb.WorkerClient { return clusterpb.NewWorkerClient(p.to(m)) }

// Tables returns a client of a member's Tables service.
func (p Peers) Tables(m Member) clusterpb.TablesClient { return clusterpb.NewTablesClient(p.to(m)) }

// Leader returns a client of a member's Leader service.
func (p Peers) Leader(m Member) clusterpb.LeaderClient { return clusterpb.NewLeaderClient(p.to(m)) }

// Vetting returns a client of a member's Vetting service.
func (p Peers) Vetting(m Member) clusterpb.VettingClient { return clusterpb.NewVettingClient(p.to(m)) }

func (p Peers) to(m Member) peer { return peer{p.Network.Conn(m.Address), m} }

type peer struct {
	conn   grpc.ClientConnInterface
	member Member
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
	member Member
}

func (s peerStream) RecvMsg(m any) error {
	return fromStatus(s.ctx, s.member, s.ClientStream.RecvMsg(m))
}
