// Package bolt is a [state.Store] in one local bbolt file. It needs no server,
// and every write is synced to disk. One process has the file open at a time.
//
// bbolt checks only its own two header pages, so every record and block of rows here
// carries a checksum, and a damaged page is reported instead of crashing the
// program. docs/stored-format.md describes the format.
package bolt
