package sql_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	transport "headgate/transports/sql"
)

func TestCheckRefusesWhatNoTableCouldTake(t *testing.T) {
	h := newHarness(t, nil)
	var wide []string
	for i := range 1001 {
		wide = append(wide, fmt.Sprintf(`"f%d": 1`, i))
	}
	long := strings.Repeat("é", 32)
	for _, c := range []struct {
		table  string
		origin *protocol.Origin
		line   string
		want   string
	}{
		{"pg_authid", plain(), `add - {}`, "reserved"},
		{"_HEADGATE_rounds", plain(), `add - {}`, "reserved"},
		{long, plain(), `add - {}`, "has 64 bytes"},
		{"t", plain(), `add - {"` + long + `": 1}`, "has 64 bytes"},
		{"t", plain(), `add - {"id": 1, "ID": 2}`, "share one column"},
		{"t", plain(), `add - {"": 1}`, "cannot be empty"},
		{"t", plain(), `add - {"xmin": 1}`, "reserved"},
		{"t", plain(), `add - {` + strings.Join(wide, ",") + `}`, "more than 1000 fields"},
		{"t", plain(), `add - [1]`, "JSON objects"},
		{"t", plain(), `update - {"a": 1}`, "needs a key to update"},
		{"t", &protocol.Origin{Format: protocol.Text}, `add - hello`, "not text"},
		{"t", h.typed(`{"name": "a", "type": "int"}, {"name": "A", "type": "int"}`), `add - {"a": 1, "A": 2}`, "share one column"},
	} {
		problems, err := h.Check(t.Context(), c.table, h.records(c.origin, c.line))
		require.NoError(t, err)
		require.Len(t, problems, 1, c.want)
		require.Contains(t, problems[0].Message, c.want)
	}
}

func TestStreamsThatDifferInCaseDoNotShareASQLiteTable(t *testing.T) {
	h := newHarness(t, nil)
	h.write(plain(), `add - {"a": 1}`)
	h.sink = h.Open("T")
	h.pauses(plain(), `add - {"a": 2}`, `the table "t" is in the way`)
}

func TestSQLiteColumnsWithoutAType(t *testing.T) {
	h := newHarness(t, nil)
	h.exec("CREATE TABLE t (id PRIMARY KEY, code)")
	h.write(plain("id"), `add 1 {"id": 1, "code": "007"}`, `add 2 {"id": 2}`, `delete 2`)
	h.requireRows("SELECT typeof(id), code FROM t", "integer 007")
}

func TestProbeCreatesNoFile(t *testing.T) {
	h := newHarness(t, nil)
	require.Empty(t, h.Transport.(protocol.Prober).Probe(t.Context(), []string{"t"}))
	require.NoFileExists(t, strings.TrimPrefix(h.url, "sqlite:"))

	h.connect("sqlite:"+filepath.Join(t.TempDir(), "absent", "x.db"), "")
	require.ErrorContains(t, errors.Join(h.Transport.(protocol.Prober).Probe(t.Context(), nil)...), "no such file or directory")
}

func TestBadOptionsAreNamedWithoutThePassword(t *testing.T) {
	for options, want := range map[string]string{
		`{}`:                 "url: must start with",
		`{"url": "sqlite:"}`: "url: needs a file",
		`{"url": "mysql://u:s3cret@127.0.0.1/d"}`:                       "not to MySQL",
		`{"url": "postgres://u:s3cret/x@127.0.0.1/d"}`:                  "url: is not a valid URL",
		`{"url": "postgres://127.0.0.1/d?password=s3cret&sslmode=bad"}`: "sslmode is invalid",
		`{"url": "sqlite:x", "timeout": "0s"}`:                          "timeout: must be",
	} {
		_, err := transport.New(protocol.Env{}, protocol.Options(options))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "s3cret")
	}
}
