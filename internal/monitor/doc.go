// Package monitor says how a topology is doing, and why.
//
// Every worker has a [Monitor], which holds the meters of its tasks and samples them each second. The leader
// also has an [Observer], which turns a [View] of the topology into a status with a diagnosis (diagnosis.go).
//
// It only watches. No decision about a batch depends on it.
package monitor
