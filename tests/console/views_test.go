package console

import (
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"
)

var shots = flag.String("shots", "", "a directory for pictures of the views")

// check requires that the view fits the window and has made no element of users' text.
func (p *page) check(name string) {
	p.t.Helper()
	require.False(p.t, eval[bool](p, `document.querySelector("#injected, main img, dialog img") !== null`), name)
	require.True(p.t, eval[bool](p, "document.documentElement.scrollWidth <= innerWidth"), name)
	if *shots == "" {
		return
	}
	for _, theme := range []string{"dark", "light"} {
		eval[string](p, "document.documentElement.style.colorScheme = %s", theme)
		picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		require.NoError(p.t, err)
		require.NoError(p.t, os.WriteFile(filepath.Join(*shots, name+"-"+theme+".png"), picture, 0o600))
	}
}

// The cases share a browser and a server, which are slow to start, and use streams of their own.
func TestViews(t *testing.T) {
	t.Parallel()
	browser, s := launch(t), newSite(t)
	for _, c := range []struct {
		view string
		test func(*testing.T, *site, *page)
	}{
		{"overview", testOverview}, {"requests", testRequests}, {"destinations", testDestinations}, {"gateways", testGateways},
		{"ingestors", testIngestors}, {"schemas", testSchemas}, {"records", testRecords}, {"dead-letters", testDeadLetters},
		{"send", testSend},
	} {
		t.Run(c.view, func(t *testing.T) {
			s.t = t
			c.test(t, s, open(t, browser, s.URL, c.view))
		})
	}
}

func testOverview(t *testing.T, s *site, p *page) {
	for range 3 {
		s.send(200, "logs.web", "[1,2]")
	}
	s.send(422, "logs.web", "{oops}")
	p.shows("tr", "logs.web", "25%")
	p.choose("select", "logs.web")
	p.shows(".tile", "Requests/s", "4 in the last minute")
	p.shows(".tile", "Records/s", "7 in the last minute")
	p.shows(`path.area[data-series="invalid"]`)
	p.shows(`svg [data-series="p99"]:not([d=""])`)
	p.check("overview")

	const background = "getComputedStyle(document.body).backgroundColor"
	light := eval[string](p, background)
	p.press("button", "Switch theme")
	p.do(chromedp.Reload())
	p.until(background+" !== %s", light)
	p.press("button", "Switch theme")
	p.until(background+" === %s", light)

	p.do(chromedp.EmulateViewport(390, 800))
	p.until("innerWidth === 390")
	p.shows("tr", "logs.web")
	p.check("narrow")
	require.Contains(t, s.call(200, http.MethodGet, "/metrics", ""), `headgate_records_total{ack="replicated",outcome="produced",stream="logs.web"} 6`)
}

func testRequests(t *testing.T, s *site, p *page) {
	good := s.send(200, "orders", `{"id":"o-1","customer":"ada","total":1}`)
	bad := s.send(422, "orders", script(`{"id":"o-2","customer":"ada","total":1,%s:1}`, markup))
	p.shows("tr", good[28:], "orders", "produced")
	p.shows("tr", bad[28:], "invalid", "<img id=injected")
	p.check("requests")

	p.enter("[name=stream]", "ord*")
	p.choose("select", "invalid")
	p.lacks("td", good[28:])
	p.press("td a", bad[28:])
	p.shows("tr", "InvalidRequest", "default → supervisor")
	p.shows("tr", "unknown_field", "<img id=injected")
	p.check("request-invalid")

	p.visit("requests?id=" + good)
	p.shows("tr", "Ignore", "logs, invoices → supervisor")
	require.Subset(t, eval[[]string](p, `[...document.querySelectorAll("td strong")].map((e) => e.textContent)`),
		[]string{"Publish", "Join", "Validate", "ValidRequest", "Ingest", "RecordProduced", "Reply"})
	p.check("request")
	p.press("a", "partition 0, offset")
	p.shows("#records tr", "o-1", `"customer":"ada"`)

	p.visit("requests?stream=" + url.QueryEscape(markup) + "&outcome=" + url.QueryEscape(markup))
	p.shows(".notice", "the parameter outcome must be", "<img id=injected")
	p.visit("requests?id=" + url.QueryEscape(markup))
	p.shows("header", markup)
	p.shows(".notice", "is not a request's id")
	p.check("request-unknown")
}

