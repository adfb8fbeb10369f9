// Package rpc carries the calls between workers, as the gRPC services of package clusterpb.
//
// The engine's parts call each other through plain Go interfaces, which this package implements. Each service has a
// file here with both of its ends, and no logic but the encoding. [Peers] makes the calls, and a [Server] takes them,
// over a [Transport]. A program that never joins a cluster does not import this package, and so links no gRPC.
package rpc
