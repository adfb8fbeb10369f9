// Package file reads local files as a source.
//
// The source identifies a file by a fingerprint of what it has read from it, not by its name. So it follows a file
// through renames, moves and compression, and reads a truncated file from its new start. An edit of lines that are
// already counted stops the topology. docs/files.md has the rules.
package file
