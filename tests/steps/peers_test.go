// Package steps_test runs steps and sessions in the real program, and beside other tools.
package steps_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

func TestTheCommandAgreesWithDuckDB(t *testing.T) {
	for _, format := range []string{"json", "csv"} {
		out, err := exec.CommandContext(t.Context(), rig.Python(t), "duckdb_compare.py", "--headgate", rig.Binary(t),
			"--format", format, "--events", "50000", "--keys", "2000", "--memory", "1MiB").CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Contains(t, string(out), "equal sessions")
		require.Contains(t, string(out), "1000 equal counts")
	}
}

func TestTheTemplateCasesAreWhatJinja2Renders(t *testing.T) {
	const script = `
import jinja2, json, sys
cases = json.load(open(sys.argv[1], encoding="utf-8"))
for source, text in cases["rendered"].items():
    assert jinja2.Template(source).render(data=cases["data"]) == text, source
`
	cases := filepath.Join(rig.Root(t), "internal", "jinja", "testdata", "jinja2.json")
	out, err := exec.CommandContext(t.Context(), rig.Python(t), "-c", script, cases).CombinedOutput()
	require.NoError(t, err, "%s", out)
}
