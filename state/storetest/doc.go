// Package storetest is the suite that any [state.Store] must pass. It checks
// what [state.Ledger] says an implementation owes: fencing, the order of commits
// and folds, writes that are sent twice, and rows that come back as they went in.
//
// Call [Run] from a test in the store's own package. What only one kind of store
// can suffer, such as a damaged file or a failover, needs tests of its own.
package storetest
