package simulation

import (
	"cmp"
	"context"
	"io"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tine/tine/internal/rpc"
)

// Each gRPC call is one link. A message on it is one of these bytes, and then its encoded content.
const (
	dataMessage = iota
	closeMessage
	statusMessage
)

type conn struct {
	from    *process
	address string
}

func (p *process) Conn(address string) grpc.ClientConnInterface { return conn{p, address} }

func (c conn) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	s, err := c.open(ctx, func(server *rpc.Server, s *stream) error {
		reply, err := server.Unary(s.ctx, method, s.RecvMsg)
		if err == nil {
			_ = s.SendMsg(reply) // The caller finds the link broken.
		}
		return err
	})
	if err != nil {
		return err
	}
	defer s.link.close()
	_ = s.SendMsg(request) // RecvMsg says why not.
	return s.RecvMsg(reply)
}

func (c conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	s, err := c.open(ctx, func(server *rpc.Server, s *stream) error { return server.Stream(method, s) })
	if err != nil {
		return nil, err
	}
	s.oneReply = !desc.ServerStreams
	return s, nil
}

func (c conn) open(ctx context.Context, serve func(*rpc.Server, *stream) error) (*stream, error) {
	md, _ := metadata.FromOutgoingContext(ctx)
	near, err := c.from.dial(ctx, c.address, func(server *rpc.Server, far *end) {
		s := &stream{link: far, ctx: metadata.NewIncomingContext(far.ctx, md)}
		err := serve(server, s)
		_ = s.send(statusMessage, status.Convert(err).Proto()) // The caller finds the link broken.
	})
	return &stream{link: near, ctx: ctx}, err
}

// stream is either end of a call.
type stream struct {
	grpc.ServerStream // Nil. The engine calls only the methods below.
	link              *end
	ctx               context.Context
	oneReply          bool
}

func (s *stream) Context() context.Context   { return s.ctx }
func (*stream) Header() (metadata.MD, error) { return nil, nil }
func (*stream) Trailer() metadata.MD         { return nil }
func (s *stream) CloseSend() error {
	_ = s.send(closeMessage, nil) // RecvMsg says why not.
	return nil
}
func (s *stream) SendMsg(m any) error { return s.send(dataMessage, m.(proto.Message)) }

func (s *stream) send(kind byte, m proto.Message) error {
	data, err := proto.MarshalOptions{}.MarshalAppend([]byte{kind}, m)
	if err == nil && s.link.Send(data) != nil {
		return io.EOF
	}
	return err
}

func (s *stream) RecvMsg(m any) error {
	data, err := s.link.Recv()
	if err != nil || data[0] == statusMessage || s.oneReply {
		s.link.close()
	}
	switch {
	case err != nil:
		return err
	case data[0] == dataMessage:
		return proto.Unmarshal(data[1:], m.(proto.Message))
	}
	var outcome spb.Status
	return cmp.Or(proto.Unmarshal(data[1:], &outcome), status.ErrorProto(&outcome), io.EOF)
}
