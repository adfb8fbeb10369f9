// Package kafka reads and writes Kafka topics, exactly once. It is tested against Kafka 4.1.
//
// [Source] and [Sink] take a function that decodes or encodes a [Record], and [Values] and [ValueSink] are for
// strings. [ChangeSink] writes a table's upserts and tombstones. Package registry has decoders and encoders for Avro
// and Protobuf.
//
// # The URL
//
// kafka://HOST:PORT/TOPIC names a topic, which must exist. Use kafkas:// for TLS. USER:PASSWORD@ before the host is a
// SASL login. Percent-encode the password, which Tine's messages leave out. The parameters are:
//
//	tls_ca             The authorities to trust, as a PEM file. The default is the system's.
//	tls_cert, tls_key  A client certificate.
//	sasl               scram-sha-512 (the default), scram-sha-256, or plain, which belongs with TLS.
//	addr               Another broker to start from, as HOST:PORT. It may be repeated.
//	timeout            How long a broker may take to answer, from 1s to 2m. The default is 10s.
//	start              Where a new source begins: beginning (the default), end, or a time in RFC 3339.
//	group              The consumer group that gets a copy of a source's offsets, or off.
//	                   The default is tine:TOPOLOGY:SOURCE.
//	id                 A sink's transactional ID. The default is tine:TOPOLOGY:SINK:TOPIC.
//	marks              The topic that holds a sink's mark. The default is TOPIC.tine-marks.
//
// # Client options
//
// Sources and sinks take franz-go's options as their last arguments. Use them for OAuth, AWS IAM, a dialer, a client
// ID, hooks or compression. A login function is called for each login. While it fails the topology waits, and a token
// that a broker refuses stops it.
//
//   - Tine's own settings win for the brokers, protocol versions, context, dial and request timeouts and request
//     retries, and for a sink's transactional ID, transaction timeout, partitioner and batch size.
//   - Consumer and group options are refused, and so are producer options on a source.
//   - Fewer acks, no idempotence, ManualFlushing, DefaultProduceTopicAlways and AllowAutoTopicCreation are refused.
//   - DialTLSConfig counts unless the URL has a tls_ parameter. With a Dialer, write kafka:// and let the dialer do
//     any TLS.
//
// # Reading
//
// The topology's store holds the offsets, and the source joins no consumer group. For lag monitors it copies
// committed offsets to a group: each second, when it stops, and hourly while idle so that they do not expire.
// Resetting that group moves nothing, and a failed copy is only logged. Do not name a group that real consumers use.
//
//   - Only committed records are read, so any producer's open transaction holds back the rest of its partition. A
//     drain reads what was committed when it began, and warns if some of that is held back.
//   - The parameter start counts only on the first run, which commits its offsets before it reads a record. A time
//     means each partition's first record at or after it. A time over a minute in the future is refused.
//   - A new partition is found within about two seconds, and is read from offset 0.
//   - A bad record's place looks like orders/3:812.
//   - Lag is counted in offsets, which include transaction markers and aborted records. It is 0 when all is read.
//
// # Several topics
//
// Put commas between topics, as in kafka://HOST:PORT/audit,shop.*. In a name, * stands for any text. It is not a
// regular expression.
//
//   - A pattern finds new topics within about three seconds. It sees those that the user may describe, except Kafka's
//     internal ones and those that end in .tine-marks. Take care that it does not match the topology's own output.
//   - A topic that is made or added to the URL after the first run is read from offset 0. If its first records have
//     expired, that is lost input.
//   - A topic that leaves the URL keeps its offsets. A URL with none of the topics that the source has read is
//     refused.
//   - A deleted topic makes the whole source wait, since it may have had unread records. Take it out of the URL or,
//     if a pattern matches it, seek it to oldest.
//   - While no topic matches, the source waits and the status says so. If it has never had a topic, a drain and any
//     start but beginning are refused.
//
// # Lost input
//
// The topology stops with [batch.ErrLostInput], the offsets and a command to copy in three cases:
//
//   - Records expired or were deleted before they were read.
//   - The log lost its end, in an unclean election or a power cut. Leader epochs show that even if it has grown back.
//   - The topic was made again, or the URL leads to another cluster. Topic IDs show that from Kafka 2.8 on.
//
// Records that compaction has removed are not lost input. After the store has lost commits, a running topology also
// checks that Kafka still has all that it had read. To go on without the lost records:
//
//	tine source seek --source orders --partition orders/0 --to oldest
//
// The command is [Seek]. With oldest, the source goes on at the log's start, at the place where the log began to
// differ or else at its end, or at the new topic's start. The words oldest and end are looked up once, when the
// topology next starts. To read a topic again, give the source a new name.
//
// # Writing
//
// Each batch is one transaction. Consumers must set isolation.level=read_committed, which is not the Java client's
// default. Otherwise they also see the records of aborted attempts. They see a batch a moment after it counts as
// delivered, when the brokers have written its markers.
//
// A transaction may last a minute, or six times the timeout if that is longer. One that a crash leaves open holds
// consumers back until then, or until the topology starts again. For a [ChangeSink], equal keys must encode to equal
// bytes.
//
// These records are refused before any of their batch is sent. They become dead letters, or else stop the topology:
//
//   - One whose encoder fails or panics.
//   - One over the topic's max.message.bytes, or over 64 MiB. That counts its key, value and headers before
//     compression, plus 100 bytes, and 10 for each header.
//   - One with no key, for a compacted topic.
//   - One whose time is outside the topic's limits on timestamps, or the years 1970 to 2262.
//
// A broker that turns records down for a reason of its own, such as a schema check, stops the topology after a few
// attempts.
//
// # The sink's mark
//
// Each transaction also writes the last commit that the sink has, its mark, to partition 0 of the topic of marks.
// That topic is compacted, so the mark outlasts any silence. Tine makes it if it is missing, with the brokers'
// default replication and, where a policy allows, segments of 4 MiB. To make it yourself, give it one partition and
// just cleanup.policy=compact.
//
// A sink that opens searches that topic from its end, so one that seldom writes should not share it with busy ones.
// It first takes over the transactional ID, so the brokers refuse whatever an earlier writer still sends. Two
// deployments that write to one topic under the same names need an id each. A mark names its topic's ID: if the
// output topic is made again, a topology that had written to it stops, with a command to go on.
//
// # Quotas
//
// A throttled source or sink waits as the brokers ask. It logs that once a minute, and the status says so. The pauses
// do not count against the timeout.
//
// Under consumer_byte_rate a source asks for less at a time. Brokers never send a record batch that is larger than
// the quota allows in one window, by default 10 s. The topology then waits until the quota is raised, and says why.
//
// Under producer_byte_rate, or on a slow link, a batch may outlast its transaction. The sink then aborts it, and
// writes it again with twice the time that it expects to need, which it keeps until the process ends. The limit is
// the brokers' transaction.max.timeout.ms, by default 15 minutes, and a batch that needs longer stops the topology.
// So choose a batch size whose output takes well under that: at 128 KiB/s, 15 minutes are 112 MiB.
//
// # Outages and permissions
//
// While a broker is down, a partition has no leader, or a topic that was used is not found, the topology waits, says
// why, and goes on by itself. An idle source notices a broker that is down within about two seconds, and a silent one
// within four seconds plus the timeout. A sink notices when it next has output.
//
// A wrong password, an untrusted certificate or a missing permission stops the topology. These are the ACL
// operations:
//
//	A source  on each topic            Read
//	          on the group             Read; without it there is only a warning
//	A sink    on the topic             Write, DescribeConfigs
//	          on the topic of marks    Read, Write, DescribeConfigs, and Create unless it exists
//	          on the transactional ID  Write
package kafka
