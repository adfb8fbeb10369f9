package worker

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/cluster/clusterpb"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/state"
)

// Service returns the gRPC service at which this worker takes the calls of the leader and the other workers.
func (w *Worker) Service() clusterpb.WorkerServer { return service{worker: w} }

type service struct {
	clusterpb.UnimplementedWorkerServer
	worker *Worker
}

func (w service) Dismiss(ctx context.Context, request *clusterpb.DismissRequest) (*clusterpb.Empty, error) {
	d := Dismissal{Health: healthFromProto(request.GetHealth()), Cause: cluster.ErrorFromProto(request.GetCause())}
	return &clusterpb.Empty{}, w.worker.dismiss(ctx, cluster.EpochFromProto(request.GetEpoch()), d)
}

func (w *Worker) dismiss(ctx context.Context, epoch batch.Epoch, d Dismissal) error {
	if err := w.Confirm(ctx, epoch); err != nil {
		return err
	}
	wait.Offer(w.dismissal, d)
	return nil
}

func (w service) Join(stream grpc.BidiStreamingServer[clusterpb.JoinRequest, clusterpb.JoinResponse]) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(w.worker.cfg.Life, cancel)()
	f := &follower{worker: w.worker, stream: stream}
	return cluster.Until(ctx, func() error { return f.run(ctx, cancel) })
}

// follower is this worker's end of the leader's call of Join.
type follower struct {
	worker  *Worker
	stream  grpc.BidiStreamingServer[clusterpb.JoinRequest, clusterpb.JoinResponse]
	sending wait.Lock
}

// run lasts as long as the epoch. It calls hangUp if the session ends first.
func (f *follower) run(ctx context.Context, hangUp func()) error {
	cfg := &f.worker.cfg
	s, err := f.join(ctx)
	if err != nil {
		return err
	}
	cfg.Following()
	defer context.AfterFunc(s.ctx, hangUp)()
	defer context.AfterFunc(cfg.Leaving, func() {
		f.send(&clusterpb.JoinResponse{Kind: &clusterpb.JoinResponse_Leaving{Leaving: &clusterpb.Empty{}}})
	})()
	f.send(ackToProto(s.Ack()))
	go f.report(s)
	for {
		request, err := f.receive()
		if err != nil {
			return nil // The epoch is over, or the leader will find the call broken.
		}
		update := updateFromProto(request.GetUpdate())
		cfg.Monitor.SetHealth(update.Health)
		f.send(ackToProto(s.Apply(update)))
	}
}

func (f *follower) join(ctx context.Context) (*Session, error) {
	cfg := &f.worker.cfg
	request, err := f.receive()
	if err != nil {
		return nil, err
	}
	setup, err := setupFromProto(request.GetSetup())
	if err != nil {
		return nil, err
	}
	if cfg.Leaving.Err() != nil {
		return nil, fmt.Errorf("%s is leaving", cfg.Self)
	}
	if setup.standby() {
		if _, err := cfg.Program.Catalog.Fit(setup.Head); err != nil {
			_ = f.worker.dismiss(ctx, setup.Head.Epoch, Dismissal{Cause: err}) // Or else it is refused again at the next epoch.
			return nil, err
		}
	}
	return f.worker.Join(ctx, setup, f.unfolded, nil)
}

func (f *follower) unfolded(yield func(state.Change, error) bool) {
	for {
		request, err := f.receive()
		if request.GetLoaded() != nil || !yield(changeFromProto(request.GetUnfolded()), err) {
			return
		}
	}
}

// report tells the leader of the session's failure, and of its activity unless it is a standby, whose plan is another.
func (f *follower) report(s *Session) {
	m := f.worker.cfg.Monitor
	sampled := m.Sampled()
	if s.Standby() {
		sampled = nil
	}
	for s.ctx.Err() == nil {
		select {
		case err := <-s.failure:
			if s.ctx.Err() == nil {
				failure := &clusterpb.Failure{Error: cluster.ErrorToProto(err), Culprit: uint32(s.Culprit(err))}
				f.send(&clusterpb.JoinResponse{Kind: &clusterpb.JoinResponse_Failure{Failure: failure}})
			}
		case <-sampled:
			activity := &clusterpb.Encoded{Cbor: cluster.Encode(m.Activity())}
			f.send(&clusterpb.JoinResponse{Kind: &clusterpb.JoinResponse_Activity{Activity: activity}})
		case <-s.ctx.Done():
		}
	}
}

// send ignores errors, since the leader finds out when the call is broken.
func (f *follower) send(response *clusterpb.JoinResponse) {
	f.sending.Lock()
	defer f.sending.Unlock()
	_ = f.stream.Send(response)
}

func (f *follower) receive() (*clusterpb.JoinRequest, error) {
	request, err := f.stream.Recv()
	if request.GetFragment() == nil {
		return request, err
	}
	data, err := cluster.ReceiveFragments(request.GetFragment(), func() (*clusterpb.Fragment, error) {
		next, err := f.stream.Recv()
		return next.GetFragment(), err
	})
	if err != nil {
		return nil, err
	}
	return request, proto.Unmarshal(data, request)
}
