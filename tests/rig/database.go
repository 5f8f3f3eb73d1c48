package rig

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// nobody is the user and group that a database runs as when the tests run as root.
const nobody = 65534

// Database is a real database server that lasts until its test ends. Its superuser needs no password.
type Database struct {
	*Process
	Addr string

	dir     string
	command []string
	halt    syscall.Signal // ends the server at once, with its children
	connect func(database string) (url string, db *sql.DB, err error)
	admin   *sql.DB
	created atomic.Int32
}

// newDatabase makes a directory that the server's user can reach, which a test's own is not.
func newDatabase(t testing.TB) (d *Database, port int) {
	t.Helper()
	dir, err := os.MkdirTemp("", "headgate-database-") //nolint:usetesting // see above
	require.NoError(t, err)
	port = FreePort(t)
	d = &Database{Addr: loopback(port), dir: dir}
	t.Cleanup(func() {
		if d.Process != nil {
			d.Crash()
			d.logIfFailed(t)
		}
		if d.admin != nil {
			require.NoError(t, d.admin.Close())
		}
		require.NoError(t, os.RemoveAll(dir))
	})
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(dir, nobody, nobody))
	}
	return d, port
}

func (d *Database) unprivileged(command ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), command[0], command[1:]...)
	cmd.Dir = d.dir
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// install runs the program that lays out the data directory, and starts the server.
func (d *Database) install(t testing.TB, adminDatabase string, command ...string) {
	t.Helper()
	text, err := d.unprivileged(command...).CombinedOutput()
	require.NoError(t, err, "%s", tail(text))
	_, d.admin, err = d.connect(adminDatabase)
	require.NoError(t, err)
	d.Start(t)
}

// Start runs the server, again after Crash, and waits until it answers.
func (d *Database) Start(t testing.TB) {
	t.Helper()
	var err error
	d.Process, err = StartProcess(d.unprivileged(d.command...), filepath.Join(d.dir, "server.log"))
	require.NoError(t, err)
	require.NoError(t, d.Await(t.Context(), func() error { return d.admin.PingContext(t.Context()) }))
}

// Crash ends the server without a clean shutdown.
func (d *Database) Crash() {
	d.Signal(d.halt)
	d.Wait()
}

// Create makes an empty database, and returns its URL for a config and a superuser's pool.
func (d *Database) Create(t testing.TB) (url string, db *sql.DB) {
	t.Helper()
	name := fmt.Sprint("test", d.created.Add(1))
	_, created := d.admin.ExecContext(t.Context(), "CREATE DATABASE "+name)
	url, db, err := d.connect(name)
	require.NoError(t, errors.Join(created, err))
	db.SetMaxIdleConns(0) // so that none is left over from before a crash
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return url, db
}
