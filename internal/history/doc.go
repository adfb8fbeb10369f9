// Package history gives each commit its id, and tells the commits that led to the
// present from those that a store has lost by going back in time. It is pure.
package history
