// Package grpc is a [storm.Network] over gRPC.
//
// A link is one stream, so it has gRPC's flow control, and the links to one address share
// a connection. Messages go in fragments, which lifts gRPC's limit on their size. Both ends
// of a link send pulses, since gRPC's own pings are too slow to find a frozen process.
package grpc
