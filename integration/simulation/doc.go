// Package simulation has only tests. They run the real coordinator, engine and journal, as one
// process or a cluster, on a clock, a store, a network and a registry that a seed controls.
//
//	go test -C integration ./simulation -for 1m     # new seeds for a minute
//	go test -C integration ./simulation -for 1m -with migration,loss  # only seeds that have both
//	go test -C integration ./simulation -seed 1234  # one seed, with its log if it fails
//	go test -C integration ./simulation -run Guard -guards 5m -timeout 0 -v  # a seed must fail without each guard
//
// A seed fixes the settings, the input, the faults, and how long each store call, message and
// turn of a task takes. It does not fix the Go runtime's choice among ready channels, or the
// order of a map, so -seed runs its seed up to 20 times.
package simulation
