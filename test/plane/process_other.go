//go:build !linux

package plane

import "syscall"

// childAttributes keeps Ctrl-C away from a child.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
