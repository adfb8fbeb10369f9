package file

import (
	"io/fs"
	"os"
	"syscall"
)

const maxOpenFiles = 128

func identify(_ *os.File, info fs.FileInfo) identity {
	stat := info.Sys().(*syscall.Stat_t)
	return identity{Inode: stat.Ino, Birth: stat.Birthtimespec.Nano()}
}
