// Package stdout prints a stream to standard output, as JSON Lines.
//
// It prints committed records only, in order. Standard output cannot remember how far it has come, so delivery is
// at-least-once: after a crash or a failed write, a batch may be printed again.
//
// Each write is whole lines, and at most 4 KiB unless one line is longer. A pipe on Linux takes that much in one
// piece, so neither a kill nor another writer tears a line. What a pipe has taken counts as delivered, read or not. A
// file is synced after each batch, and the sink waits if its disk is full.
package stdout
