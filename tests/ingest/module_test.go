package ingest

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

// The example is built as docs/ingestors.md says to build one: in a module of its own, which
// cannot import Headgate's internal packages.
func TestAnIngestorInAnotherModule(t *testing.T) {
	root, dir := rig.Root(t), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, "examples", "ingestor"))))
	sums, err := os.ReadFile(filepath.Join(root, "go.sum"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o600))
	for _, args := range [][]string{
		{"mod", "init", "example.com/refunds"},
		{"mod", "edit", "-require=headgate@v0.0.0", "-replace=headgate=" + root},
		{"build", "-mod=mod", "-o", "refunds"},
	} {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		out, err := command.CombinedOutput()
		require.NoError(t, err, "%s", out)
	}

	address := fmt.Sprint("127.0.0.1:", rig.FreePort(t))
	command := exec.CommandContext(t.Context(), filepath.Join(dir, "refunds"), address)
	command.Dir = dir
	require.NoError(t, rig.Start(t, command).Await(t.Context(), func() error {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	}))
	payments := "http://" + address + "/v1/ingest/payments"
	require.Contains(t, string(mustCall(t, http.StatusOK, http.MethodPost, payments+"?meta.kind=refund", `{"amount":20}`)), `"refunds"`)
	require.Contains(t, string(mustCall(t, http.StatusUnprocessableEntity, http.MethodPost, payments+"?meta.kind=refund", `{"amount":900}`)), "needs_approval")
	mustCall(t, http.StatusNotFound, http.MethodPost, payments+"?meta.kind=charge", `{"amount":900}`)
}
