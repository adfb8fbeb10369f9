// Package stdout prints a stream to standard output, as JSON Lines.
//
// It prints committed records only, in order. Standard output cannot keep a mark, so
// it is at-least-once: after a crash, the last batch may be printed again.
package stdout