func testDestinations(_ *testing.T, s *site, p *page) {
	s.status.Store(http.StatusServiceUnavailable)
	id := s.send(200, "invoices?ack=persisted", "[1,2,3]")
	p.shows("tr", "invoices", "billing", "paused3", "503")
	p.shows("#alerts", "A destination is paused")
	p.check("destinations")

	p.visit("requests?id=" + id)
	p.shows("tr", "invoices", "pending")
	s.status.Store(http.StatusOK)
	p.shows("tr", "invoices", "delivered")
}

func testGateways(t *testing.T, s *site, p *page) {
	p.shows("tr", "tail", "file", "logs.app", "running02")
	p.press("td button", "Pause")
	p.shows("tr", "tail", "paused")
	require.Contains(t, s.call(200, http.MethodGet, "/v1/gateways", ""), `"paused"`)
	p.check("gateways")
	p.idle()
	p.do(chromedp.KeyEvent(kb.Enter)) // the focus has passed to Resume
	p.shows("tr", "tail", "running")
}

func testIngestors(t *testing.T, s *site, p *page) {
	p.shows("tr", "invoices", "billing", "config")
	p.press("button", "Add an ingestor")
	p.enter("[name=name]", "audit")
	p.enter("[name=stream]", "audit*")
	p.choose("[name=format]", "json")
	p.enter("[name=steps]", script(`[{"set": {"path": "data.n", "value": 9007199254740993}}, {"set": {"path": "data.s", "value": %s}}]`, markup))
	p.enter("[name=transport]", "nowhere")
	p.press("dialog button", "Add")
	p.shows("dialog .notice", "nowhere")
	p.check("ingestor-form")
	p.enter("[name=transport]", "local")
	p.press("dialog button", "Add")
	p.shows("tr", "audit*", "set → set", "catalog")
	s.send(200, "audit", "{}")
	require.Contains(t, s.call(200, http.MethodGet, "/v1/streams/audit/records", ""), `"n":9007199254740993`)
	p.check("ingestors")

	p.press("td button", "audit")
	p.shows("dialog", "9007199254740993")
	p.closeDialog()
	p.press("td button", "Remove")
	p.press("dialog button", "Remove")
	p.lacks("td", "audit")
	s.send(404, "audit", "{}")
}

func testSchemas(_ *testing.T, s *site, p *page) {
	const schema = `{"type":"record","name":"Payment","fields":[{"name":"id","type":"long","doc":%s}%s]}`
	doc := script("%s", markup)
	s.addSchema("payments-value", fmt.Sprintf(schema, doc, ""))
	s.addSchema("payments-value", fmt.Sprintf(schema, doc, `,{"name":"limit","type":"long","default":9223372036854775807}`))
	p.visit("schemas?subject=orders-value")
	p.shows("tr", "items", "array<record Item>")
	p.check("schemas")
	p.press(".menu a", "payments-value")
	p.shows("tr", "limit", "9223372036854775807")
	p.shows("td", markup)
	p.check("schema-versions")
	p.press(".versions a", "v1")
	p.shows("[aria-current]", "v1")
	p.lacks("td", "limit")
}

