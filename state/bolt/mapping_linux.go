package bolt

import (
	"os"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// unmap takes the file's pages out of the process's resident memory. They stay in
// the system's file cache, and come back as they are read. Otherwise a fold would
// leave the whole journal counted against the process. The transaction keeps the
// mapping in place.
func unmap(tx *bbolt.Tx) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED) // It is only advice.
}

// unlock releases a file's lock, which a mapping would keep after the file is closed.
func unlock(file *os.File) { _ = unix.Flock(int(file.Fd()), unix.LOCK_UN) }
