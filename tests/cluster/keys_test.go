package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

// keysOf returns targets whose idempotency keys a node owns, and has not taken. An invalid request
// through another node shows the owner, and leaves no key behind.
func keysOf(owner, via *node, count int) (targets []string) {
	for i := 0; len(targets) < count; i++ {
		target := fmt.Sprint("rows?idempotency_key=", i)
		if send(via.t, 422, via.url, target, "{}").Node == owner.name {
			targets = append(targets, target)
		}
	}
	return targets
}

func TestAttemptsAtOnceThroughAllNodesWriteOnce(t *testing.T) {
	a, b, c := startNodes(t, "")
	const keys = 20
	for key := range keys {
		replies := make([]reply, 6)
		var attempts sync.WaitGroup
		for i := range replies {
			attempts.Go(func() {
				replies[i], _ = try(t.Context(), []*node{a, b, c}[i%3].url, fmt.Sprint("POST /v1/ingest/rows?idempotency_key=", key), row)
			})
		}
		attempts.Wait()
		for _, r := range replies {
			require.Equal(t, http.StatusOK, r.status, r.body)
			require.Equal(t, decode[protocol.Report](t, replies[0]).ID, decode[protocol.Report](t, r).ID)
		}
	}
	require.Equal(t, keys, stored(a, b, c))
	for _, n := range []*node{a, b, c} {
		require.Positive(t, stored(n))
		send(t, 409, n.url, "rows?idempotency_key=0", `{"n":2,"k":"x"}`)
	}
}

func TestForwardedRequestsKeepTheirMeaningAndBounds(t *testing.T) {
	a, b, _ := startNodes(t, "")
	target := keysOf(b, a, 1)[0] + "&envelope=data-event&on_invalid=skip&key_path=n&meta.region=eu"
	report := send(t, 207, a.url, target, `{"type":"skip"} {"type":"add","data":{"n":"x"}} {"type":"add","data":{"n":7,"k":"x"}}`)
	require.Equal(t, []int{3, 1, 1, 1}, []int{report.Records, report.Filtered, report.Skipped, *report.Errors[0].Record})
	require.Regexp(t, `"key":"7".*"region":"eu"`, do(t, 200, b.url, "GET /v1/streams/rows/records", "").body)

	forwarded := 0
	for key := range 12 {
		target := fmt.Sprint("rows?envelope=data-event&key_path=n&token=secret-sender&idempotency_key=", key)
		if send(t, 403, a.url, target, `{"type":"delete","data":{"n":7}}`).Node != "" {
			forwarded++
		}
	}
	require.Positive(t, forwarded)
}

func TestAKeyWaitsForItsOwnerToRestart(t *testing.T) {
	a, b, c := startNodes(t, "peer_grace: 1h")
	ofB, ofC := keysOf(b, a, 1)[0], keysOf(c, a, 1)[0]
	first := send(t, 200, a.url, ofB, row)
	b.stop()

	unsure := send(t, 504, a.url, ofB+"&timeout=300ms", row)
	require.Equal(t, protocol.Unknown, unsure.Outcome)
	require.Contains(t, unsure.Errors[0].Message, "the node b")
	require.Equal(t, "b", do(t, 200, a.url, "POST /v1/ingest/"+ofC, row).unanswered)

	waited := make(chan reply, 1)
	go func() {
		r, _ := try(t.Context(), c.url, "POST /v1/ingest/"+ofB+"&timeout=1m", row)
		waited <- r
	}()
	b.start()
	again := decode[protocol.Report](t, <-waited)
	require.True(t, again.Repeat)
	require.Equal(t, first.ID, again.ID)
	require.Equal(t, 2, stored(a, b, c))
}

func TestAKeyStaysWithTheNodeThatStoodIn(t *testing.T) {
	a, b, c := startNodes(t, "peer_grace: 0s")
	targets := keysOf(b, a, 2)
	send(t, 200, a.url, targets[1], row)
	b.stop()
	first := send(t, 200, a.url, targets[0], row)
	require.Equal(t, []string{"b"}, first.Unanswered)
	twice := send(t, 200, a.url, targets[1], row)
	require.Equal(t, []string{"b"}, twice.Unanswered, "a possible duplicate is never silent")

	b.start()
	for _, n := range []*node{a, b, c} {
		again := send(t, 200, n.url, targets[0], row)
		require.Equal(t, first.ID, again.ID)
		require.Empty(t, again.Unanswered)
	}
	require.Equal(t, 3, stored(a, b, c))
}

func TestALostReplyIsUnknown(t *testing.T) {
	a, b, c := startNodes(t, "peer_grace: 0s")
	target := keysOf(b, a, 1)[0]
	b.loseReplies.Store(true)
	require.Equal(t, protocol.Unknown, send(t, 504, a.url, target, row).Outcome)
	b.loseReplies.Store(false)
	require.True(t, send(t, 200, c.url, target, row).Repeat)
	require.Equal(t, 1, stored(a, b, c))
}

func TestADrainingNodeAnswersRepeatsAndTakesNoNewKeys(t *testing.T) {
	// Its journal does not empty while this destination is down.
	var mended atomic.Bool
	destination := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !mended.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(destination.Close)
	defer mended.Store(true)
	a, b, _ := startNodes(t, fmt.Sprintf(`
peer_grace: 1h
transports: {stuck: {kind: http, url: %q}}
ingestors: [{name: stuck, match: {stream: web}, transport: stuck}]`, destination.URL))
	targets := keysOf(b, a, 2)
	first := send(t, 200, a.url, targets[0], row)
	pending := send(t, 200, b.url, "web?ack=persisted", row)
	do(t, 202, b.url, "POST /v1/drain", "")

	require.Equal(t, first.ID, send(t, 200, a.url, targets[0], row).ID)
	moved := send(t, 200, a.url, targets[1], row)
	require.NotEqual(t, "b", moved.Node)
	require.Empty(t, moved.Unanswered)
	do(t, 200, a.url, "GET /readyz", "")
	require.Contains(t, a.run(0, "status"), "b is not ready")
	report := get[protocol.Report](t, a.url, "/v1/requests/"+pending.ID.String()+"?wait=50ms")
	require.True(t, report.Pending())
}
