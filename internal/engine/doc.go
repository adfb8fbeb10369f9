// Package engine starts the parts that run a program, and gives each what it needs.
//
// Every process is a worker, and one of them also leads. A lone process is a cluster of one, and
// differs only in having nobody to call. engine.go is the wiring, and turns.go says when this process leads.
// docs/architecture.md has a map of the parts.
//
// No part knows this package. It has no say in what becomes of a batch.
package engine
