package amqp_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/rig"
	"headgate/transports/amqp"
)

// stallingProxy takes one connection, and passes the broker only the first bytes of it. It calls
// answered once it has passed back all that the broker had to say to those.
func stallingProxy(t *testing.T, broker *rig.JMSBroker, bytes int64, answered func()) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	far, err := net.Dial("tcp", strings.TrimPrefix(broker.URL, "amqp://"))
	require.NoError(t, err)
	go func() {
		defer far.Close()
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		// Each copy ends with its connection.
		go func() {
			copyUntilFarewell(near, far)
			answered()
		}()
		_, _ = io.CopyN(far, near, bytes)
		_ = far.(*net.TCPConn).CloseWrite() // the broker hangs up when it has read this far
		_, _ = io.Copy(io.Discard, near)
	}()
	return "amqp://" + listener.Addr().String()
}

// copyUntilFarewell copies AMQP frames, and stops before one that ends a link, a session or the
// connection.
func copyUntilFarewell(to io.Writer, from io.Reader) {
	const detach, closing = "\x00\x53\x16", "\x00\x53\x18" // with end between them
	for {
		frame := make([]byte, 8)
		if _, err := io.ReadFull(from, frame); err != nil {
			return
		}
		if string(frame[:4]) != "AMQP" { // a protocol header has no body
			body := make([]byte, binary.BigEndian.Uint32(frame)-8)
			_, err := io.ReadFull(from, body)
			if kind := string(body[:min(len(body), len(detach))]); err != nil || kind >= detach && kind <= closing {
				return
			}
			frame = append(frame, body...)
		}
		if _, err := to.Write(frame); err != nil {
			return
		}
	}
}

// deadline is a context whose time runs out when its channel is closed.
type deadline struct {
	context.Context
	passed chan struct{}
}

func (d deadline) Done() <-chan struct{} { return d.passed }

func (d deadline) Err() error {
	select {
	case <-d.passed:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

// An accepted message that stays undecided is sent again, and so is in the queue twice.
func acceptedBeforeAStall(t *testing.T, broker *rig.JMSBroker) {
	// The clock starts at the broker's last answer, however long that takes.
	ctx := deadline{context.Background(), make(chan struct{})}
	url := stallingProxy(t, broker, 12<<10, func() { time.AfterFunc(2*time.Second, func() { close(ctx.passed) }) })
	transport, err := amqp.New(protocol.Env{}, fmt.Appendf(nil, `{"url":%q}`, url))
	require.NoError(t, err)
	sink := transport.Open("stalled")
	defer sink.Close()
	_, _, err = sink.Plan(t.Context(), nil)
	require.NoError(t, err)

	round := &protocol.Round{Results: make([]protocol.Result, 1200)} // more than the link's credit
	for i := range round.Results {
		round.Records = append(round.Records, protocol.Record{Origin: &protocol.Origin{Format: protocol.Text}, ID: protocol.ID{}.Child(i), Value: []byte("v")})
	}
	err = sink.Send(ctx, round)

	written := 0
	for _, result := range round.Results {
		if result.Fate == protocol.Written {
			written++
		}
	}
	require.Positive(t, written)
	require.Equal(t, len(broker.Browse(t, "stalled")), written)
	require.ErrorContains(t, err, "may be full")
}
