package faults

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

// The stuck destinations together hold more than the journal keeps in memory.
func TestStuckDestinationsHoldUpNoOther(t *testing.T) {
	t.Parallel()
	l, mended := newLife(newBroker()), make(chan struct{})
	l.maxDestinationBytes = 14 << 20
	l.wire = func(ctx context.Context, destination string) error {
		if strings.Contains(destination, "stuck") {
			select {
			case <-mended:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}
	require.NoError(t, l.start(vfs.NewMem()))
	defer l.stop(t)

	var ledgers []*ledger
	for i := range 5 {
		stuck := newLedger(fmt.Sprint("sent-stuck-", i), mix{})
		for range 14 {
			require.True(t, stuck.send(t.Context(), l.post, stuck.pack(protocol.Persisted, strings.Repeat("x", 1<<20))))
		}
		requireRefused(t, l, stuck, protocol.CodeJournalFull, stuck.stream)
		ledgers = append(ledgers, stuck)
	}
	require.NoError(t, l.engine.Ready())

	healthy := newLedger("sent-healthy", mix{acks: allAcks, most: 100, pad: 300})
	stop := load(t, l.post, 8, healthy)
	healthy.advance(t, 200)
	require.Zero(t, healthy.failed.Load())
	stop()

	close(mended)
	require.NoError(t, l.engine.Flush(t.Context()))
	for _, book := range append(ledgers, healthy) {
		require.True(t, book.send(t.Context(), l.post, book.pack(protocol.Replicated, "x")))
		book.verify(t, l.sent(t, book.stream))
	}
}
