package headgate

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

func loadConfigText(t *testing.T, text string) (*Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("c.yaml", []byte(text), 0o600))
	return LoadConfig("c.yaml")
}

func TestConfigFileLiesOverTheDefaults(t *testing.T) {
	cfg, err := loadConfigText(t, "\ufeff"+`journal: {max_bytes: 1GiB}
catalog: off
log: {level: debug}
peer_token: 0123
transports:
  a: &base {kind: kafka, brokers: [x:1], compression: lz4}
  b: {<<: *base, compression: zstd}
`)
	require.NoError(t, err)
	require.Equal(t, JournalConfig{MaxBytes: 1 << 30, MinFreeBytes: 256 << 20}, cfg.Journal)
	require.True(t, cfg.Catalog.Off)
	require.Equal(t, LogConfig{slog.LevelDebug, "text"}, cfg.Log)
	require.Equal(t, "0123", cfg.PeerToken)
	require.Equal(t, "kafka", cfg.Transports["b"].Kind)
	require.JSONEq(t, `{"brokers":["x:1"],"compression":"zstd"}`, string(cfg.Transports["b"].Options))
	require.True(t, filepath.IsAbs(cfg.Path(cfg.DataDir)))
	require.NoError(t, cfg.checkSettings())

	cfg, err = loadConfigText(t, "# nothing yet\n")
	require.NoError(t, err)
	require.Equal(t, DefaultConfig().Listen, cfg.Listen)
}

func TestConfigVariablesStayText(t *testing.T) {
	tricky := "x\"\nno_auth: true # ${KEEP}"
	t.Setenv("TOKEN", tricky)
	t.Setenv("KEEP", "77")
	cfg, err := loadConfigText(t, `peer_token: ${TOKEN}
outcomes:
  keep: ${KEEP}
node: ${HEADGATE_TEST_UNSET:-a}-$${KEEP}
`)
	require.NoError(t, err)
	require.Equal(t, tricky, cfg.PeerToken)
	require.False(t, cfg.NoAuth)
	require.Equal(t, 77, cfg.Outcomes.Keep)
	require.Equal(t, "a-${KEEP}", cfg.Node)
}

func TestConfigProblemsComeTogetherWithTheirLines(t *testing.T) {
	t.Setenv("SECRET", "hunter2-hunter2")
	cfg, err := loadConfigText(t, `lisen: :80
defaults:
  ack: ${SECRET}
outcomes: {keep: 0}
admission:
  max_requests: ${HEADGATE_TEST_UNSET}
node: a
node: b
ingestors:
  - name: a
  - name: b
    requird: false
`)
	later := protocol.OptionError("ingestors[1].transport", "cannot reach hunter2-hunter2")
	require.EqualError(t, cfg.Explain(err, cfg.checkSettings(), later), `c.yaml:1: lisen: unknown field; did you mean "listen"?
c.yaml:3: defaults.ack: "${SECRET}" is not one of replicated, persisted, noack
c.yaml:4: outcomes.keep: must be above 0
c.yaml:6: admission.max_requests: the environment variable HEADGATE_TEST_UNSET is not set
c.yaml:7: node: is set again on line 8, after line 7
c.yaml:11: ingestors[1].transport: cannot reach ${SECRET}
c.yaml:12: ingestors[1].requird: unknown field; did you mean "required"?`)
}

func TestConfigThatIsNotOneYAMLDocumentIsRefused(t *testing.T) {
	var swollen strings.Builder
	swollen.WriteString("a0: &a0 [x, x]\n")
	for i := 1; i < 30; i++ {
		fmt.Fprintf(&swollen, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for text, want := range map[string]string{
		"node: a\n  listen: b\n":  "line 2",
		"log: {level: ${LEVEL}}":  "write a variable in quotes",
		"node: a\n---\nnode: b\n": "one YAML document",
		"a: &a [*a]":              "does an alias refer to itself?",
		"a: &a {<<: *a}":          "does an alias refer to itself?",
		swollen.String():          "over 200000 values",
		"- a":                     "expected a mapping",
	} {
		_, err := loadConfigText(t, text)
		require.ErrorContains(t, err, want)
	}
}

func TestConfigsInTheManualAreValid(t *testing.T) {
	manual, err := os.ReadFile("docs/configuration.md")
	require.NoError(t, err)
	t.Setenv("WEB_TOKEN", "0123456789abcdef0123456789abcdef")
	t.Setenv("KAFKA_PASSWORD", "secret")
	blocks := strings.Split(string(manual), "```yaml\n")[1:]
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		text, _, _ := strings.Cut(block, "```")
		cfg, err := loadConfigText(t, text)
		require.NoError(t, err)
		require.NoError(t, os.Mkdir("schemas", 0o700))
		require.NoError(t, Check(cfg, Builtin()))
	}
}
