package docs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

var variable = regexp.MustCompile(`\$\{(\w+)\}`)

func TestConfigsPassCheck(t *testing.T) {
	certs := rig.Certificates(t)
	eachPage(t, func(t *testing.T, p page) {
		for _, b := range p.blocks {
			if b.language != "yaml" || b.needsMore() {
				continue
			}
			if slices.Contains(b.marks, "as=steps") {
				b.text = "ingestors:\n- name: example\n  steps:\n  " + strings.ReplaceAll(b.text, "\n", "\n  ")
			}
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, "headgate.yaml"), []byte(b.text), 0o600))
			require.NoError(t, os.Mkdir(filepath.Join(dir, "schemas"), 0o750))
			require.NoError(t, os.Symlink(certs.CAFile, filepath.Join(dir, "ca.pem")))
			cmd := exec.CommandContext(t.Context(), rig.Binary(t), "check", "headgate.yaml")
			cmd.Dir, cmd.Env = dir, []string{}
			for _, match := range variable.FindAllStringSubmatch(b.text, -1) {
				value := "the-value-of-" + match[1]
				if strings.HasSuffix(match[1], "_URL") {
					value = "postgres://localhost/example"
				}
				cmd.Env = append(cmd.Env, match[1]+"="+value)
			}
			out, err := cmd.CombinedOutput()
			assert.NoError(t, err, "%s:%d: %s", p.path, b.line, out)
		}
	})
}

// script returns a block's shell commands, if it has any.
func (b block) script() (script string) {
	if b.language == "sh" {
		return b.text
	}
	for line := range strings.Lines(b.text) {
		if command, ok := strings.CutPrefix(line, "$ "); ok && b.language == "console" {
			script += command
		}
	}
	return script
}

var (
	ownServer = regexp.MustCompile(`(http://)?(localhost|127\.0\.0\.1):8080`)
	anyServer = regexp.MustCompile(`https?://[\w.-]+|\b(localhost|[a-z][\w.-]*|[\d.]{7,}):\d{4,5}\b`)
)

// readAfterDelivery makes `headgate read` wait for the backlog, as the time that a reader takes to
// type it would. The command before it may have waited only for the journal.
const readAfterDelivery = `headgate() {
	if [[ $1 == read ]]; then
		until curl "$HEADGATE_URL/v1/transports" | jq -e 'all(.backlog == 0)' >/dev/null; do :; done
	fi
	command headgate "$@"
}
`

func TestCommandsRun(t *testing.T) {
	examples := filepath.Join(rig.Root(t), "examples")
	eachPage(t, func(t *testing.T, p page) {
		blocks := slices.DeleteFunc(p.blocks, func(b block) bool { return b.script() == "" || b.needsMore() })
		if len(blocks) == 0 {
			return
		}
		rig.Tool(t, "curl")
		rig.Tool(t, "jq")
		server := rig.NewServer(t, "", "--schemas", filepath.Join(examples, "schemas"))
		if files := filepath.Join("testdata", strings.TrimSuffix(filepath.Base(p.path), ".md")); exists(files) {
			require.NoError(t, os.CopyFS(server.Dir, os.DirFS(files)))
		}
		if exists(filepath.Join(server.Dir, "setup.sh")) {
			blocks = slices.Insert(blocks, 0, block{language: "sh", text: ". ./setup.sh"})
		}
		require.NoError(t, os.Symlink(examples, filepath.Join(server.Dir, "examples")))
		require.NoError(t, os.WriteFile(filepath.Join(server.Dir, ".curlrc"), []byte("fail-with-body\nsilent\nshow-error\n"), 0o600))
		server.Start()

		for _, b := range blocks {
			at := fmt.Sprintf("%s:%d", p.path, b.line)
			require.NotRegexp(t, anyServer, ownServer.ReplaceAllString(b.script(), ""), "%s names another server: mark it needs=WHAT", at)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", readAfterDelivery+ownServer.ReplaceAllString(b.script(), server.URL))
			cmd.Dir, cmd.WaitDelay = server.Dir, 30*time.Second
			cmd.Env = []string{
				"PATH=" + filepath.Dir(rig.Binary(t)) + ":" + os.Getenv("PATH"), "HOME=" + server.Dir,
				"HEADGATE_URL=" + server.URL, "HEADGATE_LISTEN=127.0.0.1:0",
			}
			out, err := cmd.CombinedOutput()
			cancel()
			require.NoError(t, err, "%s:\n%s", at, out)
			if strings.Contains(b.script(), "headgate drain") {
				require.Zero(t, server.Wait().ExitCode())
			}
		}
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

var (
	invocation = regexp.MustCompile(`(?m)^[\s$]*(?:bin/)?headgate ([a-z][^|#\n]*)`)
	flag       = regexp.MustCompile(` (--[a-z-]+)`)
)

func TestCommandsThatCannotRunHereAreWellFormed(t *testing.T) {
	eachPage(t, func(t *testing.T, p page) {
		for _, b := range p.blocks {
			if !b.needsMore() && b.language != "text" {
				continue
			}
			out, err := exec.CommandContext(t.Context(), "bash", "-n", "-c", b.script()).CombinedOutput()
			assert.NoError(t, err, "%s:%d: %s", p.path, b.line, out)
			for _, match := range invocation.FindAllStringSubmatch(b.text, -1) {
				words, _, _ := strings.Cut(match[1], " -")
				help, err := exec.CommandContext(t.Context(), rig.Binary(t), append(strings.Fields(words), "--help")...).CombinedOutput()
				assert.NoError(t, err, "%s:%d: %s", p.path, b.line, help)
				for _, name := range flag.FindAllStringSubmatch(match[1], -1) {
					assert.Contains(t, string(help), name[1]+" ", "%s:%d", p.path, b.line)
				}
			}
		}
	})
}
