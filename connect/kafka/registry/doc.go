// Package registry reads and writes Avro and Protobuf in the wire format of Confluent's
// schema registry: a zero byte, the schema's ID, and the data.
//
// Its decoders and encoders are plain functions between bytes and a type, for the key or the
// value of a Kafka record. They are safe for concurrent use. Each has a cache of its own, so
// make it once. A message that cannot be read is a [batch.ErrBadRecord]. Any trouble with
// the registry is a [batch.ErrTransient], so the topology waits, and sets no record aside.
package registry
