// Package state keeps a topology's tables, source positions and sink output, so that they change together or not at
// all.
//
// A program opens a [Store] with package state/bolt or state/redis, and passes it to trident.Start. Of this package
// it needs at most these functions, which work on any store:
//
//   - [Backup], [PreviewRestore], [Restore] and [Reset], as the tine state commands do;
//   - [Check], which looks for damage;
//   - [ReadPositions] and [Reposition], which read and move a source's positions.
//
// The rest is for those who write a store. They implement [Ledger], which is one topology's part of a store, and pass
// the suite in state/storetest. A ledger that is spread over servers is [Grouped].
//
// # How state is stored
//
// Writing scattered keys in place is slow in any store, so a commit only appends one [Entry] to a journal, and
// updates a small [Head]. An entry holds absolute new values and deletions. In the background, a [Fold] merges many
// entries into the tables, in sorted pieces between which commits can pass. An entry is trimmed once it is folded and
// every sink has its output. A key's value is therefore its table's row, overlaid with the unfolded journal.
package state
