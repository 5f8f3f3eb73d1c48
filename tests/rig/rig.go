// Package rig starts the real servers and tools that tests, benchmarks and `make kafka` use.
// Everything listens on loopback, and downloads are kept under the user's cache directory.
package rig

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// errMissing marks a failure caused by something that this machine lacks.
var errMissing = errors.New("missing")

// Missing skips a test that needs a server or tool which is not here. With CI=true it fails.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Tool returns the path of a program, or calls [Missing].
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// must ends the test if err is set, as a skip when the cause is something missing.
func must(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, errMissing) {
		Missing(t, "what is "+err.Error())
	}
	require.NoError(t, err)
}

// Root returns the top of the repository.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := root()
	require.NoError(t, err)
	return dir
}

func root() (string, error) {
	dir, err := output(context.Background(), "go", "list", "-m", "-f", "{{.Dir}}", "headgate")
	return strings.TrimSpace(dir), err
}

// FreePort returns a loopback TCP port that nothing listens on, and that no process is given again
// while this one lives.
func FreePort(t testing.TB) int {
	t.Helper()
	port, err := freePort()
	require.NoError(t, err)
	return port
}

// claims holds a UDP socket for each port given. A server may bind its TCP port much later, or
// again after a restart, and meanwhile only this tells other processes that the port is taken.
var claims sync.Map

// freePort stays below the range that the kernel gives to outgoing connections, so that a port
// is still free when its server restarts.
func freePort() (int, error) {
	const lowest, count = 12000, 20000
	for range 100 {
		port := lowest + rand.IntN(count)
		claim, err := new(net.ListenConfig).ListenPacket(context.Background(), "udp", loopback(port))
		if err != nil {
			continue
		}
		claims.Store(port, claim) // or the garbage collector would close it
		if l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", loopback(port)); err == nil {
			return port, l.Close()
		}
	}
	return 0, errors.New("found no free port")
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// inCache calls use with a directory of the cache, which no other process is using meanwhile.
func inCache(name string, use func(dir string) error) error {
	base, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	dir := filepath.Join(base, "headgate", name)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return use(dir)
}

// output runs a program to its end and returns what it printed.
func output(ctx context.Context, name string, args ...string) (string, error) {
	text, err := exec.CommandContext(ctx, name, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", name, err, tail(text))
	}
	return string(text), nil
}

func tail(text []byte) []byte { return text[max(0, len(text)-8<<10):] }

// patience is how long a server may take to start or stop on a busy machine.
const patience = 2 * time.Minute

// await calls try until it succeeds, and returns its last error if ctx or patience ends first.
func await(ctx context.Context, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(25 * time.Millisecond):
		}
	}
}
