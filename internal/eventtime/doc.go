// Package eventtime tracks how far time has advanced for each step that has timers.
//
// Tasks summarize the event times that they see as [Stamps]. On the leader, [Clocks] turns those into each step's
// [Watermark], and sends the step a [Tick] for every batch. The tick says which timers are due, and in which
// [Order] to take the records. Times are Unix microseconds.
//
// Beside its watermark, a step has a frontier, which trails the watermark by the time that the step keeps its
// state. Windows close at the watermark, and their state expires at the frontier.
//
// The package does no I/O and starts no goroutine: the leader hands it the stored rows and the current time.
package eventtime
