//go:build !unix || aix || solaris

package bolt

import (
	"errors"
	"io/fs"
	"os"
)

func lockExclusive(*os.File) error {
	return errors.New("this system cannot replace a file that is locked: back it up, and restore that to a new file")
}

func linkCount(fs.FileInfo) int { return 1 }

func copyOwner(*os.File, fs.FileInfo) error { return nil }
