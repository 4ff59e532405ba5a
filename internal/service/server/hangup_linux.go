package server

import (
	"crypto/tls"
	"syscall"

	"golang.org/x/sys/unix"
)

// hasHungUp asks the kernel whether the other side has closed the connection.
func hasHungUp(conn *tls.Conn) bool {
	socket, err := conn.NetConn().(syscall.Conn).SyscallConn()
	if err != nil {
		return true
	}
	isEstablished := false
	err = socket.Control(func(descriptor uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(descriptor), unix.IPPROTO_TCP, unix.TCP_INFO)
		isEstablished = err != nil || info.State == unix.BPF_TCP_ESTABLISHED // A sandbox's kernel may not say.
	})
	return err != nil || !isEstablished
}
