package steps_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

// BenchmarkGateway sessionizes ten million events in a server, while a million sessions are open.
func BenchmarkGateway(b *testing.B) {
	const events = 10_000_000
	server := rig.NewServer(b, fmt.Sprintf(sessionsConfig, writeClicks(b, events, 1_000_000, 1000), "timeout: 48h, lateness: 1s"))
	for b.Loop() {
		cmd := exec.CommandContext(b.Context(), rig.Binary(b), append([]string{
			"serve", "--until-finished", "--listen", server.Addr, "--data-dir", filepath.Join(b.TempDir(), "data"),
		}, server.Args...)...)
		out, err := cmd.CombinedOutput()
		require.NoError(b, err, "%s", out)
		b.ReportMetric((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), "cpu-s")
		usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
		b.ReportMetric(float64(usage.Maxrss)*1024/1e6, "peak-MB")
	}
}
