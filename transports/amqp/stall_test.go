package amqp_test

import (
	"context"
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

// stallingProxy takes one connection, and passes the broker only the first bytes of it.
func stallingProxy(t *testing.T, broker *rig.JMSBroker, bytes int64) (url string) {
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
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.CopyN(far, near, bytes)
		_, _ = io.Copy(io.Discard, near)
	}()
	return "amqp://" + listener.Addr().String()
}

// An accepted message that stays undecided is sent again, and so is in the queue twice.
func acceptedBeforeAStall(t *testing.T, broker *rig.JMSBroker) {
	transport, err := amqp.New(protocol.Env{}, fmt.Appendf(nil, `{"url":%q}`, stallingProxy(t, broker, 12<<10)))
	require.NoError(t, err)
	sink := transport.Open("stalled")
	defer sink.Close()
	_, _, err = sink.Plan(t.Context(), nil)
	require.NoError(t, err)

	round := &protocol.Round{Results: make([]protocol.Result, 1200)} // more than the link's credit
	for i := range round.Results {
		round.Records = append(round.Records, protocol.Record{Origin: &protocol.Origin{Format: protocol.Text}, ID: protocol.ID{}.Child(i), Value: []byte("v")})
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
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
