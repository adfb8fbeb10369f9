// Package state keeps a topology's tables, source positions and sink output, so
// that they change together or not at all.
//
// Writing scattered keys in place is slow in any store, so a commit only appends
// one [Entry] to a journal. An entry holds absolute new values and deletions. In
// the background, a [Fold] merges many entries into the tables, and then they are
// trimmed. A key's value is therefore its table's row overlaid with the unfolded journal.
//
// A [Store] supplies the few atomic operations that this needs. Package
// state/bolt is one, and state/storetest checks any other. [Backup], [Restore],
// [Check], [Reset] and [Reposition] work on any of them, and on a ledger that is spread over servers: see [Grouped].
package state
