//go:build !unix || aix || solaris

package bolt

import (
	"errors"
	"io/fs"
	"os"
)

func lockAlone(*os.File) error {
	return errors.New("this system cannot replace a file that is locked: back it up, and restore that to a new file")
}

func links(fs.FileInfo) int { return 1 }

func giveOwner(*os.File, fs.FileInfo) error { return nil }
