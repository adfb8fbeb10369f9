package leader

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/cluster/clusterpb"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/query"
)

// remote is a leader on another worker.
type remote struct {
	client clusterpb.LeaderClient
	epoch  *clusterpb.Epoch
}

func (r remote) command(ctx context.Context, c Command) (query.Status, error) {
	request := &clusterpb.CommandRequest{Epoch: r.epoch, Verb: string(c.Verb), Tasks: int64(c.Tasks)}
	return decode[query.Status](r.client.Command(ctx, request))
}

func (r remote) history(ctx context.Context) ([]query.Sample, error) {
	return decode[[]query.Sample](r.client.History(ctx, &clusterpb.Empty{}))
}

func (r remote) append(ctx context.Context, name string, events []inbox.Event, after inboxrow.EventRef) (inbox.Appended, error) {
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

func (r remote) awaitEvent(ctx context.Context, name string, event inboxrow.EventRef) (batch.TxID, error) {
	commit, err := r.client.AwaitEvent(ctx, &clusterpb.AwaitEventRequest{Epoch: r.epoch, Inbox: name, Event: receiptToProto(event)})
	return batch.TxID(commit.GetTxid()), err
}

// Service returns the gRPC service at which this worker, while it leads, takes the requests of others.
func (c *Client) Service() clusterpb.LeaderServer { return service{locator: c.Locator} }

type service struct {
	clusterpb.UnimplementedLeaderServer
	locator Locator
}

// leader refuses a caller that does not know the epoch, unless its request is harmless.
func (s service) leader(epoch *clusterpb.Epoch, harmless bool) (*Leader, error) {
	l := s.locator.Leading()
	if l == nil || !harmless && !s.locator.InEpoch(cluster.EpochFromProto(epoch)) {
		return nil, errAgain
	}
	return l, nil
}

func (s service) Command(ctx context.Context, request *clusterpb.CommandRequest) (*clusterpb.Encoded, error) {
	c := Command{Verb: Verb(request.GetVerb()), Tasks: int(request.GetTasks())}
	l, err := s.leader(request.GetEpoch(), c.Verb == Status)
	if err != nil {
		return nil, err
	}
	return encode(l.command(ctx, c))
}

func (s service) History(ctx context.Context, _ *clusterpb.Empty) (*clusterpb.Encoded, error) {
	l, err := s.leader(nil, true)
	if err != nil {
		return nil, err
	}
	return encode(l.history(ctx))
}

func (s service) Append(stream grpc.ClientStreamingServer[clusterpb.AppendRequest, clusterpb.AppendResponse]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	l, err := s.leader(first.GetEpoch(), false)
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
	appended, err := l.append(stream.Context(), first.GetInbox(), events, receiptFromProto(first.GetAfter()))
	if err != nil {
		return err
	}
	return stream.SendAndClose(&clusterpb.AppendResponse{Last: receiptToProto(appended.Last), Added: int64(appended.Added)})
}

func (s service) AwaitEvent(ctx context.Context, request *clusterpb.AwaitEventRequest) (*clusterpb.Commit, error) {
	l, err := s.leader(request.GetEpoch(), false)
	if err != nil {
		return nil, err
	}
	txid, err := l.awaitEvent(ctx, request.GetInbox(), receiptFromProto(request.GetEvent()))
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

func receiptToProto(e inboxrow.EventRef) *clusterpb.Receipt {
	return &clusterpb.Receipt{Number: e.Number, Era: e.Era}
}

func receiptFromProto(r *clusterpb.Receipt) inboxrow.EventRef {
	return inboxrow.EventRef{Number: r.GetNumber(), Era: r.GetEra()}
}
