package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

// installed runs `serve` from a binary that is not the rig's, and returns the server's URL.
func installed(t *testing.T, dir, binary string, args ...string) string {
	t.Helper()
	addr := "127.0.0.1:" + strconv.Itoa(rig.FreePort(t))
	cmd := exec.CommandContext(t.Context(), binary, append(args, "--listen", addr, "--data-dir", t.TempDir())...)
	cmd.Dir, cmd.Env = dir, []string{}
	url := "http://" + addr
	require.NoError(t, rig.Start(t, cmd).Await(t.Context(), func() error {
		return exec.CommandContext(t.Context(), binary, "status", "--url", url).Run()
	}))
	return url
}

func TestPackagesInstallAndServe(t *testing.T) {
	t.Parallel()
	dpkg, out, version := rig.Tool(t, "dpkg-deb"), t.TempDir(), "1.2.3"
	run(t, ".", "../../deploy/dist.sh", version, out, runtime.GOOS+"/"+runtime.GOARCH)
	require.Equal(t, 2, strings.Count(run(t, out, "sha256sum", "--check", "SHA256SUMS"), ": OK"))

	t.Run("archive", func(t *testing.T) {
		name := strings.Join([]string{"headgate", version, runtime.GOOS, runtime.GOARCH}, "_")
		run(t, out, "tar", "-xzf", name+".tar.gz")
		dir := filepath.Join(out, name)
		binary := filepath.Join(dir, "headgate")
		require.Contains(t, run(t, dir, binary, "version"), "headgate "+version+" ")
		require.Contains(t, run(t, dir, "go", "version", "-m", binary), "CGO_ENABLED=0")
		require.Contains(t, run(t, dir, "grep", "^====", "THIRD-PARTY.txt"), "github.com/IBM/sarama")

		url := installed(t, dir, binary, "serve", "--schemas", "examples/schemas")
		call(t, url+"/v1/ingest/orders", "", order)
		require.Contains(t, run(t, dir, binary, "read", "orders", "--url", url), `"customer":"ada"`)
	})

	t.Run("deb", func(t *testing.T) {
		deb, root := "headgate_"+version+"_"+runtime.GOARCH+".deb", t.TempDir()
		require.Equal(t, version+"\n", run(t, out, dpkg, "--field", deb, "Version"))
		run(t, out, dpkg, "--extract", deb, root)
		for file := range strings.FieldsSeq(read(t, "debian/conffiles")) {
			require.FileExists(t, root+file)
		}
		secrets, err := os.Stat(root + "/etc/headgate/environment")
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), secrets.Mode())

		// The unit's own command line, on the package's own files.
		text, err := os.ReadFile(root + "/lib/systemd/system/headgate.service")
		require.NoError(t, err)
		_, rest, _ := strings.Cut(string(text), "ExecStart=")
		line, _, _ := strings.Cut(rest, "\n")
		moved := strings.ReplaceAll(" "+line, " /", " "+root+"/")
		command := strings.Fields(moved)
		run(t, root, "cp", "usr/share/doc/headgate/examples/schemas/orders.avsc", "etc/headgate/schemas")
		call(t, installed(t, root, command[0], command[1:]...)+"/v1/ingest/orders", "", order)

		// It only warns of a misspelt setting, so any output is a fault.
		unit := write(t, filepath.Join(root, "headgate.service"), strings.Replace(string(text), line, moved, 1))
		require.Empty(t, run(t, root, rig.Tool(t, "systemd-analyze"), "verify", "--recursive-errors=no", unit))
	})
}
