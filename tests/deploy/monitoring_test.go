package deploy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"headgate/protocol"
	"headgate/tests/rig"
)

type rule struct {
	Record string `yaml:"record,omitempty"`
	Alert  string `yaml:"alert,omitempty"`
	Expr   string `yaml:"expr"`
}

type group struct {
	Name  string
	Rules []rule
}

type ruleFile struct{ Groups []group }

func alerts(t *testing.T) []rule {
	var file ruleFile
	require.NoError(t, yaml.Unmarshal([]byte(read(t, "monitoring/alerts.yaml")), &file))
	require.NotEmpty(t, file.Groups[0].Rules)
	return file.Groups[0].Rules
}

// panels returns the dashboard's queries as recording rules.
func panels(t *testing.T) (rules []rule) {
	var dashboard struct{ Panels []struct{ Targets []rule } }
	require.NoError(t, json.Unmarshal([]byte(read(t, "monitoring/dashboard.json")), &dashboard))
	variables := strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h", "$instance", ".*", "$stream", ".*")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, rule{Record: "panel", Expr: variables.Replace(target.Expr)})
		}
	}
	require.NotEmpty(t, rules)
	return rules
}

var (
	selector = regexp.MustCompile(`((?:headgate|process)_\w+)(?:\{(.*?)\})?`)
	matcher  = regexp.MustCompile(`(\w+)=~?"(.*?)"`)
	grouping = regexp.MustCompile(`(?:by|without) \((.*?)\)`)
)

func TestQueriesNameWhatAServerExports(t *testing.T) {
	t.Parallel()
	server := rig.NewServer(t, "gateways: [{name: g, kind: file, path: in.jsonl, follow: true, stream: orders}]",
		"--schemas", filepath.Join(rig.Root(t), "examples/schemas"))
	write(t, filepath.Join(server.Dir, "in.jsonl"), order+"\n")
	server.Start()
	call(t, server.URL+"/v1/ingest/orders", "", order)
	var exported string
	require.NoError(t, server.Await(t.Context(), func() error {
		if exported = call(t, server.URL+"/metrics", "", ""); !strings.Contains(exported, "headgate_gateway_lag{") {
			return os.ErrNotExist
		}
		return nil
	}))
	// This series appears with the first refusal for that cause.
	exported = strings.ReplaceAll(exported, `code="_other"`, `code="`+protocol.CodeOverloaded+`"`)

	fromPrometheus := map[string]bool{"job": true, "instance": true}
	for _, query := range append(alerts(t), panels(t)...) {
		for _, selected := range selector.FindAllStringSubmatch(query.Expr, -1) {
			series := strings.Join(regexp.MustCompile(`(?m)^`+selected[1]+`[{ ].*$`).FindAllString(exported, -1), "\n")
			assert.NotEmpty(t, series, query.Expr)
			for _, label := range matcher.FindAllStringSubmatch(selected[2], -1) {
				for value := range strings.SplitSeq(label[2], "|") {
					if !fromPrometheus[label[1]] {
						assert.Regexp(t, label[1]+`="`+value+`"`, series, query.Expr)
					}
				}
			}
			for _, labels := range grouping.FindAllStringSubmatch(query.Expr, -1) {
				for label := range strings.SplitSeq(labels[1], ", ") {
					assert.True(t, fromPrometheus[label] || strings.Contains(series, label+`="`), "no label %s in %s", label, query.Expr)
				}
			}
		}
	}
}

func TestPromtoolAcceptsTheFilesAndAlertsFire(t *testing.T) {
	t.Parallel()
	promtool, dir := rig.Tool(t, "promtool"), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../../deploy/monitoring")))
	write(t, filepath.Join(dir, "headgate.token"), "secret")
	run(t, dir, promtool, "check", "config", "prometheus.yaml")

	text, err := yaml.Marshal(ruleFile{[]group{{"dashboard", panels(t)}}})
	require.NoError(t, err)
	run(t, dir, promtool, "check", "rules", write(t, filepath.Join(dir, "panels.yaml"), string(text)))

	run(t, ".", promtool, "test", "rules", "testdata/alerts.yaml")
	cases, err := os.ReadFile("testdata/alerts.yaml")
	require.NoError(t, err)
	operations := read(t, "../docs/operations.md")
	for _, alert := range alerts(t) {
		assert.Contains(t, string(cases), `alertname="`+alert.Alert+`"`, "no case makes it fire")
		assert.Contains(t, operations, "`"+alert.Alert+"`", "the manual does not say what to do")
	}
}
