package console

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"headgate/tests/rig"
)

// The cases have a server each, in a state of its own.
func TestServers(t *testing.T) {
	t.Parallel()
	browser := launch(t)
	t.Run("with tokens", func(t *testing.T) { testTokens(t, browser) })
	t.Run("with a silent peer", func(t *testing.T) { testPeers(t, browser) })
	t.Run("with partitions", func(t *testing.T) { testPartitions(t, browser) })
	t.Run("under load", func(t *testing.T) { testLoad(t, browser) })
}

func testTokens(t *testing.T, browser context.Context) {
	const token = "web-secret-0123456789"
	s := &site{t: t, Server: rig.Serve(t, `
ingestors: [{name: all, format: json}]
tokens:
  - {name: web, token: `+token+`, can: [read], streams: ["web.*"]}
  - {name: app, token: app-secret-0123456789, can: [ingest]}
`)}
	s.send(200, "payroll?token=app-secret-0123456789", "1")
	s.send(200, "web.clicks?token=app-secret-0123456789", "1")

	p := open(t, browser, s.URL, "overview")
	p.shows("dialog", "needs a token")
	p.check("token")
	p.do(chromedp.KeyEvent("wröng€" + kb.Enter)) // the field has the focus
	p.shows("dialog", "not one of this server's")
	p.do(chromedp.KeyEvent(token + kb.Enter))
	p.shows("td", "web.clicks")
	require.NotContains(t, eval[string](p, "document.body.textContent"), "payroll")
	require.NotContains(t, eval[string](p, `performance.getEntries().map((e) => e.name).join()`), token)

	p.do(chromedp.Reload())
	p.shows("td", "web.clicks")
	p.visit("dead-letters")
	p.press("button", "Drop all")
	p.shows(".notice", `the token "web" lacks the admin scope`)

	eval[bool](p, "window.old = true") // this page may ask for a token too, until the reload
	p.press("button", "Forget token")
	p.until("!window.old")
	p.shows("dialog", "needs a token")
	p.closeDialog()
	p.shows("#alerts", "Enter one")
}

func testPeers(t *testing.T, browser context.Context) {
	const config = "node: %s\npeer_token: peer-secret-0123456789abcdef\npeers: [%s]\ningestors: [{name: all, format: json}]"
	a, b := &site{t: t, Server: rig.NewServer(t, "#")}, &site{t: t, Server: rig.NewServer(t, "#")}
	for name, s := range map[string]*site{"north": a, "south": b} {
		require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "headgate.yaml"), fmt.Appendf(nil, config, name, a.URL+", "+b.URL), 0o600))
		s.Start()
		s.send(200, "clicks", "1")
	}
	p := open(t, browser, a.URL, "destinations")
	p.shows("tr", "clicks", "north")
	p.shows("tr", "clicks", "south")
	p.shows("#server", "2 of 2 nodes")

	b.Kill()
	p.shows("#alerts", "No answer from south")
	p.shows("#server", "1 of 2 nodes")
	p.lacks("td", "south")
	p.shows("td", "north")
	p.check("peers")
}

func testPartitions(t *testing.T, browser context.Context) {
	kafka := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "clicks", "few"))
	t.Cleanup(kafka.Close)
	s := &site{t: t, Server: rig.Serve(t, "ingestors: [{name: all, format: json}]", "--kafka", kafka.ListenAddrs()[0])}
	s.send(200, "clicks?key=a&ack=persisted", strings.Repeat(`"long"`, 120)) // these keys go to 0 and 1
	id := s.send(200, "clicks?key=d&ack=persisted", `"first" "last"`)

	p := open(t, browser, s.URL, "requests?id="+id)
	p.press("a", "partition 1, offsets 0–1")
	p.shows("td", `"last"`)
	require.NotContains(t, eval[string](p, "document.body.textContent"), `"long"`)
	p.visit("records?stream=clicks&partition=0")
	p.shows("tr", "0119", `"long"`)
	p.visit("records?stream=clicks")
	p.shows("tr", "0119", `"long"`)

	s.send(200, "few?key=a", `"left"`)
	s.send(200, "few?key=d", `"right"`)
	p.visit("records?stream=few")
	p.shows("tbody", `"left"`, `"right"`)
}

func testLoad(t *testing.T, browser context.Context) {
	s := &site{t: t, Server: rig.Serve(t, "outcomes: {keep: 300}\ningestors: [{name: all, format: json}]")}
	p := open(t, browser, s.URL, "overview")
	ctx, stop := context.WithCancel(t.Context())
	var sent atomic.Int64
	var senders sync.WaitGroup
	defer senders.Wait()
	defer stop()
	for range 2 { // the default client keeps no more connections
		senders.Go(func() {
			for ctx.Err() == nil {
				if response, err := http.Post(s.URL+"/v1/ingest/busy?ack=noack", "", strings.NewReader("1")); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					response.Body.Close()
					sent.Add(1)
				}
			}
		})
	}
	// awaitMore returns once the server's log has been replaced several times.
	awaitMore := func() {
		goal := sent.Load() + 2000
		require.Eventually(t, func() bool { return sent.Load() > goal }, patience, patience/3000)
	}
	p.shows("td", "busy")
	p.shows(".legend", "accepted")

	const newest = `document.querySelector("td a")?.textContent`
	p.press("nav a", "Requests")
	p.shows("tr", "busy", "accepted")
	first := eval[string](p, newest)
	awaitMore()
	const rows = `document.querySelectorAll("tbody tr").length`
	p.until(newest+" !== %s && "+rows+" >= 100", first)
	require.Equal(t, 100, eval[int](p, rows))

	p.focus("td a", "")
	held := eval[string](p, "document.activeElement.textContent")
	p.shows("header", "held")
	awaitMore()
	p.do(chromedp.KeyEvent(kb.Enter))
	p.shows("header code", held)
	p.shows("main", "pushed this one out", "busy", "noack")
	p.until(`/accepted|produced/.test(document.querySelector("main").textContent)`) // it may have been delivered by then

	stop()
	senders.Wait()
	s.Stop()
	p.shows("#alerts", "does not answer")
	p.visit("records")
	s.Start()
	p.shows("td", "Open")
	p.lacks("#alerts", "does not answer")
}
