// Package storm is Apache Storm's own model: one record at a time, at least once, with a latency of well under a
// millisecond. It has no tables and no queries. For state that must be exact, use package trident.
//
// A [Spout] makes tuples, and a [Bolt] takes them and may make more. Each runs as some tasks, and a grouping of a
// [Stream] says which task gets a tuple. One sender's tuples on one stream reach a task in order. A bolt's inputs
// exist before it does, so the graph has no cycle. [From] and [AddBasicBolt] cover most needs, and [AddSpout] and
// [AddBolt] give full control. See examples/storm/gowordcount.
//
// Run a [Topology] with app.Main, or inside a service with trident.Start of trident.Storm. It has the flags, the
// cluster, the commands and the dashboard of any topology. The store keeps only its sources' positions and a pause.
// In a cluster, a tuple's type must be one that a table could hold.
//
// # Acks
//
// A spout begins a message with [SpoutOutput.Track], and anchors tuples to it. A bolt anchors what it emits to its
// inputs, so a message is the root of a tree. The spout hears Ack once the whole tree is acked. It hears Fail as soon
// as a tuple fails, or when the time-out has passed. A tuple with no anchor is not tracked. A tree of any size costs
// one 64-bit XOR of its edges' random ids. Unlike Storm's, the acker lives beside its spout, and is no task of its
// own.
//
// Ack each tuple once: a second ack undoes the first, and the message times out. A failure after the ack may come too
// late to count.
//
// A spout's task may at first have 32 messages pending. It is allowed more, up to [SpoutNode.MaxPending], while acks
// come within a third of the time-out, or a second passes with none. Time-outs halve the number. If a bolt takes over
// a second for a tuple, set MaxPending to what it can do in time. Full queues hold back untracked tuples too.
//
// A [From] spout commits a position, at most ten times a second, once every record before it is acked. So a crash
// repeats some records, and loses none. A record that fails is sent again until it is acked, after pauses that grow
// to 5 s. No later position commits meanwhile, and after 65,536 more reads the spout waits for it. From does not take
// an inbox.
//
// # Failures
//
//   - If Execute returns an error, the tuple fails, and the cause is logged and shown. An error that no replay can
//     fix, such as a bad record, stops the topology.
//   - After a panic, an error of any other call, an outage of a source or the store, or a worker's death, all tasks
//     are closed and opened afresh. What bolts hold in memory is lost, pending messages fail, and a From spout goes
//     on from its last commit.
//   - The fourth panic or error that is not transient stops the topology, unless a commit or a quiet minute came in
//     between.
//   - If a call does not return, its task waits for it, and the status names it. When messages time out, the status
//     names the bolt that holds the most tuples, acks twice, or is busy all the time. A bolt with the grouping None
//     counts toward its sender's busy time.
//
// # Pausing and ending
//
// In a pause, Next is no longer called, but pending messages finish and ticks go on. At a stop, or when a worker
// joins or leaves, spouts rest, pending messages get half the batch timeout to finish, and a [Finisher] is told.
// Tasks are then closed, and opened afresh if the topology goes on.
//
// In a drain, a spout ends once Next emits nothing while nothing is pending, unless it is a [Waiter] that waits. The
// topology ends when all spouts have. CatchUp does not work for spouts: drain them.
package storm
