package rpc

import (
	"context"

	"google.golang.org/grpc"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/rpc/clusterpb"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/internal/worker"
)

type workerService struct {
	clusterpb.UnimplementedWorkerServer
	worker *worker.Worker
}

// Dismiss implements [engine.Network].
func (p Peers) Dismiss(ctx context.Context, m cluster.Member, epoch batch.Epoch, d worker.Dismissal) error {
	request := &clusterpb.DismissRequest{Epoch: epochToProto(epoch), Health: healthToProto(d.Health), Cause: shortErrorToProto(d.Cause)}
	_, err := clusterpb.NewWorkerClient(p.Conn(m)).Dismiss(ctx, request)
	return err
}

func (s workerService) Dismiss(ctx context.Context, request *clusterpb.DismissRequest) (*clusterpb.Empty, error) {
	d := worker.Dismissal{Health: healthFromProto(request.GetHealth()), Cause: errorFromProto(request.GetCause())}
	return &clusterpb.Empty{}, s.worker.Dismiss(ctx, epochFromProto(request.GetEpoch()), d)
}

// Link implements [worker.Peers].
func (p Peers) Link(ctx context.Context, to cluster.Member, epoch batch.Epoch, component string) (tasks.Link, error) {
	stream, err := clusterpb.NewWorkerClient(p.Conn(to)).Send(ctx)
	if err != nil {
		return nil, cluster.Unreached(to, err)
	}
	_ = stream.Send(&clusterpb.Frame{Epoch: epochToProto(epoch), Component: component}) // Wait says why not.
	return &link{to: to, stream: stream}, nil
}

// link is a call of Send.
type link struct {
	to      cluster.Member
	stream  grpc.BidiStreamingClient[clusterpb.Frame, clusterpb.Empty]
	sending wait.Lock
}

func (l *link) Send(frame []byte) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	return sendFragments(frame, func(f *clusterpb.Fragment) error { return l.stream.Send(&clusterpb.Frame{Fragment: f}) })
}

func (l *link) Wait() error {
	_, err := l.stream.Recv()
	return cluster.Unreached(l.to, err)
}

func (s workerService) Send(stream grpc.BidiStreamingServer[clusterpb.Frame, clusterpb.Empty]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	next := func() (*clusterpb.Fragment, error) {
		frame, err := stream.Recv()
		return frame.GetFragment(), err
	}
	return s.worker.Receive(stream.Context(), epochFromProto(first.GetEpoch()), first.GetComponent(), func() ([]byte, error) {
		return receiveFragments(nil, next)
	})
}
