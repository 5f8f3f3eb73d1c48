package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestChildDiesWithItsParent(t *testing.T) {
	if os.Getenv("RIG_PARENT") != "" {
		child := Start(t, exec.CommandContext(t.Context(), "sleep", "600"))
		fmt.Println("child", child.Pid())
		child.Wait()
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "RIG_PARENT=1", "TMPDIR="+t.TempDir())
	parent := Start(t, cmd)
	var child int
	require.NoError(t, parent.Await(t.Context(), func() error {
		_, err := fmt.Sscanf(parent.Log(), "child %d\n", &child)
		return err
	}))
	running := func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", child))
		return err == nil && !strings.Contains(string(stat), ") Z ")
	}
	require.True(t, running())
	parent.Kill()
	require.Eventually(t, func() bool { return !running() }, patience, 10*time.Millisecond)
}

func TestAwaitReportsAnEarlyExitWithItsOutput(t *testing.T) {
	p := Start(t, exec.CommandContext(t.Context(), "sh", "-c", "echo the port is taken; exit 3"))
	err := p.Await(t.Context(), func() error { return errors.New("not yet") })
	require.ErrorContains(t, err, "exit status 3")
	require.ErrorContains(t, err, "the port is taken")
}
