//go:build unix && !linux && !darwin

package file

import (
	"io/fs"
	"os"
	"syscall"
)

const maxOpenFiles = 128

func identify(_ *os.File, info fs.FileInfo) identity {
	return identity{Inode: info.Sys().(*syscall.Stat_t).Ino}
}
