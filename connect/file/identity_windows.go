package file

import (
	"io/fs"
	"os"
	"syscall"
)

// Windows cannot rotate a file that is open, so the reader keeps none open.
const maxOpenFiles = 0

func identify(f *os.File, _ fs.FileInfo) identity {
	var info syscall.ByHandleFileInformation
	_ = syscall.GetFileInformationByHandle(syscall.Handle(f.Fd()), &info) // Without it, the fingerprint decides.
	return identity{Inode: uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow), Birth: info.CreationTime.Nanoseconds()}
}
