package sql_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/rig"
	transport "headgate/transports/sql"
	"headgate/transports/transporttest"
)

func TestSQLite(t *testing.T) { runAll(t, nil, anyDatabase) }

func TestPostgres(t *testing.T) {
	runAll(t, rig.Postgres(t), append(onlyPostgres, anyDatabase...))
}

type scenario struct {
	name string
	run  func(*harness)
}

func runAll(t *testing.T, server *rig.Database, scenarios []scenario) {
	t.Run("conformance", func(t *testing.T) { transporttest.Run(t, subject(newHarness(t, server))) })
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) { s.run(newHarness(t, server)) })
	}
}

func subject(h *harness) transporttest.Subject {
	s := transporttest.Subject{
		Table: true, ExactlyOnce: true,
		New: func(env protocol.Env) (protocol.Transport, error) {
			return transport.New(env, fmt.Appendf(nil, `{"url": %q}`, h.url))
		},
		Refuse: func(_ *testing.T, table, text string) {
			h.exec(fmt.Sprintf(`CREATE TABLE %s (id text PRIMARY KEY, n bigint, "text" text CHECK ("text" <> '%s'))`, table, text))
		},
		Read: func(t *testing.T, table string) (all []protocol.Stored) {
			for _, row := range h.rows(fmt.Sprintf(`SELECT %s('id', id, 'n', n, 'text', "text") FROM %s`, h.pick("json_build_object", "json_object"), table)) {
				var value struct{ ID string }
				require.NoError(t, json.Unmarshal([]byte(row), &value))
				all = append(all, protocol.Stored{Key: []byte(value.ID), Value: []byte(row)})
			}
			return all
		},
	}
	if h.server != nil {
		s.Outage = func(*testing.T) func() {
			h.server.Crash()
			return func() { h.server.Start(h) }
		}
	}
	return s
}
