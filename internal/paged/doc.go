// Package paged is an ordered map of bytes that is stored as rows of a table: a B+ tree.
//
// A small map is one row, its root. A large one has pages of about [PageSize] bytes, and its root then only names the top
// page and counts the entries. So a change rewrites the root and one page, however many entries there are, and no
// operation needs more from a store than to get a row by its key.
//
// The package has no I/O of its own. It is handed a function that reads a page, and hands back the rows to write.
package paged
