// Package multilang is Apache Storm's protocol for spouts and bolts in any language: JSON messages over standard
// input and output. It is tested with pystorm 3.1.4, and with the LocalCluster of Storm 2.8.2. See
// examples/storm/pywordcount.
//
// As the host, [Spout] and [Bolt] run a subprocess for each task of a topology, and [Function] runs one for a Trident
// step. As the child, [ServeSpout] and [ServeBolt] run a Go spout or bolt inside Apache Storm.
//
// # Tuples
//
// On the wire a tuple is a list. A struct's fields are its positions, in order, and their JSON names are its field
// names. Any other type, and a struct that marshals itself, is a tuple of one field, "value". The type must be one
// that a table could hold. Use a pointer where null may come, and [encoding/json.RawMessage] for a position of no
// fixed type. Numbers and ids keep all 64 bits. pystorm needs names that are Python identifiers.
//
// A tuple for a subprocess is a bad record if it is over [MaxMessage], or has a NaN or a string that is not UTF-8.
//
// # A subprocess as a spout or a bolt
//
// Anchors, direct emits, task ids, heartbeats and ticks work as in Storm, and "metrics" messages are ignored. Tine
// adds topology.name, topology.tick.tuple.freq.secs and tine.drain to the handshake's settings. A bolt that holds
// tuples until a tick needs a [Command] timeout longer than the interval. A drain ends when a spout answers "next"
// with nothing while none of its messages is pending.
//
// A subprocess is killed if it exits, hangs, prints something other than the protocol, sends too large a message, or
// emits a tuple that does not fit its stream. The log names the cause, with the end of its standard error. Another is
// started after a pause that grows from 50 ms to 5 s, for as long as it takes. Only a program that cannot be found
// when its task opens stops the topology.
//
// A bolt's pending tuples then fail, so their spouts send them again. A spout's pending messages go on, and the task
// itself resends those that fail. It also resends those that the old subprocess was told had failed and had not sent
// again, for at least the timeout or 65,536 failures. If the worker dies too, only the spout's own storage helps.
//
// When the worker ends, even by kill -9, Linux kills the subprocess and its process group. On Windows they are killed
// with their job, which is compiled but not tested. On macOS and BSD, a subprocess only sees its input end after a
// kill -9, and must exit by itself.
//
// # A subprocess in a Trident step
//
// Give [Function] to trident.PerTask, and call the [Func] in trident.Each or trident.MapChunk. The bolt must anchor
// every emit, and has only the default stream and no ticks. Results are exactly-once.
//
// If the subprocess dies, the batch is retried until it goes through. No record becomes a dead letter, not even one
// that crashes it each time. If it sends "fail", as pystorm does for an exception, the error is an [ErrFailed], which
// is retried a few times and then stops the topology. Mark it with trident.BadRecord to set the record aside.
//
// # Go inside Apache Storm
//
// Name the Go program in a ShellBolt or ShellSpout, and declare its output fields there, as testdata/GoInStorm.java
// does. An error that would end a task in Tine ends the subprocess, and Storm then restarts its worker. A spout's
// message with several tuples is several messages to Storm. storm.From runs only in Tine, whose store keeps its
// positions.
package multilang
