package sql_test

import (
	"context"
	"database/sql"
	"encoding/binary"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/schemas/avro"
	"headgate/tests/rig"
	transport "headgate/transports/sql"
	"headgate/transports/transporttest"
)

// registry holds schemas whose ids count from 1.
type registry struct {
	protocol.Schemas
	schemas []*avro.Schema
}

func (r *registry) AppendJSON(_ context.Context, dst, framed []byte) ([]byte, error) {
	return r.schemas[binary.BigEndian.Uint32(framed[1:])-1].AppendJSON(dst, framed[5:])
}

func (r *registry) Text(_ context.Context, id int) (string, error) {
	return r.schemas[id-1].Text(), nil
}

// harness is an empty database, and a transport to its table "t".
type harness struct {
	testing.TB
	url      string
	db       *sql.DB
	server   *rig.Database // nil for SQLite
	registry registry
	sink     protocol.Sink
	protocol.Transport
}

func newHarness(t testing.TB, server *rig.Database) *harness {
	h := &harness{TB: t, server: server}
	if server != nil {
		h.url, h.db = server.Create(t)
	} else {
		file := filepath.Join(t.TempDir(), "a b?.db")
		db, err := sql.Open("sqlite", "file:"+strings.ReplaceAll(file, "?", "%3F")+"?_pragma=busy_timeout(5000)")
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, db.Close()) })
		h.url, h.db = "sqlite:"+file, db
	}
	h.connect(h.url, "")
	return h
}

// connect gives the harness a new transport, as another node would have.
func (h *harness) connect(url, more string) {
	env := protocol.Env{Logger: slog.New(slog.DiscardHandler), Schemas: &h.registry}
	made, err := transport.New(env, fmt.Appendf(nil, `{"url": %q %s}`, url, more))
	require.NoError(h, err)
	h.Cleanup(func() { require.NoError(h, made.Close()) })
	h.Transport, h.sink = made, made.Open("t")
}

func (h *harness) exec(statements ...string) {
	for _, statement := range statements {
		_, err := h.db.ExecContext(h.Context(), statement)
		require.NoError(h, err)
	}
}

// pick chooses by the database under test.
func (h *harness) pick(postgres, sqlite string) string {
	if h.server != nil {
		return postgres
	}
	return sqlite
}

// rows returns each row's values joined by spaces, with "-" for NULL.
func (h *harness) rows(query string) []string {
	rows, err := h.db.QueryContext(h.Context(), query)
	require.NoError(h, err)
	defer rows.Close()
	columns, err := rows.Columns()
	require.NoError(h, err)
	var all []string
	for rows.Next() {
		into, texts := make([]any, len(columns)), make([]string, len(columns))
		for i := range into {
			into[i] = &sql.NullString{}
		}
		require.NoError(h, rows.Scan(into...))
		for i := range into {
			if texts[i] = "-"; into[i].(*sql.NullString).Valid {
				texts[i] = into[i].(*sql.NullString).String
			}
		}
		all = append(all, strings.Join(texts, " "))
	}
	require.NoError(h, rows.Err())
	return all
}

func (h *harness) requireRows(query string, want ...string) {
	h.Helper()
	require.Equal(h, want, h.rows(query))
}

func plain(keyPaths ...string) *protocol.Origin {
	return &protocol.Origin{Format: protocol.JSON, KeyPaths: keyPaths}
}

// typed registers a record schema with the given fields.
func (h *harness) typed(fields string, keyPaths ...string) *protocol.Origin {
	schema, err := avro.Parse(`{"type": "record", "name": "R", "fields": [` + fields + `]}`)
	require.NoError(h, err)
	h.registry.schemas = append(h.registry.schemas, schema)
	return &protocol.Origin{Format: protocol.Avro, SchemaID: len(h.registry.schemas), KeyPaths: keyPaths}
}

// records reads lines of an operation, a key ("-" for none) and, but for a delete, a JSON value.
func (h *harness) records(origin *protocol.Origin, lines ...string) []protocol.Record {
	records := make([]protocol.Record, len(lines))
	for i, line := range lines {
		r, parts := &records[i], strings.SplitN(line, " ", 3)
		r.Origin, r.Index = origin, int32(i)
		require.NoError(h, r.Op.UnmarshalText([]byte(parts[0])))
		if parts[1] != "-" {
			r.Key = []byte(parts[1])
		}
		if r.Op != protocol.Delete {
			r.Value = []byte(parts[2])
		}
		if r.Op == protocol.Add && origin.Format == protocol.Avro {
			var problems []protocol.Problem
			framing := binary.BigEndian.AppendUint32([]byte{0}, uint32(origin.SchemaID))
			r.Value, problems = new(avro.Encoder).Encode(framing, h.registry.schemas[origin.SchemaID-1], r.Value)
			require.Empty(h, problems)
		}
	}
	return records
}

// deliver returns the causes of the dead letters, by the index of their line.
func (h *harness) deliver(origin *protocol.Origin, lines ...string) map[int]error {
	h.Helper()
	ctx, cancel := context.WithTimeout(h.Context(), 30*time.Second)
	defer cancel()
	records := h.records(origin, lines...)
	problems, err := h.Check(ctx, "t", records)
	require.NoError(h, err)
	require.Empty(h, problems)
	results, err := transporttest.Deliver(ctx, h.sink, records)
	require.NoError(h, err)
	causes := map[int]error{}
	for i, result := range results {
		if result.Fate != protocol.Written {
			causes[i] = result.Err
		}
	}
	return causes
}

func (h *harness) write(origin *protocol.Origin, lines ...string) {
	h.Helper()
	require.Empty(h, h.deliver(origin, lines...))
}

// refuses requires that the line becomes a dead letter with the given cause.
func (h *harness) refuses(origin *protocol.Origin, line, cause string) {
	h.Helper()
	require.ErrorContains(h, h.deliver(origin, line)[0], cause)
}

// pauses requires that the line is not written, through no fault of its own.
func (h *harness) pauses(origin *protocol.Origin, line, cause string) {
	h.Helper()
	round := h.plan(h.records(origin, line))
	require.ErrorContains(h, h.sink.Send(h.Context(), round), cause)
	require.Equal(h, protocol.Unwritten, round.Results[0].Fate)
}

func (h *harness) plan(records []protocol.Record) *protocol.Round {
	n, note, err := h.sink.Plan(h.Context(), records)
	require.NoError(h, err)
	return &protocol.Round{Records: records[:n], Results: make([]protocol.Result, n), Note: note}
}
