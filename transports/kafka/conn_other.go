//go:build !unix

package kafka

import (
	"net"
	"time"
)

// quiet reports whether a socket is open at this end. Without a read that does not block, a
// broker's goodbye is only seen by the next request.
func quiet(socket *net.TCPConn) bool { return socket.SetDeadline(time.Time{}) == nil }
