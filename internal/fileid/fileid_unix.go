//go:build unix

package fileid

import (
	"fmt"
	"syscall"
)

// onMachine tells a file from the others of this machine.
func onMachine(path string) (string, error) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return fmt.Sprint(stat.Dev, ":", stat.Ino), err
}
