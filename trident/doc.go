// Package trident is Tine's typed API. If stream processing is new to you, read docs/concepts.md first.
//
// Build a [Topology] from sources, steps, tables and sinks, and [Start] it on a store. Every source record then
// affects tables and sinks exactly once, whatever crashes. A function may run more than once for a record, so side
// effects belong in a sink.
//
// Functions change a stream's type, and methods keep it:
//
//   - Sources: [From], [NewInbox]
//   - Record steps: [Map], [FlatMap], [Each], [MapChunk], [Call], [Stream.Filter], [Stream.Peek], [Merge]
//   - Keys: [GroupBy], [GroupAll], [MapValues], [Values]
//   - Tables: [PersistentAggregate], [EachWithState], [CountDistinct], [StateQuery], [Delete], [AggregateInto]
//   - Maps and lists: [NewMapTable], [NewListTable]
//   - Tables that change: [TableOf], [Changes], [FilterRows], [MapRows], [JoinRows], [JoinRowsOn], [AggregateRows],
//     [TopRows]
//   - Time: [Window], [SessionWindow], [CountWindow], [Dedup], [EachWithTimer], [EachInOrder]
//   - Joins of streams: [IntervalJoin], [AsOfJoin], [JoinStreams]
//   - Within one batch: [Aggregate], [AggregateByKey], [PartitionAggregate], [Join], [CoGroup]
//   - Queries: [NewQuery], [FoundValues], [WindowQuery], [PageQuery]
//   - Sinks: [Stream.To], [Stream.ToFunc], [Topology.DeadLetters]
//   - Placement: [Stream.Shuffle], [PartitionBy], [Stream.Global], [Stream.Broadcast], [Stream.Partition]
//   - Stored state: [MigrateValues], [MigrateKeys], [Erase], [Topology.KeepDeadLetters]
//
// Several tasks call a function at once, and several steps may see one record. So a function must be safe for
// concurrent use, and must not change its input.
//
// # Types that can be stored
//
// Types are checked when the graph is built, and one that would not come back as it was stored is an error there.
//
// A key is a string, an integer, a bool, a byte array, an ops.Window, a type such as netip.Addr that hides its fields
// and marshals as text, or an array or a struct of those. Encoded, it has at most 16 KiB, and it may be empty.
// Floats, pointers and time.Time cannot be keys, since equal ones can differ in their bytes. Round a float to an
// integer, and use a time's Unix time.
//
// A value is a string, a number, a bool, a time.Time, a type with MarshalBinary and UnmarshalBinary or the CBOR pair,
// or a struct, slice, array, map or pointer of those. Encoded, it has at most 64 MiB. A field is stored under the
// name in its cbor tag, or else its json tag, or else its Go name. The same rules hold for an inbox's events, a
// sink's records, and records that cross between workers.
//
// These are refused in a value: interfaces, functions, channels, complex numbers, pointers to pointers, unexported
// fields, fields tagged "-", embedded pointers, maps tagged omitempty, and maps whose keys are not strings, integers,
// bools, byte arrays or types that marshal themselves.
//
// A value comes back as it was stored: what is empty stays empty, what is nil stays nil, and a time keeps its
// nanoseconds and its zone. Otherwise it is a bad record when it is written. That is so for a cycle, over 65,000
// levels of nesting, a year outside 0 to 9999, and a zone whose rules time.LoadLocation does not give for its name.
//
//   - Only content is stored. Two pointers to one thing come back as two copies, and a time loses its monotonic
//     reading.
//   - A named zone is loaded where the value is read, so that machine needs tzdata, or the program must import
//     time/tzdata.
//   - The local zone is the reader's. On a machine with another, a time keeps its instant and its offset. If the
//     local zone is UTC, times come back in time.UTC.
//   - A type that marshals itself, or has an IsZero method and the tag omitzero, decides for itself what is kept.
//
// # Protobuf messages
//
// A pointer to a generated message can be a value, or a part of one. It cannot be a key. Nil stays nil, unknown
// fields are kept, and within one build equal messages have equal bytes. A message with a cycle, over 10,000 levels
// or a string that is not UTF-8 is a bad record.
//
// Query results, JSON sinks and "tine state dump" show a message in Protobuf's JSON form, with the field names of its
// .proto file. The store keeps its descriptor, so a dump needs no program, but shows base64 for an Any of a type that
// its file does not import. JSON input goes by the Go struct's tags instead, so call protojson.Unmarshal in a step to
// read that form.
//
// Between runs, a message may gain fields, rename them, change an enum's values, and widen int32, uint32 or sint32 to
// 64 bits. To remove a field, reserve its number, and keep it reserved, since old rows still have the data. Putting
// two stored fields into one oneof is refused.
package trident