func testRecords(t *testing.T, s *site, p *page) {
	s.addSchema("ledger-value", `{"type":"record","name":"Entry","fields":[{"name":"id","type":"long"},{"name":"note","type":"string"},
		{"name":"amount","type":{"type":"bytes","logicalType":"decimal","precision":30,"scale":10}}]}`)
	s.send(200, "ledger", strings.Repeat(`{"id":1,"note":"a, [b]: {c} \\\"","amount":2.5}`, 1234))
	s.send(200, "ledger?key="+url.QueryEscape(markup), script(`{"id":-9223372036854775807,"note":%s,"amount":12345678901234567890.0123456789}`, markup))

	p.lacks(".empty", "Loading") // the view rewrites the address as it loads
	p.visit("records?stream=ledger")
	p.shows("tr", "1234", markup, "-9223372036854775807", "12345678901234567890.0123456789")
	p.shows("td", `"note":"a, [b]: {c} \\\"","amount"`)
	p.check("records")
	p.press("tr:last-child button", "Open")
	p.shows("dialog", `"id": -9223372036854775807,`, "12345678901234567890.0123456789", "headgate-id")
	p.check("record")
	p.closeDialog()

	const firstOffset = `document.querySelector("td:nth-child(2)")?.textContent === %s`
	p.press("button", "Oldest")
	p.until(firstOffset, "0")
	p.press("button", "Later")
	p.until(firstOffset, "50")
	p.enter("[name=partition]", "1")
	p.do(chromedp.KeyEvent(kb.Enter))
	p.shows(".empty", "No records here")
	require.Contains(t, eval[string](p, "location.hash"), "partition=1")
}

func testDeadLetters(t *testing.T, s *site, p *page) {
	s.addSchema("stock-value", `{"type":"record","name":"Stock","fields":[{"name":"n","type":"int"}]}`)
	s.send(207, "stock?on_invalid=skip", script(`[{"n":1}, {"n":9007199254740993}, {"n":%s}, {"n":true}]`, markup))
	p.enter("[name=stream]", "stock")
	p.do(chromedp.KeyEvent(kb.Enter))
	p.shows("tr", "stock", `{"n":9007199254740993}`)
	p.shows("tr", "wrong_type", "<img id=injected")
	p.check("dead-letters")

	p.press("tr:last-child button", "Drop")
	p.shows("dialog", "Drop 1 dead letter?")
	p.press("dialog button", "Drop")
	p.lacks("td", `{"n":true}`)

	s.addSchema("stock-value", `{"type":"record","name":"Stock","fields":[{"name":"n","type":"long"}]}`)
	p.press("button", "Replay all")
	p.shows("dialog", "Replay 2 dead letters?")
	p.press("dialog button", "Replay")
	p.shows(".notice", "Replayed 1 dead letter.", "Kept 1")
	p.check("replayed")
	s.awaitDelivery() // a replay waits only for the journal
	require.Contains(t, s.call(200, http.MethodGet, "/v1/streams/stock/records", ""), "9007199254740993")

	p.press("button", "Drop all")
	p.press("dialog button", "Cancel")
	p.lacks("dialog", "")
	require.Equal(t, 1, strings.Count(s.call(200, http.MethodGet, "/v1/dead-letters?stream=stock", ""), "\n"))
}

func testSend(t *testing.T, s *site, p *page) {
	s.addSchema("trips-value", `{"type":"record","name":"Trip","fields":[{"name":"id","type":"long"},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"by","type":["null",{"type":"enum","name":"By","symbols":["bus"]}]}]}`)
	p.visit("send?stream=trips")
	p.until(`document.querySelector("textarea").value.includes("bus")`)
	p.press("button", "Validate only")
	p.shows(".verdict", "valid", "HTTP 200")
	p.shows(".json", `"by": "bus"`)
	require.Empty(t, s.call(200, http.MethodGet, "/v1/streams/trips/records", ""))

	p.enter("textarea", `{"id": "seven", "at": 0}`)
	p.press("button", "Send")
	p.shows(".verdict", "invalid", "HTTP 422")
	p.shows("tr", "id", "seven")
	p.check("send")

	p.enter("textarea", `{"id": 9007199254740993, "at": 0}`)
	p.press("button", "Send")
	p.shows(".verdict", "produced")
	require.Contains(t, s.call(200, http.MethodGet, "/v1/streams/trips/records", ""), "9007199254740993")
	p.press("a", "See its timeline")
	p.shows("tr", "RecordProduced")
}
