// Package eventtime says how far time has come for each step that has timers.
//
// Tasks sum up the event times that they see as [Stamps]. On the leader, [Clocks] turns those into each
// step's [Watermark], and sends the step a [Tick] for every batch, which says which timers are due and in
// which [Order] to take the records. Times are Unix microseconds.
//
// It does no I/O and starts no goroutine: the leader hands it the stored rows and the present.
package eventtime
