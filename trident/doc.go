// Package trident is Tine's typed API.
//
// Build a [Topology] from sources, steps, tables and sinks, and [Start] it on a
// store. Every source record then affects tables and sinks exactly once, whatever
// crashes. A function may run more than once for a record, so side effects belong
// in a sink.
//
// Functions change a stream's type, and methods keep it:
//
//	Sources        [From], [NewInbox]
//	Record steps   [Map], [FlatMap], [Each], [MapChunk], [Call], [Stream.Filter], [Stream.Peek], [Merge]
//	Keys           [GroupBy], [GroupAll], [MapValues], [Values]
//	Within a batch [Aggregate], [AggregateByKey], [PartitionAggregate], [Join], [CoGroup]
//	Tables         [PersistentAggregate], [EachWithState], [CountDistinct], [StateQuery], [Delete], [AggregateInto]
//	Maps and lists [NewMapTable], [NewListTable]
//	Changing rows  [TableOf], [Changes], [FilterRows], [MapRows], [JoinRows], [JoinRowsOn], [AggregateRows], [TopRows]
//	Time           [Window], [SessionWindow], [CountWindow], [IntervalJoin], [AsOfJoin], [Dedup], [EachWithTimer], [EachInOrder]
//	Queries        [NewQuery], [FoundValues], [WindowQuery]
//	Sinks          [Stream.To], [Stream.ToFunc], [Topology.DeadLetters]
//	Placement      [Stream.Shuffle], [PartitionBy], [Stream.Global], [Stream.Broadcast], [Stream.Partition]
//
// Several tasks call a function at once, and several steps may see one record.
// So a function must be safe for concurrent use, and must not change its input.
package trident
