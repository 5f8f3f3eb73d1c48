package cluster

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate"
	"headgate/tests/rig"
)

// node is a server in this process, with the streams rows and web in its own store.
type node struct {
	t         *testing.T
	name, url string
	config    *headgate.Config
	stop      func()
	// loseReplies makes the network lose the node's replies to forwarded requests.
	loseReplies atomic.Bool
}

// startNodes starts a, b and c, and fails the test if any logs a secret.
func startNodes(t *testing.T, settings string) (a, b, c *node) {
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	write("rows.avsc", rowSchema)
	write("web.avsc", rowSchema)
	write("in.jsonl", row+"\n")
	var nodes []*node
	var addresses []string
	for _, name := range []string{"a", "b", "c"} {
		n := &node{t: t, name: name, url: fmt.Sprint("http://127.0.0.1:", rig.FreePort(t))}
		nodes, addresses = append(nodes, n), append(addresses, n.network())
	}
	file := write("headgate.yaml", fmt.Sprintf("schemas: {dir: .}\ndefaults: {timeout: 2m}\npeers: [%s]%s%s", strings.Join(addresses, ", "), tokens, settings))
	for _, n := range nodes {
		var err error
		n.config, err = headgate.LoadConfig(file)
		require.NoError(t, err)
		n.config.Node, n.config.Listen, n.config.DataDir = n.name, strings.TrimPrefix(n.url, "http://"), t.TempDir()
		n.start()
	}
	for _, n := range nodes {
		awaitPeers(t, n.url)
	}
	return nodes[0], nodes[1], nodes[2]
}

// network returns the address by which other nodes reach this one.
func (n *node) network() string {
	target, err := url.Parse(n.url)
	require.NoError(n.t, err)
	s := httptest.NewServer(&httputil.ReverseProxy{
		Transport: caller.Transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			if text, _ := httputil.DumpRequest(r.In, false); bytes.Contains(text, []byte("secret-")) {
				n.t.Errorf("a secret went to another node: %s", text)
			}
			r.SetURL(target)
		},
		ModifyResponse: func(r *http.Response) error {
			if n.loseReplies.Load() && strings.HasSuffix(r.Request.URL.Path, "/submit") {
				return http.ErrAbortHandler
			}
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	n.t.Cleanup(s.Close)
	return s.URL
}

func (n *node) start() {
	ctx, cancel := context.WithCancel(context.Background())
	var log bytes.Buffer
	server, err := headgate.New(ctx, n.config, headgate.Options{Version: "1", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	stopped := make(chan error, 1)
	n.stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(n.t, <-stopped)
		require.NotContains(n.t, log.String(), "secret-")
	})
	require.NoError(n.t, err)
	go func() { stopped <- server.Run(ctx) }()
	n.t.Cleanup(n.stop)
}

// stored counts the records of the stream rows on some nodes.
func stored(nodes ...*node) (count int) {
	for _, n := range nodes {
		count += strings.Count(do(n.t, http.StatusOK, n.url, "GET /v1/streams/rows/records", "").body, "\n")
	}
	return count
}

// command is the command line, as a client of the node.
func (n *node) command(line string) *exec.Cmd {
	return exec.CommandContext(n.t.Context(), rig.Binary(n.t), append(strings.Fields(line), "--url", n.url, "--token", "secret-admin")...)
}

func (n *node) run(status int, line string) string {
	n.t.Helper()
	cmd := n.command(line)
	text, _ := cmd.CombinedOutput() // the status tells
	require.Equal(n.t, status, cmd.ProcessState.ExitCode(), "%s", text)
	return string(text)
}
