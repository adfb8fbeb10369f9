// Package format turns a source of text into a source of structs.
//
// [JSON] reads JSON Lines and [CSV] reads rows, from files or from any other source of
// strings. [LoadCSV] and [LoadCSVMap] read a whole file, for a static table.
//
// Records are decoded in parallel. One that does not parse is a bad record, with its
// place: a dead letter, or else the end of the topology. Positions are those of the
// source within. docs/formats.md has the rules.
package format
