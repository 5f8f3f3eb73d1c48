package rig

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Call sends JSON over a connection of its own, since a server may be restarted between calls.
// The status is 0 if there was no whole reply, and the reply is then the cause.
func Call(ctx context.Context, method, url, body string) (status int, reply string) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

// MustCall is a [Call] that must get a status.
func MustCall(t testing.TB, status int, method, url, body string) (reply string) {
	t.Helper()
	got, reply := Call(t.Context(), method, url, body)
	require.Equal(t, status, got, "%s %s: %s", method, url, reply)
	return reply
}
