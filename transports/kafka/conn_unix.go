//go:build unix

package kafka

import (
	"errors"
	"net"
	"syscall"
)

// quiet reports whether a socket is open and has nothing to read. A broker only answers, so
// anything that arrives between requests is its goodbye.
func quiet(socket *net.TCPConn) (ok bool) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		var one [1]byte
		_, err := syscall.Read(int(fd), one[:])
		ok = errors.Is(err, syscall.EAGAIN)
	})
	return ok && err == nil
}
