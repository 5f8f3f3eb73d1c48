// Package sql is the gateway that pulls new and changed rows from PostgreSQL, MySQL or SQLite.
//
// Rows do not become visible in the order of their cursor: one with a lower value may commit
// later, or tie with a row already read. So the position is not just the last row. It is a floor,
// below which nothing can appear any more, and the fingerprints of the rows taken at or above it.
// Each scan reads from the floor and takes the rows that it has no fingerprint of. The floor rises
// to a value once every transaction that could have chosen a lower one has ended.
package sql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"headgate/internal/pause"
	"headgate/internal/sqlconn"
	"headgate/internal/tlsconf"
	"headgate/protocol"
)

type options struct {
	URL         string            `json:"url"`
	TLS         *tlsconf.Client   `json:"tls"`
	Table       string            `json:"table"`
	Query       string            `json:"query"`
	Cursor      protocol.Paths    `json:"cursor"`
	DeletedWhen string            `json:"deleted_when"`
	Omit        protocol.Paths    `json:"omit"`
	Types       map[string]string `json:"types"`
	Follow      bool              `json:"follow"`
	Poll        protocol.Duration `json:"poll"`
	Batch       int               `json:"batch"`
	Timeout     protocol.Duration `json:"timeout"`

	Grace             protocol.Duration `json:"grace"`
	Window            int               `json:"window"`
	AwaitTransactions bool              `json:"await_transactions"`
}

type gateway struct {
	options
	env protocol.Env
}

// New is the [protocol.GatewayKind] called "sql".
func New(env protocol.Env, spec protocol.GatewaySpec) (protocol.Gateway, error) {
	g := &gateway{env: env, options: options{
		Follow: true, Poll: protocol.Duration(time.Second), Batch: 1000, Timeout: protocol.Duration(time.Minute),
		Grace: protocol.Duration(2 * time.Second), Window: 10_000, AwaitTransactions: true,
	}}
	if err := spec.Options.Decode(&g.options); err != nil {
		return nil, err
	}
	g.Query = strings.TrimRight(g.Query, "; \t\r\n")
	db, err := g.open()
	if err == nil {
		err = db.Close()
	}
	if err := errors.Join(err, g.check()); err != nil {
		return nil, err
	}
	return g, nil
}

func (o *options) check() error {
	var errs []error
	require := func(holds bool, path, message string) {
		if !holds {
			errs = append(errs, protocol.OptionError(path, "%s", message))
		}
	}
	require((o.Table == "") != (o.Query == ""), "table", "set either table or query")
	require(len(o.Cursor) > 0, "cursor", "name the columns that grow as rows are written, such as [id] or [updated_at, id]")
	require(o.Poll > 0, "poll", "must be more than zero")
	require(o.Timeout > 0, "timeout", "must be more than zero")
	require(o.Grace >= 0, "grace", "cannot be negative")
	require(o.Batch > 0 && o.Batch <= 100_000, "batch", "must be from 1 to 100000")
	require(o.Window > 0 && o.Window <= 1_000_000, "window", "must be from 1 to 1000000")
	for _, name := range slices.Sorted(maps.Keys(o.Types)) {
		_, known := declaredClasses[o.Types[name]]
		require(known, "types."+name, "must be boolean or json")
	}
	return errors.Join(errs...)
}

func (g *gateway) open() (*sqlconn.DB, error) { return sqlconn.Open(g.env, g.URL, g.TLS, sqlconn.Read) }

func (g *gateway) Shared() bool { return false }

func (g *gateway) Run(ctx context.Context, saved []byte, emit func(protocol.Pull) error) error {
	db, err := g.open()
	if err != nil {
		return err
	}
	defer db.Close()
	src := newSource(&g.options, db)
	r := &reader{source: src, name: g.env.Name, emit: emit, horizon: horizon{source: src, log: g.env.Logger}, lag: -1}
	if r.position, err = loadPosition(saved, &g.options, g.env.Logger); err != nil {
		return err
	}
	if err := src.describe(ctx); err != nil {
		return err
	}
	g.warnOfNulls(ctx, src)

	for {
		complete, err := r.scan(ctx)
		if err != nil {
			return err
		}
		if !g.Follow && complete && r.horizon.known {
			return nil
		}
		if err := pause.For(ctx, time.Duration(g.Poll)); err != nil {
			return err
		}
	}
}

var errNullCursor = errors.New("some rows have NULL in a cursor column, and are not read until they get a value")

// warnOfNulls gives up soon: without an index the search is slow, and it is only advice.
func (g *gateway) warnOfNulls(ctx context.Context, src *source) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if found, _ := src.hasNullCursor(ctx); found {
		g.env.Logger.Warn(errNullCursor.Error(), "cursor", g.Cursor)
	}
}

// Probe runs each query that the gateway needs.
func (g *gateway) Probe(ctx context.Context, _ []string) []error {
	db, err := g.open()
	if err != nil {
		return []error{err}
	}
	defer db.Close()
	src := newSource(&g.options, db)
	if err := src.describe(ctx); err != nil {
		return []error{err}
	}
	pageErr := src.each(ctx, src.page(nil, nil, nil, 1), func([]any) bool { return false })
	if pageErr != nil && g.DeletedWhen != "" {
		pageErr = fmt.Errorf("reading a row with deleted_when: %w", pageErr)
	}
	_, _, openErr := src.openTransactions(ctx)
	found, nullErr := src.hasNullCursor(ctx)
	if found {
		nullErr = errNullCursor
	}
	return slices.DeleteFunc([]error{pageErr, openErr, nullErr}, func(err error) bool { return err == nil })
}
