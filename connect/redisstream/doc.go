// Package redisstream reads and writes Redis Streams exactly once, on Redis 7.0 or later. [From], [Data] and
// [Entries] are sources, and [To] and [ToData] are sinks. The topology's store may be a file, the same Redis or
// another.
//
// A URL is that of package state/redis, for one server, TLS, Sentinel or Cluster, with the percent-encoded parameter
// stream added: redis://HOST:6379/0?stream=orders. While the server is down, the topology waits, says why, and goes
// on by itself.
//
// # Reading
//
// Each stream is a partition, and is read from its oldest entry. The source uses no consumer group: its positions
// commit with the topology's tables. A stream that does not exist yet is waited for, though a first drain needs at
// least one. A stream that is left out of the URL keeps its position. A bad record's place, such as orders:12, counts
// the entries ever added, and its error has the entry's ID.
//
// Nothing is deleted unless you call [Source.TrimAfter]. A trim may come an eighth later than asked, and leaves the
// last entry that was read. The delay begins again at each start and recovery, so a shorter run trims nothing.
//
// # Lost input
//
// Redis skips missing entries silently, so the source checks the stream's counters at each read, and every 5 s while
// idle. Entries that were deleted before the first start, or after they were read, do no harm. The topology stops
// with [batch.ErrLostInput] if:
//
//   - unread entries were trimmed or deleted;
//   - the stream was deleted, evicted or created anew, or its server went back to before the last entry read;
//   - the store lost commits, and the stream no longer has what they read. If the stream went back along with the
//     store, just start again.
//
// To go on with what is left, stop the program and run the command that the error names, which is [Seek]:
//
//	tine source seek --source lines --partition lines --to next
//
// In place of next, give an ID or milliseconds since 1970 to skip further. The next start logs how many entries were
// given up. A seek never moves back, so give a new stream whose IDs are lower another name.
//
// # Writing
//
// A script adds the entries and moves the sink's mark, the last commit that it has written, only if the mark is as
// expected. So neither a repeated script nor a replaced writer adds anything. The mark is the key
// tine:mark:{STREAM}:TOPOLOGY:SINK, which shares the stream's Cluster slot. A name that has a hash tag gets no more
// braces. Keep that key as long as the topology. The sink never trims.
//
// One script takes up to 1,000 entries or about 1 MiB, so that Redis is never held for long. Consumers may therefore
// see the start of a large batch before its end. If the store loses such a batch half-way, the next write stops the
// topology and says how to go on.
//
// A write waits for the AOF and for replicas=N, as a commit does, and one wait serves all batches that have gathered.
// An allkeys eviction policy is refused. A server with no AOF is not, since a loss leaves the mark behind, which
// stops the topology.
//
// # ACL rules
//
//	A source  ~STREAM +@connection +@transaction +@scripting +exists +xinfo +xrange +xread +xtrim +cluster|slots
//	A sink    ~STREAM ~tine:mark:* +@connection +@scripting +info +get +set +xadd +cluster|slots
//
// A source runs XINFO in a script, which a hosted service must allow.
//
// # Limits
//
//   - A source reads at most 256 streams. Each idle one holds a connection, and each costs a batch a round trip.
//   - A stream has no identity. A new one goes unnoticed if its counters fit and it has the same last-read entry, or
//     has lost the entry at just that place. XSETID can also hide a loss.
//   - Entries that a server loses before the source has read them are not noticed.
//   - Two kinds of loss from the middle may be reported only at the end of the stream or of a drain: a trim with
//     ACKED, which waits only for consumer groups, and an XDEL below an entry that was already deleted at the first
//     start or at a seek.
//   - The sink refuses a stream whose name has a } that closes no hash tag.
package redisstream
