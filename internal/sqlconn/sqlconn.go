// Package sqlconn opens the databases that the sql transport and the sql gateway are pointed at.
package sqlconn

import (
	"database/sql"
	"errors"
	"maps"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the driver called "sqlite"

	"headgate/internal/tlsconf"
	"headgate/protocol"
)

const (
	connectTimeout = 10 * time.Second
	idleTimeout    = time.Minute
)

// Dialect is a family of databases.
type Dialect uint8

// The dialects.
const (
	Postgres Dialect = iota
	MySQL            // and MariaDB
	SQLite
)

// Quote makes any name an identifier.
func (d Dialect) Quote(name string) string {
	// SQLite reads an unknown name in double quotes as a string, which would hide a mistake.
	mark := "`"
	if d == Postgres {
		mark = `"`
	}
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

// Access says what a connection is for.
type Access uint8

// The kinds of access. A SQLite file is created only for writing.
const (
	Read Access = iota
	Write
)

// DB is a pool of connections whose sessions are in UTC.
type DB struct {
	*sql.DB
	Dialect Dialect
	File    string // of a SQLite database
}

// Open returns a pool without connecting. Its errors are about the options "url" and "tls", and
// never quote the URL, which may hold a password.
func Open(env protocol.Env, address string, tls *tlsconf.Client, access Access) (*DB, error) {
	var (
		db  DB
		err error
	)
	switch scheme, rest, _ := strings.Cut(address, ":"); {
	case scheme == "mysql" || scheme == "mariadb":
		db.Dialect = MySQL
		db.DB, err = openMySQL(env, address, tls)
	case tls != nil:
		err = protocol.OptionError("tls", "is for MySQL; PostgreSQL takes sslmode, sslrootcert, sslcert and sslkey in its URL")
	case scheme == "postgres" || scheme == "postgresql":
		db.Dialect = Postgres
		db.DB, err = openPostgres(address, access)
	case scheme == "sqlite":
		db.Dialect = SQLite
		if db.File, err = sqliteFile(env, strings.TrimPrefix(rest, "//")); err == nil {
			db.DB, err = openSQLite(db.File, access)
		}
	default:
		err = protocol.OptionError("url", "must start with postgres://, mysql:// or sqlite:")
	}
	if err != nil {
		return nil, err
	}
	db.SetConnMaxIdleTime(idleTimeout)
	return &db, nil
}

func malformed() error {
	return protocol.OptionError("url", "is not a valid URL; in a password, write @ as %%40, / as %%2F, # as %%23 and %% as %%25")
}

func openPostgres(address string, access Access) (*sql.DB, error) {
	config, err := postgresConfig(address, access)
	if err != nil {
		return nil, err
	}
	return stdlib.OpenDB(*config), nil
}

func postgresConfig(address string, access Access) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil {
		if _, syntax := url.Parse(address); syntax != nil {
			return nil, malformed()
		}
		if parse, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			parse.ConnString = "postgres://..."
		}
		return nil, protocol.OptionError("url", "%v", err)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "headgate"
	}
	for name, value := range map[string]string{"timezone": "UTC", "client_encoding": "UTF8"} {
		// The server ignores a name's case, and takes whichever spelling pgx happens to send last.
		maps.DeleteFunc(config.RuntimeParams, func(given, _ string) bool { return strings.EqualFold(given, name) })
		config.RuntimeParams[name] = value
	}
	if access == Read && config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		// A cached "SELECT *" fails once its table has gained a column.
		config.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec
	}
	return config, nil
}

func openMySQL(env protocol.Env, address string, tls *tlsconf.Client) (*sql.DB, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return nil, malformed()
	}
	config, err := mysql.ParseDSN("tcp(" + u.Host + ")/?" + u.Query().Encode())
	if err != nil {
		return nil, protocol.OptionError("url", "%v", err)
	}
	config.User, config.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	config.Passwd, _ = u.User.Password()
	config.ParseTime, config.Logger = false, &mysql.NopLogger{}
	if config.Timeout == 0 {
		config.Timeout = connectTimeout
	}
	if config.Params == nil {
		config.Params = map[string]string{}
	}
	config.Params["time_zone"] = "'+00:00'"
	if tls != nil {
		if config.TLS, err = tls.Load(env); err != nil {
			return nil, err
		}
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, protocol.OptionError("url", "%v", err)
	}
	return sql.OpenDB(connector), nil
}

func sqliteFile(env protocol.Env, path string) (string, error) {
	if path == "" || path == ":memory:" {
		return "", protocol.OptionError("url", "needs a file, as in sqlite:events.db")
	}
	return filepath.Abs(env.Path(path))
}

func openSQLite(file string, access Access) (*sql.DB, error) {
	settings := url.Values{"_pragma": {"busy_timeout(5000)"}}
	if access == Read {
		settings.Set("mode", "ro")
	} else {
		// WAL keeps the file's readers from holding up its writer.
		settings["_pragma"] = append(settings["_pragma"], "journal_mode(WAL)", "synchronous(FULL)", "foreign_keys(ON)")
	}
	return sql.Open("sqlite", (&url.URL{Scheme: "file", Path: file, RawQuery: settings.Encode()}).String())
}
