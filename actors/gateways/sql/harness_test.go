package sql_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/actors/gateways/gatewaytest"
	gateway "headgate/actors/gateways/sql"
	"headgate/protocol"
	"headgate/tests/rig"
)

type settings = map[string]any

// harness is an empty database, and what gateways have taken from it.
type harness struct {
	*testing.T
	url    string
	db     *sql.DB
	server *rig.Database // nil for SQLite
	engine gatewaytest.Engine
}

func newHarness(t *testing.T, server *rig.Database) *harness {
	h := &harness{T: t, server: server}
	if server != nil {
		h.url, h.db = server.Create(t)
		return h
	}
	file := filepath.Join(t.TempDir(), "source.db")
	db, err := sql.Open("sqlite", "file:"+file+"?_pragma=busy_timeout(30000)&_pragma=synchronous(OFF)")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	h.url, h.db = "sqlite:"+file, db
	return h
}

// pick chooses by the database under test.
func (h *harness) pick(postgres, mysql, sqlite string) string {
	scheme, _, _ := strings.Cut(h.url, ":")
	return map[string]string{"postgres": postgres, "mysql": mysql, "sqlite": sqlite}[scheme]
}

func (h *harness) exec(format string, args ...any) {
	h.Helper()
	_, err := h.db.ExecContext(h.Context(), fmt.Sprintf(format, args...))
	require.NoError(h, err)
}

// begin runs a statement in a transaction, and leaves that open.
func (h *harness) begin(statement string) *sql.Tx {
	tx, err := h.db.BeginTx(h.Context(), nil)
	require.NoError(h, err)
	_, err = tx.ExecContext(h.Context(), statement)
	require.NoError(h, err)
	return tx
}

// setup reads the table "t" in small pages and with no grace, unless more says otherwise.
func (h *harness) setup(more settings) gatewaytest.Setup {
	all := settings{"url": h.url, "table": "t", "cursor": []string{"v", "n"}, "poll": "5ms", "grace": "0s", "batch": 7}
	maps.Copy(all, more)
	options, err := json.Marshal(all)
	require.NoError(h, err)
	return gatewaytest.Setup{Kind: gateway.New, Options: string(options)}
}

func (h *harness) start(more settings) *gatewaytest.Running { return h.setup(more).Start(h, &h.engine) }

func (h *harness) gateway(more settings) protocol.Gateway {
	env := protocol.Env{Name: "test", Logger: slog.New(slog.DiscardHandler)}
	g, err := gateway.New(env, protocol.GatewaySpec{Options: protocol.Options(h.setup(more).Options)})
	require.NoError(h, err)
	return g
}

func (h *harness) probe(more settings) error {
	return errors.Join(h.gateway(more).(protocol.Prober).Probe(h.Context(), nil)...)
}

// drain runs a finite gateway to its end, from the position that the last one left, and returns
// the new events.
func (h *harness) drain(more settings) []protocol.Event {
	before, finite := len(h.engine.Events()), settings{"follow": false}
	maps.Copy(finite, more)
	running := h.start(finite)
	running.AwaitState("finished")
	running.Stop()
	return h.engine.Events()[before:]
}

// pulls runs a finite gateway from the start, without the runner.
func (h *harness) pulls(more settings, visit func(protocol.Pull)) error {
	more["follow"] = false
	return h.gateway(more).Run(context.WithoutCancel(h.Context()), nil, func(pull protocol.Pull) error {
		visit(pull)
		return nil
	})
}

func (h *harness) numbers(events []protocol.Event) (all []int) {
	for _, event := range events {
		var row struct{ N int }
		require.NoError(h, json.Unmarshal(event.Data, &row))
		all = append(all, row.N)
	}
	return all
}

// insert adds a row to t (v, n) for each n in [from, to).
func (h *harness) insert(from, to int, version func(n int) int) (numbers []int) {
	var rows []string
	for n := from; n < to; n++ {
		rows, numbers = append(rows, fmt.Sprintf("(%d, %d)", version(n), n)), append(numbers, n)
	}
	h.exec("INSERT INTO t (v, n) VALUES %s", strings.Join(rows, ", "))
	return numbers
}
