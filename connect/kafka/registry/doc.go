// Package registry reads and writes Avro and Protobuf in the wire format of Confluent's schema registry: a zero byte,
// the schema's ID, and the data. JSON Schema, and schema IDs in a record's headers, are not supported.
//
// Its decoders and encoders are plain functions between bytes and a type, for the key or the value of a Kafka record.
// They are safe for concurrent use. Make each once, since it holds a cache, of up to 1,000 schemas for a decoder.
//
// # Types
//
// Avro types are not converted. A nullable field needs a pointer, a string or number that is not nullable must not
// have one, and only a Go int takes both int and long. A field that the Go type lacks is skipped, unless it is a
// record that contains itself through an array or a map.
//
// A Protobuf encoder sends descriptors in base64, as Confluent's Python client does, so the registry must accept
// those.
//
// # Errors
//
// A message is a [batch.ErrBadRecord] if its framing is wrong, if the registry says that it has no such ID, or if the
// data does not fit its schema or the Go type.
//
// Any other trouble with the registry is a [batch.ErrTransient], so the topology waits, says why, and sets no record
// aside. That includes an outage, a 401 or 403, a proxy's 404, and a refusal of an encoder's schema as incompatible.
package registry
