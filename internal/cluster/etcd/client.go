package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/status"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
)

// client is a connection to etcd.
type client struct {
	*clientv3.Client
	*Registry
	// lastError is gRPC's message for the last call that failed. etcd's client itself reports only a timeout.
	lastError atomic.Pointer[string]
}

func (r *Registry) connect(ctx context.Context) (_ *client, err error) {
	c := &client{Registry: r}
	retry := backoff.DefaultConfig
	retry.BaseDelay = 100 * time.Millisecond
	retry.MaxDelay = time.Second
	clientCtx, cancel := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, cancel)() // A login waits for the server.
	c.Client, err = clientv3.New(clientv3.Config{
		Endpoints:            r.address.endpoints,
		Username:             r.address.user,
		Password:             r.address.password,
		TLS:                  r.address.tls,
		Context:              clientCtx,
		Logger:               zap.NewNop(),
		DialTimeout:          r.leaseTTL,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: r.leaseTTL,
		DialOptions: []grpc.DialOption{
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: r.leaseTTL}),
			grpc.WithChainUnaryInterceptor(c.recordError),
		},
	})
	if err != nil {
		return nil, c.wrapError(err)
	}
	return c, nil
}

func (c *client) recordError(
	ctx context.Context,
	method string,
	request, reply any,
	conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker,
	options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if err != nil {
		c.lastError.Store(new(strings.TrimPrefix(status.Convert(err).Message(), "latest balancer error: ")))
	}
	return err
}

func (c *client) wrapError(err error) error {
	switch cause := rpctypes.Error(err); {
	case err == nil:
		return nil
	case errors.Is(cause, rpctypes.ErrAuthFailed), errors.Is(cause, rpctypes.ErrUserEmpty):
		return batch.Errorf(batch.ErrInvalid, "%s: %w; give the login as https://USER:PASSWORD@HOST:PORT", c.address, cause)
	case errors.Is(cause, rpctypes.ErrPermissionDenied):
		return batch.Errorf(batch.ErrInvalid, "%s: %w; let the user read and write the prefix %s", c.address, cause, c.address.prefix)
	case errors.Is(err, context.DeadlineExceeded) && c.lastError.Load() != nil:
		return batch.Errorf(batch.ErrTransient, "%s is out of reach: %s", c.address, *c.lastError.Load())
	}
	return batch.Errorf(batch.ErrTransient, "%s: %w", c.address, err)
}

const workersDir, assignmentKey = "workers/", "assignment"

// views reads the topologies whose keys begin with a prefix. It also returns the revision of the read.
func (c *client) views(ctx context.Context, prefix string) (map[string]cluster.View, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, c.leaseTTL)
	defer cancel()
	reply, err := c.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	if err != nil {
		return nil, 0, c.wrapError(err)
	}
	views := map[string]cluster.View{}
	for _, kv := range reply.Kvs {
		topology, key, _ := strings.Cut(strings.TrimPrefix(string(kv.Key), c.address.prefix), "/")
		view := views[topology]
		var w cluster.Member
		// Keys and values that another program has put there are ignored.
		if key == assignmentKey && json.Unmarshal(kv.Value, &view.Assignment) != nil {
			view.Assignment = cluster.Assignment{}
		} else if json.Unmarshal(kv.Value, &w) == nil && key == workersDir+w.ID && w.Tasks > 0 && w.Tasks <= batch.Shards {
			view.Workers = append(view.Workers, w)
		}
		views[topology] = view
	}
	return views, reply.Header.Revision, nil
}

func encode[T any](value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprint("etcd: ", err)) // These are plain types.
	}
	return string(data)
}
