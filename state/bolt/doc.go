// Package bolt is a [state.Store] in one local bbolt file. It needs no server, and every write is synced to disk. One
// process has the file open at a time. The file reuses freed space, and shrinks only by [Compact].
// docs/stored-format.md describes its format.
//
// # Damage
//
// bbolt checks only its own two header pages. So the head, each journal entry and each block of rows here has a
// checksum, and each block names the one before it, so that a lost block is not taken for absent keys. Damage is
// found when that part is read, and is a [batch.ErrCorrupt]. [OpenChecked] and [state.Check] look for it everywhere.
//
// A file that is cut off, or has a damaged header page, is refused at the start and left as it is. bbolt would fall
// back to the other header, and silently lose the last write. Compact goes on without that write.
//
// Some damage cannot be detected:
//
//   - An older copy of the file is a valid file, and an empty or missing one is a new store. Sources are read again
//     from the positions that it has. Input that is gone by then, or a sink that is ahead, is an error.
//   - An old page in place of a new one has valid checksums. A disk that loses a synced write, or a damaged pointer
//     that lands on a freed page, can so bring back old rows.
//   - bbolt's page structure has no checksums. A pointer that forms a loop, or a huge length, can exhaust the
//     process's stack or memory. OpenChecked and Compact are safe from both, and report them.
//
// # Compacting
//
// A crash or a full disk during a compaction leaves the old file or the new one, whole, and the next one removes a
// leftover .FILE.compacting. The mode, the owner and a symlink stay, but ACLs and extended attributes do not. A file
// with hard links is refused, and Windows is not supported.
package bolt
