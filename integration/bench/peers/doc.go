// Package peers runs the benchmark's workloads on Apache Flink, Apache Spark and
// Apache Storm's Trident, each in a JVM of its own on this machine's cores.
//
// Every peer keeps its sums in exactly-once state and writes no other output, as
// Tine's examples do. It first does the job on a small sample, so that loading
// classes and starting the engine are not timed. The table that a run returns is
// read from the committed state after the clock has stopped.
//
// [Nexmark] is apart from that: it runs the queries of examples/nexmark in Flink SQL, with no checkpoints.
//
// Each engine has a folder with its jobs in Java and the versions of its jars.
package peers
