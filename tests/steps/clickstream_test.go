package steps_test

import (
	"database/sql"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"headgate/tests/rig"
)

const (
	patience = 3 * time.Minute
	poll     = 10 * time.Millisecond
)

func succeed(t *testing.T, method, url, body string) string {
	t.Helper()
	return rig.MustCall(t, http.StatusOK, method, url, body)
}

func TestTheClickstreamExample(t *testing.T) {
	server := rig.NewServer(t, "", "--config", "headgate.yaml")
	example := filepath.Join(rig.Root(t), "examples", "clickstream")
	require.NoError(t, os.CopyFS(filepath.Join(server.Dir, "schemas"), os.DirFS(filepath.Join(example, "schemas"))))
	config, err := os.ReadFile(filepath.Join(example, "headgate.yaml"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(server.Dir, "headgate.yaml"), config, 0o600))
	server.Start()

	db, err := sql.Open("sqlite", "file:"+filepath.Join(server.Dir, "clickstream.db")+"?mode=ro")
	require.NoError(t, err)
	defer db.Close()
	await := func(want, query string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			var got string
			require.NoError(c, db.QueryRowContext(t.Context(), query).Scan(&got))
			require.Equal(c, want, got)
		}, patience, poll)
	}

	clicks, err := os.ReadFile(filepath.Join(example, "clicks.jsonl"))
	require.NoError(t, err)
	require.Contains(t, succeed(t, http.MethodPost, server.URL+"/v1/ingest/clicks", string(clicks)), `"filtered":1`)
	await("1,5 2,3 6", `SELECT group_concat(ids, ' ' ORDER BY ids)
		FROM (SELECT group_concat(click_id ORDER BY click_id) AS ids FROM visits GROUP BY session_id)`)
	await("1:2 2:2", `SELECT group_concat(key || ':' || count, ' ' ORDER BY key) FROM sessions`)
	const labels = `SELECT group_concat(label, '; ' ORDER BY member_id) FROM members`
	await("member 1 saw /checkout; member 2 saw /shoes", labels)

	succeed(t, http.MethodDelete, server.URL+"/v1/ingest/clicks?key=2", "")
	await("member 1 saw /checkout", labels)
	require.Empty(t, succeed(t, http.MethodGet, server.URL+"/v1/dead-letters", ""))

	var id string
	require.NoError(t, db.QueryRowContext(t.Context(), `SELECT session_id FROM visits WHERE click_id = 6`).Scan(&id))
	out, err := exec.CommandContext(t.Context(), rig.Binary(t), "sessionize", filepath.Join(example, "clicks.jsonl"),
		"--key", "member_id", "--time", "ts").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), `"/checkout","session_id":"`+id+`"}`)
}
