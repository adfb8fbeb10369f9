// Package filesink writes a stream to files in a directory, each record exactly once.
//
// A file appears whole, and never changes afterwards. It holds the output of many
// batches, and names sort in txid order. Consumers may move or delete the files, but
// must leave the hidden directory .tine-sink, which holds the sink's mark.
package filesink
