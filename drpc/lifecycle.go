package drpc

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc/drpcpb"
	"github.com/tine/tine/query"
)

type lifecycleService struct {
	drpcpb.UnimplementedLifecycleServer
	ports *Ports
}

func (l lifecycleService) do(
	ctx context.Context, changes bool, call func(query.Control, context.Context) (query.Status, error),
) (*drpcpb.Reply, error) {
	if err := l.ports.access.checkControl(callerOf(ctx)); changes && err != nil {
		return nil, toStatus(err)
	}
	t, err := l.ports.awaitControl(ctx)
	if err != nil {
		return nil, toStatus(err)
	}
	status, err := call(t, ctx)
	return replyWith(status.TxID, status, err)
}

// replyWith turns the outcome of a call into that of its gRPC handler.
func replyWith[T any](txid batch.TxID, result T, err error) (*drpcpb.Reply, error) {
	if err != nil {
		return nil, toStatus(err)
	}
	encoded, err := json.Marshal(result)
	return toReply(query.Answer{TxID: txid, Result: encoded}), toStatus(err)
}

func (l lifecycleService) Status(ctx context.Context, _ *drpcpb.LifecycleRequest) (*drpcpb.Reply, error) {
	return l.do(ctx, false, query.Control.Status)
}

func (l lifecycleService) Pause(ctx context.Context, _ *drpcpb.LifecycleRequest) (*drpcpb.Reply, error) {
	return l.do(ctx, true, query.Control.Pause)
}

func (l lifecycleService) Resume(ctx context.Context, _ *drpcpb.LifecycleRequest) (*drpcpb.Reply, error) {
	return l.do(ctx, true, query.Control.Resume)
}

func (l lifecycleService) Stop(ctx context.Context, _ *drpcpb.LifecycleRequest) (*drpcpb.Reply, error) {
	return l.do(ctx, true, query.Control.Stop)
}

func (l lifecycleService) Rebalance(ctx context.Context, r *drpcpb.LifecycleRequest) (*drpcpb.Reply, error) {
	return l.do(ctx, true, func(c query.Control, ctx context.Context) (query.Status, error) {
		return c.Rebalance(ctx, int(r.GetParallelism()))
	})
}

type lifecycleCall func(drpcpb.LifecycleClient, context.Context, *drpcpb.LifecycleRequest, ...grpc.CallOption) (*drpcpb.Reply, error)

func (c *Client) control(ctx context.Context, call lifecycleCall, parallelism int) (query.Status, error) {
	request := &drpcpb.LifecycleRequest{Parallelism: clamp(parallelism)}
	reply, err := decode[query.Status](toAnswer(call(drpcpb.NewLifecycleClient(c.conn), ctx, request)))
	return reply.Result, err
}

// Status implements [query.Control].
func (c *Client) Status(ctx context.Context) (query.Status, error) {
	return c.control(ctx, drpcpb.LifecycleClient.Status, 0)
}

// Pause implements [query.Control].
func (c *Client) Pause(ctx context.Context) (query.Status, error) {
	return c.control(ctx, drpcpb.LifecycleClient.Pause, 0)
}

// Resume implements [query.Control].
func (c *Client) Resume(ctx context.Context) (query.Status, error) {
	return c.control(ctx, drpcpb.LifecycleClient.Resume, 0)
}

// Rebalance implements [query.Control].
func (c *Client) Rebalance(ctx context.Context, parallelism int) (query.Status, error) {
	return c.control(ctx, drpcpb.LifecycleClient.Rebalance, parallelism)
}

// Stop implements [query.Control].
func (c *Client) Stop(ctx context.Context) (query.Status, error) {
	return c.control(ctx, drpcpb.LifecycleClient.Stop, 0)
}
