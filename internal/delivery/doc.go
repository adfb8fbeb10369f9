// Package delivery takes committed output from the journal to the sinks, on the leader.
//
// A sink keeps a mark, the last commit that it has, and moves it in the same write as that commit's
// records. A [Deliverer] goes on from that mark, and copies it to the store afterwards, only so that the journal can be
// trimmed. Records that a sink refuses come back into the topology as dead letters, through [Refused].
//
// It reads the journal, and writes to the sinks and to their marks in the store. It touches no table.
package delivery
