package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/history"
	"headgate/tests/rig"
)

func registration(schema string) string {
	text, _ := json.Marshal(map[string]string{"schema": schema}) // holds only strings
	return string(text)
}

func TestThreeNodesBehindNginx(t *testing.T) {
	kafka := rig.Kafka(t, rig.KafkaProperties("group.min.session.timeout.ms=500"))
	for _, topic := range []string{"replicated", "persisted", "keyed", "journaled", "copy"} {
		kafka.CreateTopic(t, topic, 3)
	}
	var nodes []*rig.Server
	for _, name := range []string{"a", "b", "c"} {
		nodes = append(nodes, rig.NewServer(t, tokens+fmt.Sprintf(`
peers: ["${A}", "${B}", "${C}"]
peer_grace: 1h
transports:
  kafka: {kind: kafka, brokers: [%[1]q]}
gateways:
  - {name: g, kind: kafka, brokers: [%[1]q], topic: persisted, group: g, session_timeout: 2s, stream: copy}`, kafka.Brokers()[0]), "--node", name))
	}
	a, b, c := nodes[0], nodes[1], nodes[2]
	for _, n := range nodes {
		n.Env = []string{"A=" + a.URL, "B=" + b.URL, "C=" + c.URL}
		n.Start()
	}
	balancer := startNginx(t, nodes)
	for _, n := range nodes {
		awaitPeers(t, n.URL)
	}
	registerAtOnce(t, a, b, c)
	shareAnIngestor(t, nodes)

	senders := []*sender{
		{stream: "replicated", ack: protocol.Replicated},
		{stream: "persisted", ack: protocol.Persisted},
		{stream: "keyed", ack: protocol.Replicated, retries: true},
		{stream: "journaled", ack: protocol.Persisted, retries: true},
	}
	for _, stream := range []string{"replicated", "persisted", "keyed", "journaled", "copy"} {
		awaitOK(t, balancer, "POST /registry/subjects/"+stream+"-value/versions", registration(rowSchema))
	}
	for _, n := range nodes { // a node that is behind may tell a sender that there is no schema
		awaitOK(t, n.URL, "GET /registry/subjects/copy-value/versions/latest", "")
	}
	stop := sendAll(t, balancer, senders)
	eventually(t, func(e *assert.CollectT) {
		r, err := try(t.Context(), balancer, "GET /v1/gateways", "")
		require.NoError(e, err)
		var gateways []protocol.GatewayStatus
		require.NoError(e, json.Unmarshal([]byte(r.body), &gateways), r.body)
		require.Len(e, gateways, 3)
		for _, g := range gateways {
			require.Positive(e, g.Events, "the group shares the topic with %s", g.Node)
		}
	})

	t.Log("killing a node and bringing it back")
	for i, n := range []*rig.Server{b, a} {
		n.Kill()
		awaitProgress(t, senders[:2])
		awaitPeers(t, balancer, []string{"b", "a"}[i])
		n.Start()
		awaitPeers(t, n.URL)
		awaitProgress(t, senders)
	}

	t.Log("restarting each node")
	for _, n := range nodes {
		require.Zero(t, n.Stop())
		awaitProgress(t, senders[:2])
		n.Start()
		awaitPeers(t, n.URL)
		awaitProgress(t, senders)
	}

	t.Log("draining a node and removing it")
	do(t, 202, c.URL, "POST /v1/drain", "")
	require.Zero(t, c.Wait().ExitCode())
	awaitProgress(t, senders[:2])
	awaitPeers(t, balancer, "c")
	// The others forget it in one more round of restarts. Its keys have waited until now.
	for _, n := range nodes[:2] {
		require.Zero(t, n.Stop())
		n.Env[2] = "C=" + n.URL
		n.Start()
	}
	awaitPeers(t, balancer)
	awaitProgress(t, senders)
	stop()

	for _, s := range senders {
		verify(t, balancer, s.stream, &s.history, history.ExactlyOnce)
	}
	verify(t, balancer, "copy", &senders[1].history, history.AtLeastOnce)
	require.Empty(t, do(t, 200, balancer, "GET /v1/dead-letters", "").body)
	for _, n := range nodes {
		require.NotContains(t, n.Log(), "secret-")
	}
}

// registerAtOnce has two nodes register different schemas at the same time, and a third say what
// each id means.
func registerAtOnce(t *testing.T, a, b, c *rig.Server) {
	// The third must have reached the catalog, whose topic may still be in the making.
	awaitOK(t, c.URL, "POST /registry/subjects/first-value/versions", registration(rowSchema))
	replies := make([]reply, 8)
	var registering sync.WaitGroup
	for i := range replies {
		registering.Go(func() {
			schema := strings.Replace(rowSchema, "Row", fmt.Sprint("Row", i), 1)
			eventually(t, func(e *assert.CollectT) {
				replies[i], _ = try(t.Context(), []*rig.Server{a, b}[i%2].URL, fmt.Sprintf("POST /registry/subjects/s%d-value/versions", i), registration(schema))
				assert.Equal(e, http.StatusOK, replies[i].status, replies[i].body)
			})
		})
	}
	registering.Wait()
	for i, r := range replies {
		for _, n := range []*rig.Server{c, b, a} {
			path := fmt.Sprint("/registry/schemas/ids/", decode[struct{ ID int }](t, r).ID)
			require.Contains(t, get[struct{ Schema string }](t, n.URL, path).Schema, fmt.Sprintf(`"Row%d"`, i))
		}
	}
}

func shareAnIngestor(t *testing.T, nodes []*rig.Server) {
	do(t, 201, nodes[0].URL, "PUT /v1/ingestors/notes", `{"match":{"stream":"notes"},"format":"json","transport":"local"}`)
	for _, n := range nodes {
		eventually(t, func(e *assert.CollectT) {
			r, err := try(t.Context(), n.URL, "POST /v1/ingest/notes", `{"any":"thing"}`)
			require.NoError(e, err)
			require.Contains(e, r.body, `"notes":{"outcome":"produced"`)
		})
	}
}
