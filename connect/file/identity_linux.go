package file

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const maxOpenFiles = 128

func identify(f *os.File, info fs.FileInfo) identity {
	id := identity{Inode: info.Sys().(*syscall.Stat_t).Ino}
	var x unix.Statx_t
	if unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &x) == nil && x.Mask&unix.STATX_BTIME != 0 {
		id.Birth = x.Btime.Sec*1e9 + int64(x.Btime.Nsec)
	}
	return id
}
