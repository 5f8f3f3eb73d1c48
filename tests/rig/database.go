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

// Database is a real database server. Its superuser needs no password.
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
func newDatabase() (d *Database, port int, err error) {
	if port, err = freePort(); err != nil {
		return nil, 0, err
	}
	d = &Database{Addr: loopback(port)}
	if d.dir, err = os.MkdirTemp("", "headgate-database-"); err == nil && os.Geteuid() == 0 {
		err = os.Chown(d.dir, nobody, nobody)
	}
	return d, port, err
}

func (d *Database) closeAfter(t testing.TB) {
	t.Cleanup(func() {
		d.logIfFailed(t)
		require.NoError(t, d.Close())
	})
}

// Close ends the server, and removes its data.
func (d *Database) Close() (err error) {
	if d.Process != nil {
		d.Crash()
	}
	if d.admin != nil {
		err = d.admin.Close()
	}
	return errors.Join(err, os.RemoveAll(d.dir))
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
func (d *Database) install(ctx context.Context, adminDatabase string, command ...string) (err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, d.Close())
		}
	}()
	if text, err := d.unprivileged(command...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command[0], err, tail(text))
	}
	if _, d.admin, err = d.connect(adminDatabase); err != nil {
		return err
	}
	return d.start(ctx)
}

// Start runs the server, again after Crash, and waits until it answers.
func (d *Database) Start(t testing.TB) {
	t.Helper()
	require.NoError(t, d.start(t.Context()))
}

func (d *Database) start(ctx context.Context) error {
	process, err := StartProcess(d.unprivileged(d.command...), filepath.Join(d.dir, "server.log"))
	if err != nil {
		return err
	}
	d.Process = process
	return d.Await(ctx, func() error { return d.admin.PingContext(ctx) })
}

// Connect returns the URL of an existing database, and a superuser's pool.
func (d *Database) Connect(database string) (url string, db *sql.DB, err error) {
	return d.connect(database)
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
