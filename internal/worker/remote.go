package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/cluster/clusterpb"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/state"
)

// Remote is the leader's end of a follower's session. One goroutine may send while another receives.
type Remote struct {
	member cluster.Member
	stream grpc.BidiStreamingClient[clusterpb.JoinRequest, clusterpb.JoinResponse]
}

// Dial begins a call of Join, which lasts until ctx ends. Call [Remote.Join] next.
func Dial(ctx context.Context, peers cluster.Peers, m cluster.Member) (*Remote, error) {
	stream, err := peers.Worker(m).Join(ctx)
	return &Remote{m, stream}, err
}

// Join is [Worker.Join] on the follower, which answers with an Ack.
func (r *Remote) Join(setup Setup, unfolded iter.Seq2[state.Change, error]) {
	r.send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Setup{Setup: setupToProto(setup)}})
	for change := range unfolded { //nolint:errcheck // The leader has them in memory, so none comes with an error.
		r.send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Unfolded{Unfolded: changeToProto(change)}})
	}
	r.send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Loaded{Loaded: &clusterpb.Empty{}}})
}

// Apply is [Session.Apply] on the follower, which answers with an Ack.
func (r *Remote) Apply(u Update) {
	r.send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Update{Update: updateToProto(u)}})
}

// send ignores errors, since Receive returns their cause.
func (r *Remote) send(request *clusterpb.JoinRequest) {
	if proto.Size(request) <= cluster.FragmentBytes {
		_ = r.stream.Send(request)
		return
	}
	data, _ := proto.Marshal(request) // Its strings are checked names.
	_ = cluster.SendFragments(data, func(f *clusterpb.Fragment) error {
		return r.stream.Send(&clusterpb.JoinRequest{Kind: &clusterpb.JoinRequest_Fragment{Fragment: f}})
	})
}

// Response is a message from a follower. One of Ack, Activity, Failure and Leaving is set.
type Response struct {
	Ack      *Ack
	Activity *monitor.Activity
	Failure  error
	// Culprit is the follower's [Session.Culprit] for the failure.
	Culprit int
	Leaving bool
}

// Receive waits for the follower's next message. An error ends the call.
func (r *Remote) Receive() (Response, error) {
	response, err := r.stream.Recv()
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, cluster.ErrUnreached):
		return Response{}, cluster.Unreached(r.member, err)
	case err != nil:
		return Response{}, fmt.Errorf("%s: %w", r.member, err)
	case response.GetAck() != nil:
		return Response{Ack: ackFromProto(response.GetAck())}, nil
	case response.GetActivity() != nil:
		activity, err := cluster.Decode[*monitor.Activity](response.GetActivity().GetCbor())
		return Response{Activity: activity}, err
	}
	failure := response.GetFailure()
	return Response{
		Failure: cluster.ErrorFromProto(failure.GetError()), Culprit: int(failure.GetCulprit()), Leaving: response.GetLeaving() != nil,
	}, nil
}

// Dismiss ends another worker, if the store confirms the epoch to it.
func Dismiss(ctx context.Context, peers cluster.Peers, m cluster.Member, epoch batch.Epoch, d Dismissal) error {
	request := &clusterpb.DismissRequest{
		Epoch:  cluster.EpochToProto(epoch),
		Health: healthToProto(d.Health),
		Cause:  cluster.ErrorToProto(d.Cause),
	}
	_, err := peers.Worker(m).Dismiss(ctx, request)
	return err
}
