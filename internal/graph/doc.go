// Package graph is the logical graph of a topology: its steps, and where each needs its input.
// Package trident builds one, and package planner turns it into stages. It is pure.
package graph
