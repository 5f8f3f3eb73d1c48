package rig

import (
	"database/sql"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the driver called "mysql"
)

// MariaDB starts a MariaDB server that lasts until the test ends. Its superuser is "root".
func MariaDB(t testing.TB) *Database {
	t.Helper()
	installer := Tool(t, "mariadb-install-db")
	// Debian keeps the server off the path of ordinary users.
	server, err := exec.LookPath("/usr/sbin/mariadbd")
	if err != nil {
		server = Tool(t, "mariadbd")
	}

	d, port, err := newDatabase()
	must(t, err)
	common := []string{
		"--no-defaults", "--datadir=" + filepath.Join(d.dir, "data"), "--tmpdir=" + d.dir, "--skip-name-resolve",
		"--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=2",
	}
	d.halt = syscall.SIGKILL
	d.command = slices.Concat([]string{server}, common, []string{
		"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(port), "--socket=" + filepath.Join(d.dir, "socket"),
		"--character-set-server=utf8mb4", "--default-time-zone=+05:30",
	})
	d.connect = func(database string) (string, *sql.DB, error) {
		db, err := sql.Open("mysql", "root@tcp("+d.Addr+")/"+database+"?multiStatements=true")
		return "mysql://root@" + d.Addr + "/" + database, db, err
	}
	must(t, d.install(t.Context(), "mysql", slices.Concat([]string{installer}, common, []string{"--auth-root-authentication-method=normal", "--skip-test-db"})...))
	d.closeAfter(t)
	return d
}
