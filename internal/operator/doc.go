// Package operator holds the typed steps that a task runs.
//
// Each constructor here takes the user's typed functions and returns a [Spec],
// whose record types the engine need not know. Steps hand each other whole
// chunks, so a type is recovered once for a chunk and never for a record.
//
// Within a task a chunk is only lent: whoever keeps it, or sends it to another
// task, copies it.
package operator
