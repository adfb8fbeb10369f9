// Package fileid lets two processes find out whether they mean the same file.
//
// Paths cannot tell them. In a container one file has another path, and on another machine one path is another file.
package fileid
