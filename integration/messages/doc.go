// Package messages tests Protobuf messages from end to end: in tables, between workers, in sinks and over the network.
package messages
