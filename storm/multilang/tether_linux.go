package multilang

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Pdeathsig covers the moment before tether, and a subprocess that leaves its group.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// tether has a subprocess's group killed when the worker ends, in whatever way, or when kill is called.
//
// Pdeathsig does not reach the subprocess's own children. So the worker holds both ends of
// an idle pipe, each set to send SIGKILL to the group at any event. The kernel closes the
// files of a process that dies, and the closing of one end is an event at the other.
func tether(pid int) (kill func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	kill = func() {
		_ = unix.Kill(-pid, unix.SIGKILL)
		_ = unix.Close(ends[0])
		_ = unix.Close(ends[1])
	}
	for _, fd := range ends {
		for _, set := range [][2]int{{unix.F_SETOWN, -pid}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			// A sandbox may lack these calls, and then has Pdeathsig alone.
			_, _ = unix.FcntlInt(uintptr(fd), set[0], set[1])
		}
	}
	return kill, nil
}
