// Package file reads local files as a source.
//
// A file is known by its identity on disk and by a fingerprint of what has been
// read from it, and not by its name. So it is followed through renames, a
// truncated file is read from its new start, and a copy that takes a file's place
// goes on where that left off. docs/files.md has the rules.
package file
