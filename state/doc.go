// Package state keeps a topology's tables, source positions and sink output, so
// that they change together or not at all.
//
// Writing scattered keys in place is slow in any store, so a commit only appends
// one entry to a [Journal]. An entry holds absolute new values and deletions. In
// the background, a fold merges many entries into the tables, and then trims
// them. A key's value is therefore its table's row overlaid with the unfolded
// journal, and the [Cache] always holds that overlay.
//
// A [Store] supplies the few atomic operations that this needs. Package
// state/bolt is one, and state/storetest checks any other.
package state
