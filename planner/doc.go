// Package planner turns a logical graph into the stages that run it. It is pure:
// the same graph always gives the same plan.
//
// Steps are fused into one stage until records have to move. They move only to
// bring a key's records together, or where the user asks. The planner follows how
// each stream is already placed, so it leaves out a move that would change
// nothing, and one that the next move would undo. Where it can, it combines
// records before they move.
package planner
