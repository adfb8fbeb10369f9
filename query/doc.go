// Package query is the vocabulary of reading a running topology: replies, pages,
// changes, and the kinds of error. Package trident answers in these terms within
// a process, and package drpc over the network.
package query
