// Package operator holds the steps that a task runs.
//
// Each constructor here takes the user's typed functions and returns a [Spec], whose record types the
// engine need not know. Steps hand each other whole chunks. Within a task a chunk is only lent: whoever
// keeps it, or sends it to another task, copies it.
//
// Go compiles generic code again for each type in a user's program, at every build. So a step keeps only its
// loop over the records generic, as a closure or two. All else (routing, buffers, sinks, the handling of
// failures) is written once, on [Records] whose type is erased. They are plain Go slices behind a
// pointer, so no record is boxed and the loops use no reflection. Package trident's types make sure
// that a step gets records of the type that it was made for.
//
// A step reads and writes its task's shards in the cache, and nothing else.
package operator
