// Package multilang is Apache Storm's protocol for spouts and bolts in any language: JSON
// messages over standard input and output.
//
// As the host, [Spout] and [Bolt] run a subprocess for each task of a topology, and
// [Function] runs one for a Trident step. As the child, [ServeSpout] and [ServeBolt] run
// a Go spout or bolt inside Apache Storm.
//
// On the wire a tuple is a list. A struct's fields are its positions, in order, and their
// JSON names are its field names. Any other type, and a struct that marshals itself, is a
// tuple of one field, "value". The type must be one that a table could hold. For a
// position of no fixed type, use [encoding/json.RawMessage].
package multilang
