package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is a running child program. On Linux it dies with the process that started it.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	paused atomic.Bool
}

// Start runs cmd until the test ends, and shows the end of its output if the test fails.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := StartProcess(cmd, filepath.Join(t.TempDir(), "output.log"))
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Kill()
		p.logIfFailed(t)
	})
	return p
}

// StartProcess runs cmd with its output appended to the file log.
func StartProcess(cmd *exec.Cmd, log string) (*Process, error) {
	out, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	cmd.Stdout, cmd.Stderr = out, out
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	dieWithParent(cmd.SysProcAttr)

	p := &Process{cmd: cmd, log: log, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel kills the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome is in cmd.ProcessState
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns the state of the process once it has ended.
func (p *Process) Wait() *os.ProcessState {
	<-p.exited
	return p.cmd.ProcessState
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Pause freezes the process: its connections stay open and silent.
func (p *Process) Pause() {
	p.paused.Store(true)
	p.Signal(syscall.SIGSTOP)
}

// Resume undoes Pause.
func (p *Process) Resume() {
	p.Signal(syscall.SIGCONT)
	p.paused.Store(false)
}

// running reports whether the process has neither ended nor been paused.
func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return !p.paused.Load()
	}
}

// Kill ends the process with SIGKILL, and waits for it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM and returns the exit status, which is -1 if a signal ended the process.
// One that does not stop is killed.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGTERM)
	p.Resume()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// Log returns what the process has printed so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Await calls ready until it succeeds. It fails if the process ends first, or takes minutes.
func (p *Process) Await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(errors.New(p.cmd.ProcessState.String()))
		case <-ctx.Done():
		}
	}()
	if err := await(ctx, ready); err != nil {
		return fmt.Errorf("%s is not ready: %w\n%s", filepath.Base(p.cmd.Path), err, tail([]byte(p.Log())))
	}
	return nil
}

func (p *Process) logIfFailed(t testing.TB) {
	t.Helper()
	if t.Failed() {
		t.Logf("end of the output of %s:\n%s", filepath.Base(p.cmd.Path), tail([]byte(p.Log())))
	}
}
