// Package ops holds what operators compute: aggregators, and the results of joins.
//
// An [Aggregator] reduces records to an accumulator, which is also its result.
// [Count], [Sum] and the others here are ready-made; [Combiner] and [Reducer]
// make one from plain functions; [On] and [Both] compose them.
package ops
