// Package filesink writes a stream to files in a directory, each record exactly once. [JSONLines], [Lines] and
// [Encoded] make a sink.
//
// # For consumers
//
// A file appears whole and synced, and never changes. It holds the output of many batches. Its name is its last txid
// and that commit's id, so names sort in the order of the output:
//
//	00000000000000000812-3fa94c01d27be655.jsonl
//
// A file is finished at [Sink.MaxAge] or [Sink.MaxSize]. It is also finished on a drain, on Close and CatchUp, when
// the journal is half full, and with the first batch after a crash. No records make no file.
//
// Move or delete the files at any time. Leave alone the hidden directory .tine-sink, and move it along if you move
// the directory. It holds the unfinished file and the sink's mark, which is the last commit that the sink has
// written.
//
// # Failures
//
// After a crash, the next start publishes the unfinished file if the mark names it, and otherwise writes it again. A
// paused process that wakes after another has taken over adds nothing. There are no locks, so it holds nobody up.
//
// The sink waits while the disk is full or failing, and while the directory's parent is missing, as for a volume that
// is not mounted. It also waits if .tine-sink is missing after output was written. If that is gone for good, make an
// empty one, and run the "tine sink resume" that the error then gives.
//
// The topology stops if the directory cannot be written to, or belongs to another topology or sink. After you rename
// a sink, the error says what to rename there. If two stores have a topology and a sink of the same names, the first
// to finish a file goes on, and the other stops.
//
// # In a cluster
//
// All workers need the directory on a shared volume. The mark moves by a rename, so the volume must rename atomically
// and honour fsync. A mounted object store may do neither. The tests fail, crash and pause the sink at each step on a
// local Linux file system. They do not cover NFS, Windows or a power cut.
package filesink
