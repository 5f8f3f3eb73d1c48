package sql_test

import (
	"database/sql"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

const patience = 2 * time.Minute

func post(t *testing.T, url, body string, want int) string {
	t.Helper()
	return rig.MustCall(t, want, http.MethodPost, url, body)
}

func execute(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

// column returns the values of a query with one column.
func column[T any](t *testing.T, db *sql.DB, query string) (all []T, err error) {
	rows, err := db.QueryContext(t.Context(), query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var value T
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		all = append(all, value)
	}
	return all, rows.Err()
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, patience, 5*time.Millisecond, what)
}

// awaitRows waits until a table, which may not exist yet, has at least n rows.
func awaitRows(t *testing.T, db *sql.DB, table string, n int) {
	t.Helper()
	await(t, "rows in "+table, func() bool {
		count, err := column[int](t, db, "SELECT count(*) FROM "+table)
		return err == nil && count[0] >= n
	})
}
