// Package program is a topology as package trident hands it to the engine: a plan with its
// operators, sources and sinks, and the [Settings] to run it by.
//
// [Program.Link] turns the plan into components of a Storm topology, [Program.Place] puts those on
// workers, and [Pipeline.Fuse] sets up one task of a stage. A program does not change once it runs, so
// every other part may read it. It touches no store and makes no calls to other workers.
package program
