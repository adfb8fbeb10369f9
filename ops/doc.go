// Package ops holds the values that the steps of package trident take and give: aggregators, kinds of window, and the
// results of joins, windows and changing tables.
//
// An [Aggregator] reduces records to an accumulator, which is also its result. [Count], [Sum], [Mean], [Min], [Max],
// [Top] and [Last] are exact, and [ApproxDistinct] and [Quantiles] are sketches. [Combiner] and [Reducer] make one
// from plain functions, and [On] and [Both] compose them. An accumulator must be of a type that a table could hold,
// even within a batch, since encoding it is how a failed call is undone.
//
// [Tumbling], [Sliding], [Days], [Weeks] and [Months] say how time is cut into windows. [Upsert] and [Deletion] feed
// a table whose rows change.
package ops
