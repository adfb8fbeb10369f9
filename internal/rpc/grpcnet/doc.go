// Package grpcnet is the [rpc.Transport] of real processes.
//
// The calls to one address share a connection, and each has gRPC's flow control. A heartbeat runs on
// every connection, since gRPC's own pings are too slow to find a frozen process.
package grpcnet
