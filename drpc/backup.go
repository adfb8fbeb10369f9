package drpc

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/tine/tine/drpc/drpcpb"
	"github.com/tine/tine/query"
)

func (g grpcService) Backup(_ *drpcpb.BackupRequest, stream grpc.ServerStreamingServer[drpcpb.BackupPart]) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	markRequestRead(ctx)
	if err := g.server.access.admitGRPC(ctx); err != nil {
		return toStatus(err)
	}
	return toStatus(g.server.backups.run(query.Request{}, func() error {
		w := bufio.NewWriterSize(partWriter{stream, cancel}, 256<<10)
		if err := g.server.service.Backup(ctx, w); err != nil {
			return err
		}
		return w.Flush()
	}))
}

// partWriter gives up on a client that stalls, since a backup keeps the journal from being trimmed.
type partWriter struct {
	stream grpc.ServerStreamingServer[drpcpb.BackupPart]
	cancel func()
}

func (w partWriter) Write(data []byte) (int, error) {
	defer time.AfterFunc(clientTimeout, w.cancel).Stop()
	return len(data), w.stream.Send(&drpcpb.BackupPart{Data: bytes.Clone(data)})
}

// Backup implements [query.Service].
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.stub.Backup(ctx, &drpcpb.BackupRequest{})
	for err == nil {
		var part *drpcpb.BackupPart
		if part, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		}
		if _, err := w.Write(part.GetData()); err != nil {
			return err
		}
	}
	return fromStatus(err)
}
