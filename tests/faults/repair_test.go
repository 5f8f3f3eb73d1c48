package faults

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/history"
	"headgate/tests/rig"
)

// command runs the binary on the server's data directory, until it ends.
func (s *server) command(t *testing.T, args ...string) (string, error) {
	output, err := exec.CommandContext(t.Context(), rig.Binary(t), append(args, "--data-dir", s.DataDir)...).CombinedOutput()
	return string(output), err
}

func TestRepairKeepsTheRest(t *testing.T) {
	t.Parallel()
	const requests = 100
	s, l := serve(t, "", "a"), newLedger("a", mix{})
	for i := range requests {
		pad := strings.Repeat("x", 1000)
		if i == requests/2 {
			pad = strings.Repeat("y", 1000)
		}
		require.True(t, l.send(t.Context(), s.postPatiently, l.pack(protocol.Replicated, pad)))
	}
	s.Kill()
	logs, err := filepath.Glob(filepath.Join(s.DataDir, "store", "*.log"))
	require.NoError(t, err)
	log, err := os.ReadFile(slices.Max(logs))
	require.NoError(t, err)
	log[bytes.Index(log, []byte("yyyyyyyy"))] ^= 1
	require.NoError(t, os.WriteFile(slices.Max(logs), log, 0o600))

	output, err := s.command(t, "serve", "--listen", "127.0.0.1:0")
	require.Error(t, err)
	require.Contains(t, output, "headgate repair --data-dir "+s.DataDir)
	output, err = s.command(t, "repair")
	require.NoError(t, err, output)
	require.Contains(t, output, "synced writes, made after")

	s.Start()
	last := l.pack(protocol.Replicated, "x")
	require.True(t, l.send(t.Context(), s.postPatiently, last))
	held := s.stored(t, "a")
	err = l.Check(held, history.ExactlyOnce)
	require.ErrorIs(t, err, history.ErrLost)
	require.NotErrorIs(t, err, history.ErrDuplicate)
	require.NotErrorIs(t, err, history.ErrOutOfOrder)
	require.GreaterOrEqual(t, len(held), requests-32, "more than a block of the log is lost")
	require.Subset(t, held, []history.ID{0, requests/2 - 1, requests - 1, last.batch.ID(0)})
}
