//go:build unix && !linux

package multilang

import "syscall"

func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// tether returns the way to kill a subprocess's group. If the worker is killed, the
// subprocess only sees its input end.
func tether(pid int) (kill func(), err error) {
	return func() { _ = syscall.Kill(-pid, syscall.SIGKILL) }, nil
}
