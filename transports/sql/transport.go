// Package sql is the transport that keeps tables of PostgreSQL or SQLite in step with streams.
//
// A round is one transaction. It takes the table's lock, records the round's note, reads the
// table's shape, adds what the records need, and applies them in order. A round whose note is
// already recorded was committed before, and is not applied again.
package sql

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"headgate/internal/sqlconn"
	"headgate/protocol"
)

type options struct {
	URL            string            `json:"url"`
	Create         bool              `json:"create"`
	Timeout        protocol.Duration `json:"timeout"`
	MaxConnections int               `json:"max_connections"`
}

type transport struct {
	options
	db      *sqlconn.DB
	dialect dialect
	schemas protocol.Schemas
	log     *slog.Logger
	layouts sync.Map // *layout by schema id
}

// New is the [protocol.TransportKind] called "sql".
func New(env protocol.Env, raw protocol.Options) (protocol.Transport, error) {
	o := options{Create: true, Timeout: protocol.Duration(time.Minute), MaxConnections: 16}
	if err := raw.Decode(&o); err != nil {
		return nil, err
	}
	db, err := sqlconn.Open(env, o.URL, nil, sqlconn.Write)
	errs := []error{err}
	if err == nil && db.Dialect == sqlconn.MySQL {
		errs = append(errs, protocol.OptionError("url", "the sql transport writes to postgres:// and sqlite:, not to MySQL"))
	}
	if o.Timeout < protocol.Duration(time.Millisecond) {
		errs = append(errs, protocol.OptionError("timeout", "must be at least 1ms"))
	}
	if o.MaxConnections < 1 {
		errs = append(errs, protocol.OptionError("max_connections", "must be at least 1"))
	}
	if err := errors.Join(errs...); err != nil {
		if db != nil {
			err = errors.Join(err, db.Close())
		}
		return nil, err
	}

	t := &transport{options: o, db: db, dialect: postgres{}, schemas: env.Schemas, log: env.Logger}
	if db.Dialect == sqlconn.SQLite {
		// A file has one writer at a time, and waiting for the pool is fairer than for its lock.
		t.dialect, t.MaxConnections = sqlite{}, 1
	}
	db.SetMaxOpenConns(t.MaxConnections)
	db.SetMaxIdleConns(t.MaxConnections)
	return t, nil
}

func (t *transport) Open(destination string) protocol.Sink {
	return &sink{transport: t, name: destination, writer: rand.Text()}
}

// Probe tests the connection, and the right to write or create each table.
func (t *transport) Probe(ctx context.Context, destinations []string) []error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(t.Timeout))
	defer cancel()
	var errs []error
	for _, name := range destinations {
		if err := checkTableName(name); err != nil {
			errs = append(errs, err)
		}
	}
	return append(errs, t.dialect.probe(ctx, t.db, destinations, t.Create)...)
}

func (t *transport) Close() error { return t.db.Close() }

func errNoTable(name string) error {
	return fmt.Errorf("the table %q does not exist, and create is off", name)
}
