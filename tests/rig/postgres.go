package rig

import (
	"context"
	"database/sql"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver called "pgx"
)

// Postgres starts a PostgreSQL server that lasts until the test ends. Its superuser is "postgres".
func Postgres(t testing.TB) *Database {
	t.Helper()
	d, err := StartPostgres(t.Context())
	must(t, err)
	d.closeAfter(t)
	return d
}

// StartPostgres is [Postgres] outside a test.
func StartPostgres(ctx context.Context) (*Database, error) {
	// Debian keeps the server's programs off the path.
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	initdb := "initdb"
	if len(found) > 0 {
		initdb = found[len(found)-1]
	}
	initdb, err := exec.LookPath(initdb)
	if err != nil {
		return nil, fmt.Errorf("%w: PostgreSQL's initdb", errMissing)
	}

	d, port, err := newDatabase()
	if err != nil {
		return nil, err
	}
	d.halt = syscall.SIGQUIT
	d.command = []string{
		filepath.Join(filepath.Dir(initdb), "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", "",
		"-c", "fsync=off", "-c", "max_prepared_transactions=4", "-c", "timezone=Asia/Kolkata",
	}
	d.connect = func(database string) (string, *sql.DB, error) {
		url := "postgres://postgres@" + d.Addr + "/" + database + "?sslmode=disable"
		db, err := sql.Open("pgx", url)
		return url, db, err
	}
	return d, d.install(ctx, "postgres", initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
}
