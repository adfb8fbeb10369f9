package rpc

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/leader"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/internal/rpc/clusterpb"
	"github.com/tine/tine/query"
)

// Leader implements [leader.Peers].
func (p Peers) Leader(m cluster.Member, epoch batch.Epoch) leader.Target {
	return leaderClient{clusterpb.NewLeaderClient(p.Conn(m)), epochToProto(epoch)}
}

type leaderClient struct {
	client clusterpb.LeaderClient
	epoch  *clusterpb.Epoch
}

func (r leaderClient) Command(ctx context.Context, c leader.Command) (query.Status, error) {
	request := &clusterpb.CommandRequest{Epoch: r.epoch, Verb: string(c.Verb), Tasks: int64(c.Tasks)}
	return decode[query.Status](r.client.Command(ctx, request))
}

func (r leaderClient) History(ctx context.Context) ([]query.Sample, error) {
	return decode[[]query.Sample](r.client.History(ctx, &clusterpb.Empty{}))
}

func (r leaderClient) Maintain(ctx context.Context, request maintenance.Request) (maintenance.Result, error) {
	encoded, _ := encode(request, nil)
	return decode[maintenance.Result](r.client.Maintain(ctx, &clusterpb.MaintainRequest{Epoch: r.epoch, Request: encoded}))
}

func (r leaderClient) Append(ctx context.Context, name string, events []inbox.Event, after inboxrow.EventRef) (inbox.Appended, error) {
	stream, err := r.client.Append(ctx)
	if err != nil {
		return inbox.Appended{}, err
	}
	// CloseAndRecv has the cause of an error in a send.
	_ = stream.Send(&clusterpb.AppendRequest{Epoch: r.epoch, Inbox: name, After: receiptToProto(after)})
	for _, e := range events {
		_ = stream.Send(&clusterpb.AppendRequest{Event: &clusterpb.Event{Id: []byte(e.ID), Data: e.Data, Digest: e.Digest}})
	}
	response, err := stream.CloseAndRecv()
	return inbox.Appended{Last: receiptFromProto(response.GetLast()), Added: int(response.GetAdded())}, err
}

func (r leaderClient) AwaitEvent(ctx context.Context, name string, event inboxrow.EventRef) (batch.TxID, error) {
	commit, err := r.client.AwaitEvent(ctx, &clusterpb.AwaitEventRequest{Epoch: r.epoch, Inbox: name, Event: receiptToProto(event)})
	return batch.TxID(commit.GetTxid()), err
}

type leaderService struct {
	clusterpb.UnimplementedLeaderServer
	client *leader.Client
}

func (s leaderService) Command(ctx context.Context, request *clusterpb.CommandRequest) (*clusterpb.Encoded, error) {
	c := leader.Command{Verb: leader.Verb(request.GetVerb()), Tasks: int(request.GetTasks())}
	l, err := s.client.Admit(epochFromProto(request.GetEpoch()), c.Verb == leader.Status)
	if err != nil {
		return nil, err
	}
	return encode(l.Command(ctx, c))
}

func (s leaderService) History(ctx context.Context, _ *clusterpb.Empty) (*clusterpb.Encoded, error) {
	l, err := s.client.Admit(batch.Epoch{}, true)
	if err != nil {
		return nil, err
	}
	return encode(l.History(ctx))
}

func (s leaderService) Maintain(ctx context.Context, request *clusterpb.MaintainRequest) (*clusterpb.Encoded, error) {
	l, err := s.client.Admit(epochFromProto(request.GetEpoch()), false)
	if err != nil {
		return nil, err
	}
	r, err := decode[maintenance.Request](request.GetRequest(), nil)
	if err != nil {
		return nil, err
	}
	return encode(l.Maintain(ctx, r))
}

func (s leaderService) Append(stream grpc.ClientStreamingServer[clusterpb.AppendRequest, clusterpb.AppendResponse]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	l, err := s.client.Admit(epochFromProto(first.GetEpoch()), false)
	if err != nil {
		return err
	}
	var events []inbox.Event
	for {
		next, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		e := next.GetEvent()
		events = append(events, inbox.Event{ID: string(e.GetId()), Data: e.GetData(), Digest: e.GetDigest()})
	}
	appended, err := l.Append(stream.Context(), first.GetInbox(), events, receiptFromProto(first.GetAfter()))
	if err != nil {
		return err
	}
	return stream.SendAndClose(&clusterpb.AppendResponse{Last: receiptToProto(appended.Last), Added: int64(appended.Added)})
}

func (s leaderService) AwaitEvent(ctx context.Context, request *clusterpb.AwaitEventRequest) (*clusterpb.Commit, error) {
	l, err := s.client.Admit(epochFromProto(request.GetEpoch()), false)
	if err != nil {
		return nil, err
	}
	txid, err := l.AwaitEvent(ctx, request.GetInbox(), receiptFromProto(request.GetEvent()))
	return &clusterpb.Commit{Txid: uint64(txid)}, err
}

func encode[T any](value T, err error) (*clusterpb.Encoded, error) {
	return &clusterpb.Encoded{Cbor: cluster.Encode(value)}, err
}

func decode[T any](encoded *clusterpb.Encoded, err error) (value T, _ error) {
	if err != nil {
		return value, err
	}
	return cluster.Decode[T](encoded.GetCbor())
}
