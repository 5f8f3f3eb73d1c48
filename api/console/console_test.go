package console

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/api"
)

// What the page does is tested in a browser, by tests/console.
func TestFilesNeedNoTokenAndAreRevalidated(t *testing.T) {
	door, err := api.New(api.Config{Tokens: []api.Token{{Name: "ops", Token: "ops-secret-0123456789", Can: []api.Scope{api.CanRead}}}})
	require.NoError(t, err)
	require.NoError(t, Mount(door))
	get := func(path, tag string) *httptest.ResponseRecorder {
		request, reply := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("If-None-Match", tag)
		door.ServeHTTP(reply, request)
		return reply
	}

	tag := ""
	for path, contentType := range map[string]string{"/": "text/html", "/console/views/send.js": "text/javascript", "/console/parts.css": "text/css"} {
		reply := get(path, tag) // with another file's tag
		require.Equal(t, http.StatusOK, reply.Code, path)
		require.Contains(t, reply.Header().Get("Content-Type"), contentType)
		require.Contains(t, reply.Header().Get("Content-Security-Policy"), "default-src 'none'")
		tag = reply.Header().Get("ETag")
		require.Equal(t, http.StatusNotModified, get(path, tag).Code)
	}
	require.Equal(t, http.StatusNotFound, get("/console/missing.js", "").Code)
}
