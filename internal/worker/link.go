package worker

import (
	"context"

	"google.golang.org/grpc"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/cluster/clusterpb"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

// link is a call of Send, which carries this worker's messages to one component on another worker.
type link struct {
	to      cluster.Member
	stream  grpc.BidiStreamingClient[clusterpb.Frame, clusterpb.Empty]
	sending wait.Lock
}

func (s *Session) openLink(ctx context.Context, home int, component string) (tasks.Link, error) {
	to := s.Layout.Workers[home]
	stream, err := s.Peers.Worker(to).Send(ctx)
	if err != nil {
		return nil, cluster.Unreached(to, err)
	}
	_ = stream.Send(&clusterpb.Frame{Epoch: cluster.EpochToProto(s.Epoch), Component: component}) // Wait says why not.
	return &link{to: to, stream: stream}, nil
}

func (l *link) Send(frame []byte) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	return cluster.SendFragments(frame, func(f *clusterpb.Fragment) error { return l.stream.Send(&clusterpb.Frame{Fragment: f}) })
}

func (l *link) Wait() error {
	_, err := l.stream.Recv()
	return cluster.Unreached(l.to, err)
}

// Send is the other end of a link. It passes the frames to this worker's tasks.
func (w service) Send(stream grpc.BidiStreamingServer[clusterpb.Frame, clusterpb.Empty]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	s, err := w.worker.In(cluster.EpochFromProto(first.GetEpoch()))
	if err != nil || s.Standby() {
		return state.ErrOvertaken
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	next := func() (*clusterpb.Fragment, error) {
		frame, err := stream.Recv()
		return frame.GetFragment(), err
	}
	return cluster.Until(ctx, func() error {
		for {
			frame, err := cluster.ReceiveFragments(nil, next)
			if err != nil {
				return nil // The sender reports it.
			}
			if err := tasks.Protect(func() error { return s.graph.Receive(s.ctx, first.GetComponent(), frame) }); err != nil {
				s.fail(err)
				<-s.ctx.Done() // A link that closed would be taken for the cause.
				return nil
			}
		}
	})
}
