package cluster

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headgate/api/client"
	"headgate/protocol"
)

const (
	rowSchema = `{"type":"record","name":"Row","hydra.key":"k","fields":[{"name":"n","type":"long"},{"name":"k","type":"string"}]}`
	row       = `{"n":1,"k":"x"}`
	peerToken = "secret-of-the-peers"
	tokens    = `
peer_token: ` + peerToken + `
tokens:
  - {name: admin, token: secret-admin, can: [admin]}
  - {name: web, token: secret-web, can: [admin], streams: ["web*"]}
  - {name: sender, token: secret-sender, can: [ingest]}
`
)

// caller keeps no connections, since nodes come and go.
var caller = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

type reply struct {
	status     int
	unanswered string
	body       string
}

// try makes a call such as "GET /v1/status", as the admin unless its query has a token.
func try(ctx context.Context, url, call, body string) (reply, error) {
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(ctx, method, url+path, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	if !strings.Contains(path, "token=") {
		request.Header.Set("Authorization", "Bearer secret-admin")
	}
	response, err := caller.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header.Get("Headgate-Unanswered"), string(text)}, err
}

func do(t *testing.T, status int, url, call, body string) reply {
	t.Helper()
	r, err := try(t.Context(), url, call, body)
	require.NoError(t, err)
	require.Equal(t, status, r.status, "%s: %s", call, r.body)
	return r
}

func decode[T any](t *testing.T, r reply) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(r.body), &value), r.body)
	return value
}

func send(t *testing.T, status int, url, target, body string) protocol.Report {
	t.Helper()
	return decode[protocol.Report](t, do(t, status, url, "POST /v1/ingest/"+target, body))
}

func get[T any](t *testing.T, url, path string) T {
	t.Helper()
	return decode[T](t, do(t, http.StatusOK, url, "GET "+path, ""))
}

func eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 2*time.Minute, 20*time.Millisecond)
}

// awaitOK repeats a call until it gets a 200.
func awaitOK(t *testing.T, url, call, body string) (r reply) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var err error
		r, err = try(t.Context(), url, call, body)
		require.NoError(c, err)
		require.Equal(c, http.StatusOK, r.status, "%s: %s", call, r.body)
	})
	return r
}

// awaitPeers waits until a node hears all the others, but for those that are gone.
func awaitPeers(t *testing.T, url string, gone ...string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		r, err := try(t.Context(), url, "GET /v1/status", "")
		require.NoError(c, err)
		require.Equal(c, http.StatusOK, r.status)
		require.Equal(c, strings.Join(gone, ", "), r.unanswered)
		var status client.Status
		require.NoError(c, json.Unmarshal([]byte(r.body), &status))
		require.Equal(c, gone, status.Unanswered)
	})
}
