// Package kafka reads and writes Kafka topics, exactly once.
//
// A source keeps its offsets in the topology's store and joins no consumer group.
// A sink writes each batch in a transaction, together with its mark. Both are set
// up by a URL, kafka://HOST:PORT/TOPIC. docs/kafka.md has its parameters.
package kafka
