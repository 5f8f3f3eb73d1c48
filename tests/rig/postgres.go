package rig

import (
	"database/sql"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver called "pgx"
)

// Postgres starts a PostgreSQL server. Its superuser is "postgres".
func Postgres(t testing.TB) *Database {
	t.Helper()
	// Debian keeps the server's programs off the path.
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		found = []string{Tool(t, "initdb")}
	}
	initdb := found[len(found)-1]

	d, port := newDatabase(t)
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
	d.install(t, "postgres", initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	return d
}
