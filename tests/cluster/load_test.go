package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/history"
)

// sender sends batches to one stream, from a few goroutines.
type sender struct {
	stream  string
	ack     protocol.Ack
	retries bool // under an idempotency key, until a batch is acked
	history history.History
	acked   atomic.Int64
}

// sendAll keeps the senders going until stop, which lets each batch in hand finish.
func sendAll(t *testing.T, url string, senders []*sender) (stop func()) {
	more, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, s := range senders {
		for range 2 {
			running.Go(func() {
				for pace := time.Tick(20 * time.Millisecond); more.Err() == nil; <-pace {
					s.sendBatch(t, url, pace)
				}
			})
		}
	}
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func (s *sender) sendBatch(t *testing.T, url string, pace <-chan time.Time) {
	keys := make([]string, 24)
	for i := range keys {
		// Only this ack orders records across nodes.
		if s.ack == protocol.Replicated {
			keys[i] = fmt.Sprint("k", i%12)
		}
	}
	batch := s.history.Send(keys...)
	var body strings.Builder
	for i := range keys {
		fmt.Fprintf(&body, `{"n":%d,"k":"k%d"}`+"\n", batch.ID(i), i%12)
	}
	call := fmt.Sprintf("POST /v1/ingest/%s?ack=%s", s.stream, s.ack)
	if s.retries {
		call += fmt.Sprint("&idempotency_key=", batch.ID(0))
	}
	for ; t.Context().Err() == nil; <-pace {
		r, err := try(t.Context(), url, call, body.String())
		switch {
		case err == nil && r.status == http.StatusOK:
			batch.Ack()
			s.acked.Add(1)
			return
		case err == nil && r.status < http.StatusInternalServerError:
			t.Errorf("%s: %d %s", call, r.status, r.body)
			return
		case s.retries:
		case r.status == http.StatusServiceUnavailable:
			batch.Refuse()
			return
		default:
			return
		}
	}
}

// awaitProgress waits until every sender has had more batches acked.
func awaitProgress(t *testing.T, senders []*sender) {
	t.Helper()
	goals := make([]int64, len(senders))
	for i, s := range senders {
		goals[i] = s.acked.Load() + 12
	}
	eventually(t, func(c *assert.CollectT) {
		for i, s := range senders {
			assert.GreaterOrEqual(c, s.acked.Load(), goals[i], s.stream)
		}
	})
}

// verify waits until a stream holds what a history promises.
func verify(t *testing.T, url, stream string, h *history.History, promise history.Promise) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		r, err := try(t.Context(), url, "GET /v1/streams/"+stream+"/records", "")
		require.NoError(c, err)
		var held []history.ID
		for line := range strings.Lines(r.body) {
			var record struct{ Value struct{ N history.ID } }
			require.NoError(c, json.Unmarshal([]byte(line), &record))
			held = append(held, record.Value.N)
		}
		require.NoError(c, h.Check(held, promise), stream)
	})
	t.Logf("%s: %+v", stream, h.Counts())
}
