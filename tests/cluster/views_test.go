package cluster

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headgate"
	"headgate/api"
	"headgate/api/client"
	"headgate/protocol"
	"headgate/tests/rig"
)

func nodesOf[T any](items []T, node func(T) string) (names string) {
	for _, item := range items {
		names += node(item)
	}
	return names
}

func TestAnyNodeAnswersForRequests(t *testing.T) {
	a, b, c := startNodes(t, "")
	hidden := send(t, 200, b.url, "rows?token=secret-sender", row).ID.String()
	send(t, 200, a.url, "rows", row)
	last := send(t, 200, c.url, "web", row).ID.String()

	report := get[protocol.Report](t, a.url, "/v1/requests/"+hidden+"?token=secret-sender&wait=1s")
	require.Equal(t, "b", report.Node)
	require.NotEmpty(t, report.Timeline)
	do(t, 404, a.url, "GET /v1/requests/"+hidden+"?token=secret-web", "")
	do(t, 404, a.url, "GET /v1/requests/"+last+"?token=secret-sender", "")
	do(t, 404, a.url, "GET /v1/requests/"+hidden+"?local=true", "")
	for query, want := range map[string]string{"": "cab", "limit=2": "ca", "local=true": "a", "stream=rows": "ab", "token=secret-web": "c"} {
		reports := get[[]protocol.Report](t, a.url, "/v1/requests?"+query)
		require.Equal(t, want, nodesOf(reports, func(r protocol.Report) string { return r.Node }), query)
	}

	c.stop()
	require.Equal(t, "c", do(t, 200, a.url, "GET /v1/requests", "").unanswered)
	require.Equal(t, "c", do(t, 503, a.url, "GET /v1/requests/"+last, "").unanswered)
	do(t, 200, a.url, "GET /v1/requests/"+hidden, "")
}

func TestStatusAndGatewaysCoverAllNodes(t *testing.T) {
	a, b, c := startNodes(t, "gateways: [{name: g, kind: file, path: in.jsonl, follow: true, stream: rows, node: c}]")
	send(t, 200, a.url, "web", row)
	send(t, 200, b.url, "rows", row)
	send(t, 200, c.url, "rows", row)
	status := get[client.Status](t, b.url, "/v1/status")
	require.Equal(t, "b", status.Node)
	require.Equal(t, "abc", nodesOf(status.Nodes, func(n protocol.NodeStatus) string { return n.Node }))
	nodeOf := func(d protocol.DestinationStatus) string { return d.Node }
	require.Equal(t, "abc", nodesOf(status.Destinations, nodeOf))
	require.Equal(t, "abc", nodesOf(get[[]protocol.DestinationStatus](t, c.url, "/v1/transports"), nodeOf))
	require.Equal(t, "a", nodesOf(get[[]protocol.DestinationStatus](t, c.url, "/v1/transports?token=secret-web"), nodeOf))

	do(t, 404, a.url, "POST /v1/gateways/g/pause?token=secret-web", "")
	do(t, 403, a.url, "POST /v1/gateways/g/pause?token=secret-sender", "")
	require.Equal(t, "paused", decode[protocol.GatewayStatus](t, do(t, 200, a.url, "POST /v1/gateways/g/pause", "")).State)
	require.Equal(t, "paused", get[[]protocol.GatewayStatus](t, b.url, "/v1/gateways")[0].State)
	a.run(0, "gateway resume g")
	require.Equal(t, "running", get[client.Status](t, a.url, "/v1/status").Gateways[0].State)

	c.stop()
	require.Equal(t, []string{"c"}, get[client.Status](t, a.url, "/v1/status").Unanswered)
	require.Equal(t, "c", do(t, 503, a.url, "POST /v1/gateways/g/pause", "").unanswered)
	require.Regexp(t, "a is ready.*\nb is ready.*\nc did not answer: ", a.run(1, "status"))
}

