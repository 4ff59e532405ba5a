package plane

import "syscall"

// childAttributes keeps Ctrl-C away from a child, and ends it even if its parent is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
