package rig

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Binary builds the headgate command, once for each test process, and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	require.NoError(t, err)
	return path
}

var binary = sync.OnceValues(func() (path string, err error) {
	top, err := root()
	if err != nil {
		return "", err
	}
	err = inCache(fmt.Sprintf("build-%.8x", sha256.Sum256([]byte(top))), func(dir string) error {
		path = filepath.Join(dir, "headgate")
		_, err := output(context.Background(), "env", "CGO_ENABLED=0", "go", "build", "-C", top, "-o", path, "./cmd/headgate")
		return err
	})
	return path, err
})

// Server is `headgate serve` in a process of its own. Kill, Stop, Pause and Log are the process's.
type Server struct {
	*Process

	Addr    string   // host and port, the same after a restart
	URL     string   // "http://" and Addr
	Dir     string   // the working directory, which holds the config file
	DataDir string   // the data directory
	Args    []string // further arguments of the next Start
	Env     []string // further NAME=VALUE variables of the next Start

	t testing.TB
}

// Serve starts a server with the text of a config file, which may be empty, and further flags.
// It is killed when the test ends, and its log is shown if the test fails.
func Serve(t testing.TB, config string, args ...string) *Server {
	t.Helper()
	s := NewServer(t, config, args...)
	s.Start()
	return s
}

// NewServer is [Serve] without the start, for a test that first puts files in Dir or sets Env.
func NewServer(t testing.TB, config string, args ...string) *Server {
	t.Helper()
	dir, addr := t.TempDir(), loopback(FreePort(t))
	s := &Server{Addr: addr, URL: "http://" + addr, Dir: dir, DataDir: filepath.Join(dir, "data"), Args: args, t: t}
	if config != "" {
		file := filepath.Join(dir, "headgate.yaml")
		require.NoError(t, os.WriteFile(file, []byte(config), 0o600))
		s.Args = append([]string{"--config", file}, args...)
	}
	t.Cleanup(func() {
		if s.Process != nil {
			s.Kill()
			s.logIfFailed(t)
		}
	})
	return s
}

// Start runs the server, again if it was stopped or killed, and waits until it listens.
func (s *Server) Start() {
	s.t.Helper()
	args := append([]string{"serve", "--listen", s.Addr, "--data-dir", s.DataDir}, s.Args...)
	cmd := exec.CommandContext(context.Background(), Binary(s.t), args...)
	cmd.Dir, cmd.Env = s.Dir, append(os.Environ(), s.Env...)
	p, err := StartProcess(cmd, filepath.Join(s.Dir, "headgate.log"))
	require.NoError(s.t, err)
	s.Process = p
	require.NoError(s.t, p.Await(s.t.Context(), func() error {
		conn, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", s.Addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
}

// Restart kills the server and starts it again on the same address and data.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.Start()
}