func TestWatchCoversAllNodesAsTheyComeAndGo(t *testing.T) {
	a, b, c := startNodes(t, "")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, a.url+"/v1/watch?token=secret-web", nil)
	require.NoError(t, err)
	response, err := caller.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	next := func() string {
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				return data
			}
		}
		return "the end"
	}
	for _, n := range []*node{b, a, c} {
		send(t, 422, n.url, "rows", "{}")
		require.Contains(t, send(t, 422, n.url, "web", "{}").ID.String(), decode[protocol.Report](t, reply{body: next()}).ID.String())
	}
	c.stop()
	require.JSONEq(t, `{"unanswered":["c"]}`, next())
	watcher := rig.Start(t, a.command("watch"))
	eventually(t, func(e *assert.CollectT) { assert.Contains(e, watcher.Log(), "do not answer: c") })
	c.start()
	require.JSONEq(t, `{"unanswered":[]}`, next())
	eventually(t, func(e *assert.CollectT) { assert.Contains(e, watcher.Log(), "every node answers again") })
	id := send(t, 422, c.url, "web", "{}").ID.String()
	require.Contains(t, next(), id)
	eventually(t, func(e *assert.CollectT) { assert.Contains(e, watcher.Log(), id) })
}

func TestDeadLettersCoverAllNodes(t *testing.T) {
	a, b, c := startNodes(t, "")
	var requests []protocol.ID
	for i, n := range []*node{c, a, b, a, c, b} {
		report := send(t, 207, n.url, []string{"rows", "web"}[i%2]+"?on_invalid=skip", row+" {}")
		requests = append(requests, report.ID)
	}
	list := func(query string) (ids []string) {
		for line := range strings.Lines(do(t, 200, a.url, "GET /v1/dead-letters?"+query, "").body) {
			ids = append(ids, decode[struct{ Metadata struct{ Request string } }](t, reply{body: line}).Metadata.Request)
		}
		return ids
	}
	all := list("")
	require.Len(t, all, len(requests))
	require.IsIncreasing(t, all)
	require.Equal(t, all[:4], list("limit=4"))
	require.Len(t, list("token=secret-web"), 3)
	require.Len(t, list("local=true"), 2)
	require.Equal(t, []string{requests[0].String()}, list("id="+requests[0].String()))

	change := func(call string) protocol.DeadLetterResult {
		return decode[protocol.DeadLetterResult](t, do(t, 200, a.url, call, ""))
	}
	do(t, 400, a.url, "DELETE /v1/dead-letters", "")
	require.Equal(t, 6, change("DELETE /v1/dead-letters?dry_run=true").Matched)
	require.Equal(t, 6, change("POST /v1/dead-letters/replay?all=true").Failed)
	require.Equal(t, 3, change("DELETE /v1/dead-letters?all=true&token=secret-web").Dropped)

	c.stop()
	require.Contains(t, a.run(1, "dead-letters list"), "did not answer: c")
	require.Equal(t, protocol.DeadLetterResult{Matched: 1, Dropped: 1, Unanswered: []string{"c"}}, change("DELETE /v1/dead-letters?all=true"))
	a.run(0, "dead-letters list --local")
}

func TestPeerRoutesAndTokensAreApart(t *testing.T) {
	a, _, _ := startNodes(t, "")
	do(t, 401, a.url, "GET /peer/v1/status", "")
	do(t, 401, a.url, "POST /peer/v1/submit?token="+peerToken, "")
	do(t, 401, a.url, "GET /v1/status?token="+peerToken, "")

	config := headgate.DefaultConfig()
	config.Peers = []string{"nodes.internal"}
	require.ErrorContains(t, headgate.Check(config, nil), "peer_token: peers need a secret")
	config.PeerToken, config.Tokens = "same", []api.Token{{Name: "t", Token: "same", Can: []api.Scope{api.CanRead}}}
	require.ErrorContains(t, headgate.Check(config, nil), "peer_token: is also the secret of a token")
}
