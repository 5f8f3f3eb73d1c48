package sql_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

// mirror copies a MariaDB table to PostgreSQL twice: by key, and as a log that shows every repeat.
func mirror(t *testing.T, maria, postgres *rig.Database) {
	const rows = 8000
	sourceURL, source := maria.Create(t)
	targetURL, target := postgres.Create(t)
	execute(t, source, fmt.Sprintf(`
		CREATE TABLE people (id int PRIMARY KEY, version bigint, name text, gone boolean DEFAULT false, KEY (version, id));
		INSERT INTO people (id, version, name) SELECT seq, seq DIV 100, concat('name ', seq) FROM seq_1_to_%d`, rows))
	late, err := source.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = late.ExecContext(t.Context(), "INSERT INTO people (id, version, name) VALUES (0, 1000, 'late')")
	require.NoError(t, err)

	server := rig.Serve(t, fmt.Sprintf(`
transports: {db: {kind: sql, url: %q}}
ingestors: [{name: all, format: json, transport: db}]
gateways:
  - {name: people, kind: sql, url: %q, table: people, cursor: [version, id], stream: people, key: [id],
     deleted_when: gone, omit: [gone], poll: 20ms, grace: 0s, batch: 50}
  - {name: log, kind: sql, url: %[2]q, table: people, cursor: [version, id], stream: log, poll: 20ms, grace: 0s, batch: 50}`,
		targetURL, sourceURL))
	for _, n := range []int{1, rows / 4, rows / 2} {
		awaitRows(t, target, "log", n)
		server.Restart()
	}
	awaitRows(t, target, "log", rows)
	execute(t, source, "UPDATE people SET version = 1001, gone = id % 2, name = 'changed' WHERE id BETWEEN 1 AND 100")
	awaitRows(t, target, "log", rows+100)
	server.Restart()
	require.NoError(t, late.Commit())

	want, err := column[string](t, source, "SELECT concat(id, name) FROM people WHERE NOT gone ORDER BY id")
	require.NoError(t, err)
	await(t, "the mirror", func() bool {
		got, _ := column[string](t, target, "SELECT concat(id, name) FROM people ORDER BY id")
		return slices.Equal(want, got)
	})
	awaitRows(t, target, "log", rows+101)
	counts, err := column[string](t, target, "SELECT concat(count(*), ' ', count(DISTINCT (id, version))) FROM log")
	require.NoError(t, err)
	require.Equal(t, []string{fmt.Sprint(rows+101, rows+101)}, counts)
}
