package drpc

import (
	"context"
	"crypto/tls"
	"iter"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc/drpcpb"
	"github.com/tine/tine/query"
)

// Credentials is what a client presents to a server's [Access]. The zero value suits a server on this machine.
type Credentials struct {
	Token string
	// TLS, if set, encrypts the connection. For mutual TLS, give it Certificates.
	TLS *tls.Config
}

// DialOptions returns the options that make a gRPC connection present the credentials.
func (c Credentials) DialOptions() []grpc.DialOption {
	options := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	if c.TLS != nil {
		options[0] = grpc.WithTransportCredentials(credentials.NewTLS(c.TLS))
	}
	if c.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(c.Token)))
	}
	return options
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

// Client is a [query.Service], a [query.Control] and a [query.Maintenance] over a gRPC connection. Its errors have the
// same kinds as the server's. An unreachable server gives a [batch.ErrTransient].
type Client struct {
	conn *grpc.ClientConn
	stub drpcpb.DRPCClient
}

// Dial returns a client for HOST:PORT. It connects when it is first used, and again as needed.
func Dial(address string, c Credentials) (*Client, error) {
	retry := backoff.DefaultConfig
	retry.BaseDelay = 100 * time.Millisecond
	retry.MaxDelay = 2 * time.Second
	conn, err := grpc.NewClient(address, append(c.DialOptions(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: clientTimeout}),
		// No more often than a server with gRPC's default settings allows.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 5 * time.Minute}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	)...)
	if err != nil {
		return nil, batch.Mark(batch.ErrInvalid, err)
	}
	return &Client{conn: conn, stub: drpcpb.NewDRPCClient(conn)}, nil
}

// Close ends the connection, and all calls on it.
func (c *Client) Close() error { return c.conn.Close() }

func checkRequest(r query.Request) error {
	texts := append([]string{r.Name, r.Args, r.Range.Prefix, r.Range.From, string(r.After)}, r.Keys...)
	if slices.ContainsFunc(texts, func(s string) bool { return !utf8.ValidString(s) }) {
		return batch.Errorf(query.ErrArgument, "gRPC carries only UTF-8 text: ask for other bytes over HTTP")
	}
	return checkSize(r)
}

func toCall(r query.Request) *drpcpb.CallRequest {
	return &drpcpb.CallRequest{Name: r.Name, Args: r.Args, AtLeast: uint64(r.AtLeast), After: string(r.After)}
}

func toAnswer(reply *drpcpb.Reply, err error) (query.Answer, error) {
	if err != nil {
		return query.Answer{}, fromStatus(err)
	}
	return query.Answer{
		TxID:   batch.TxID(reply.GetTxid()),
		Result: []byte(reply.GetResult()),
		Next:   reply.GetNext(),
		More:   reply.GetMore(),
	}, nil
}

func clamp(n int) int32 { return int32(min(max(n, math.MinInt32), math.MaxInt32)) }

// Ask implements [query.Service].
func (c *Client) Ask(ctx context.Context, r query.Request) (query.Answer, error) {
	if err := checkRequest(r); err != nil {
		return query.Answer{}, err
	}
	atLeast := uint64(r.AtLeast)
	switch r.Op {
	case query.Call:
		return toAnswer(c.stub.Call(ctx, toCall(r)))
	case query.Get:
		return toAnswer(c.stub.Get(ctx, &drpcpb.GetRequest{Table: r.Name, Keys: r.Keys, AtLeast: atLeast, After: string(r.After)}))
	case query.Scan:
		return toAnswer(c.stub.Scan(ctx, &drpcpb.ScanRequest{
			Table:   r.Name,
			Prefix:  r.Range.Prefix,
			Fields:  clamp(r.Range.Fields),
			Since:   formatBound(r.Range.Since),
			Until:   formatBound(r.Range.Until),
			From:    r.Range.From,
			Limit:   clamp(r.Range.Limit),
			AtLeast: atLeast,
			After:   string(r.After),
		}))
	default:
		return toAnswer(c.stub.List(ctx, &drpcpb.ListRequest{AtLeast: atLeast, After: string(r.After)}))
	}
}

// Watch implements [query.Service]. It does not reconnect, since changes may have been missed.
func (c *Client) Watch(ctx context.Context, r query.Request) iter.Seq2[query.Answer, error] {
	return func(yield func(query.Answer, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := c.subscribe(ctx, r)
		if err != nil {
			yield(query.Answer{}, err)
			return
		}
		for {
			if answer, err := toAnswer(stream.Recv()); !yield(answer, err) || err != nil {
				return
			}
		}
	}
}

func (c *Client) subscribe(ctx context.Context, r query.Request) (stream grpc.ServerStreamingClient[drpcpb.Reply], err error) {
	if err := checkRequest(r); err != nil {
		return nil, err
	}
	if err := r.CheckWatch(); err != nil {
		return nil, err
	}
	if r.Op == query.Call {
		stream, err = c.stub.WatchQuery(ctx, toCall(r))
	} else {
		stream, err = c.stub.WatchTable(ctx, &drpcpb.WatchTableRequest{Table: r.Name, AtLeast: uint64(r.AtLeast), After: string(r.After)})
	}
	if err != nil {
		return nil, fromStatus(err)
	}
	return stream, nil
}
