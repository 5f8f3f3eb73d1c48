package sqlconn

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

func TestPostgresSessionsAreInUTCWhateverTheURLSays(t *testing.T) {
	config, err := postgresConfig("postgres://localhost/db?TimeZone=Asia/Tokyo", Write)
	require.NoError(t, err)
	require.NotContains(t, config.RuntimeParams, "TimeZone")
	require.Equal(t, "UTC", config.RuntimeParams["timezone"])
}

func TestAReaderKeepsTheModeThatItsURLAsksFor(t *testing.T) {
	for query, want := range map[string]pgx.QueryExecMode{
		"": pgx.QueryExecModeDescribeExec, "?default_query_exec_mode=exec": pgx.QueryExecModeExec,
	} {
		config, err := postgresConfig("postgres://localhost/db"+query, Read)
		require.NoError(t, err)
		require.Equal(t, want, config.DefaultQueryExecMode)
	}
}
