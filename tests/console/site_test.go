package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/rig"
)

// markup is what a sender might put in any text. As HTML, it would make an element.
const markup = `<img id=injected src=x><b>&amp;"'</b>`

const config = `
transports:
  billing: {kind: http, url: %q}
ingestors:
  - {name: logs, match: {stream: "logs*"}, format: json}
  - {name: invoices, match: {stream: invoices}, format: json, transport: billing}
gateways:
  - {name: tail, kind: file, path: app.jsonl, follow: true, stream: logs.app}
`

// site is a server with a schema, a gateway, and a destination that can be made to fail.
type site struct {
	*rig.Server
	t      *testing.T
	status atomic.Int32 // what the billing service answers
}

func newSite(t *testing.T) *site {
	s := &site{t: t}
	s.status.Store(http.StatusOK)
	billing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(s.status.Load())) }))
	t.Cleanup(billing.Close)
	s.Server = rig.NewServer(t, fmt.Sprintf(config, billing.URL), "--schemas", filepath.Join(rig.Root(t), "examples", "schemas"))
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "app.jsonl"), []byte("{\"n\":1}\n{\"n\":2}\n"), 0o600))
	s.Start()
	return s
}

// call requires a status, and returns the reply's body.
func (s *site) call(status int, method, path, body string) string {
	s.t.Helper()
	return rig.MustCall(s.t, status, method, s.URL+path, body)
}

// send returns the request's id.
func (s *site) send(status int, stream, body string) string {
	s.t.Helper()
	var report struct{ ID string }
	require.NoError(s.t, json.Unmarshal([]byte(s.call(status, http.MethodPost, "/v1/ingest/"+stream, body)), &report))
	return report.ID
}

// awaitDelivery returns once no destination has a backlog.
func (s *site) awaitDelivery() {
	s.t.Helper()
	require.NoError(s.t, s.Await(s.t.Context(), func() error {
		var statuses []protocol.DestinationStatus
		require.NoError(s.t, json.Unmarshal([]byte(s.call(http.StatusOK, http.MethodGet, "/v1/transports", "")), &statuses))
		for _, status := range statuses {
			if status.Backlog > 0 {
				return fmt.Errorf("%+v", status)
			}
		}
		return nil
	}))
}

func (s *site) addSchema(subject, schema string) {
	s.t.Helper()
	s.call(http.StatusOK, http.MethodPost, "/registry/subjects/"+subject+"/versions", script(`{"schema":%s}`, schema))
}
