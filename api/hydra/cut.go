package hydra

import (
	"bufio"
	"errors"
	"io"
	"net"

	"github.com/gin-gonic/gin"
)

// upgrader hands over a connection that never ends with io.EOF. The WebSocket library takes that
// for the end of a message, so one that was cut short would be written as if it were whole.
type upgrader struct{ gin.ResponseWriter }

func (u upgrader) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := u.ResponseWriter.Hijack()
	return cutConn{conn}, buffers, err
}

type cutConn struct{ net.Conn }

func (c cutConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		err = net.ErrClosed
	}
	return n, err
}

// sticky repeats a reader's first error, which a peek at a message would otherwise use up.
type sticky struct {
	r   io.Reader
	err error
}

func (s *sticky) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}
