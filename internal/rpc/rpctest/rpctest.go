// Package rpctest serves the calls between workers on the loopback interface, for tests.
package rpctest

import (
	"context"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tine/tine/internal/rpc/grpcnet"
)

// Listen returns a network that takes calls on the loopback interface, with gRPC's default limits, and its address.
func Listen(t testing.TB, patience time.Duration) (*grpcnet.Network, *grpc.Server, string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	network := grpcnet.New(grpcnet.Config{
		DialOptions: []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())},
		Admit:       func(context.Context) error { return nil },
		Patience:    patience,
	})
	server := grpc.NewServer()
	network.Register(server)
	go func() { _ = server.Serve(listener) }() // It ends with the test.
	t.Cleanup(server.Stop)
	t.Cleanup(network.Close)
	return network, server, listener.Addr().String()
}
