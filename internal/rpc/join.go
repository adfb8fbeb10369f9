package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/leader"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/rpc/clusterpb"
	"github.com/tine/tine/internal/wait"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/state"
)

// Join implements [leader.Peers].
func (p Peers) Join(ctx context.Context, m cluster.Member) (leader.Remote, error) {
	stream, err := clusterpb.NewWorkerClient(p.Conn(m)).Join(ctx)
	return leaderEnd{m, stream}, err
}

// leaderEnd is the leader's end of a call of Join.
type leaderEnd struct {
	follower cluster.Member
	stream   grpc.BidiStreamingClient[clusterpb.JoinRequest, clusterpb.JoinResponse]
}

func (l leaderEnd) Join(setup worker.Setup, unfolded iter.Seq2[state.Change, error]) {
	l.send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Epoch{Epoch: epochToProto(setup.Head.Epoch)}})
	l.send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Setup{Setup: setupToProto(setup)}})
	for change := range unfolded { //nolint:errcheck // The leader has them in memory, so none comes with an error.
		l.send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Unfolded{Unfolded: changeToProto(change)}})
	}
	l.send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Loaded{Loaded: &clusterpb.Empty{}}})
}

func (l leaderEnd) Apply(u worker.Update) {
	l.send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Update{Update: updateToProto(u)}})
}

// send ignores errors, since Receive returns their cause.
func (l leaderEnd) send(request *clusterpb.JoinRequest) {
	if proto.Size(request) <= fragmentBytes {
		_ = l.stream.Send(request)
		return
	}
	data, _ := proto.Marshal(request) // Its strings are checked names.
	_ = sendFragments(data, func(f *clusterpb.Fragment) error {
		return l.stream.Send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Fragment{Fragment: f}})
	})
}

func (l leaderEnd) Receive() (worker.Response, error) {
	response, err := l.stream.Recv()
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, cluster.ErrUnreached):
		return worker.Response{}, cluster.Unreached(l.follower, err)
	case err != nil:
		return worker.Response{}, fmt.Errorf("%s: %w", l.follower, err)
	case response.GetAck() != nil:
		return worker.Response{Ack: ackFromProto(response.GetAck())}, nil
	case response.GetActivity() != nil:
		activity, err := cluster.Decode[*monitor.Activity](response.GetActivity().GetCbor())
		return worker.Response{Activity: activity}, err
	}
	failure := response.GetFailure()
	return worker.Response{
		Failure: errorFromProto(failure.GetError()), Culprit: int(failure.GetCulprit()), Leaving: response.GetLeaving() != nil,
	}, nil
}

func (s workerService) Join(stream grpc.BidiStreamingServer[clusterpb.JoinRequest, clusterpb.JoinResponse]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	return s.worker.Follow(stream.Context(), epochFromProto(first.GetEpoch()), &followerEnd{stream: stream})
}

// followerEnd is a [worker.Call].
type followerEnd struct {
	stream  grpc.BidiStreamingServer[clusterpb.JoinRequest, clusterpb.JoinResponse]
	sending wait.Lock
}

func (f *followerEnd) Setup() (worker.Setup, error) {
	request, err := f.receive()
	if err != nil {
		return worker.Setup{}, err
	}
	return setupFromProto(request.GetSetup())
}

func (f *followerEnd) Unfolded(yield func(state.Change, error) bool) {
	for {
		request, err := f.receive()
		if request.GetLoaded() != nil || !yield(changeFromProto(request.GetUnfolded()), err) {
			return
		}
	}
}

// Update skips the kinds of message that only a later release knows.
func (f *followerEnd) Update() (worker.Update, error) {
	for {
		request, err := f.receive()
		if err != nil || request.GetUpdate() != nil {
			return updateFromProto(request.GetUpdate()), err
		}
	}
}

func (f *followerEnd) receive() (*clusterpb.JoinRequest, error) {
	request, err := f.stream.Recv()
	if request.GetFragment() == nil {
		return request, err
	}
	data, err := receiveFragments(request.GetFragment(), func() (*clusterpb.Fragment, error) {
		next, err := f.stream.Recv()
		return next.GetFragment(), err
	})
	if err != nil {
		return nil, err
	}
	return request, proto.Unmarshal(data, request)
}

func (f *followerEnd) Respond(r worker.Response) {
	var response clusterpb.JoinResponse
	switch {
	case r.Ack != nil:
		response.Kind = &clusterpb.JoinResponse_Ack{Ack: ackToProto(*r.Ack)}
	case r.Activity != nil:
		response.Kind = &clusterpb.JoinResponse_Activity{Activity: &clusterpb.Encoded{Cbor: cluster.Encode(r.Activity)}}
	case r.Failure != nil:
		response.Kind = &clusterpb.JoinResponse_Failure{Failure: &clusterpb.Failure{Error: errorToProto(r.Failure), Culprit: uint32(r.Culprit)}}
	case r.Leaving:
		response.Kind = &clusterpb.JoinResponse_Leaving{Leaving: &clusterpb.Empty{}}
	}
	f.sending.Lock()
	defer f.sending.Unlock()
	_ = f.stream.Send(&response)
}
