package registry

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/errgroup"

	"headgate/tests/rig"
)

func (c cluster) testRacingNodes(t *testing.T) {
	nodes := []node{c.serve(t, "catalog-race"), c.serve(t, "catalog-race")}
	ids := make([]int, 60)
	text := func(i int) string { return recordWith(fmt.Sprint("f", i)) }
	var group errgroup.Group
	group.SetLimit(8) // a change's time runs while it waits for those before it
	for i := range ids {
		group.Go(func() (err error) {
			ids[i], err = nodes[i%2].registry.RegisterSchema(t.Context(), fmt.Sprintf("race%d-value", i%3), sr.Schema{Schema: text(i)}, -1, -1)
			return err
		})
	}
	require.NoError(t, group.Wait())
	for i, id := range ids {
		require.Equal(t, text(i), nodes[0].schemaText(id))
		require.Equal(t, text(i), nodes[1].schemaText(id))
	}
	require.Equal(t, nodes[0].call(http.StatusOK, http.MethodGet, "/registry/schemas", ""), nodes[1].call(http.StatusOK, http.MethodGet, "/registry/schemas", ""))

	for i := range 5 {
		nodes[0].register("fresh-value", text(i))
		nodes[1].send(http.StatusOK, "fresh", fmt.Sprintf(`{"f%d":1}`, i))
	}
	nodes[0].call(http.StatusCreated, http.MethodPut, "/v1/ingestors/logs", `{"match":{"stream":"logs"},"format":"json"}`)
	nodes[1].call(http.StatusOK, http.MethodPut, "/v1/ingestors/logs", `{"match":{"stream":"logs"},"format":"text"}`)
}

func (c cluster) testMoveMismatchAndGap(t *testing.T) {
	const topic = "catalog-move"
	// beginAlone gives a node a catalog of its own, and stops it.
	beginAlone := func(field string) node {
		n := c.prepare(t, topic)
		withKafka := n.Args
		n.Args = nil
		n.Start()
		require.Equal(t, 1, n.register("moved-value", recordWith(field)))
		require.Equal(t, 2, n.register("other-value", `"int"`))
		require.Zero(t, n.Stop())
		n.Args = withKafka
		return n
	}
	first, stranger := beginAlone("a"), beginAlone("b")
	first.Start()
	first.awaitCatalog()
	second := c.serve(t, topic)
	require.Equal(t, recordWith("a"), second.schemaText(1))
	require.Regexp(t, "belongs to catalog .* empty data directory", stranger.refusesToStart())

	first.Kill()
	second.Kill()
	c.Admin(t, func(admin sarama.ClusterAdmin) error { return admin.DeleteRecords(topic, map[int32]int64{0: 1}) })
	require.Regexp(t, "has a gap.*delete the topic", second.refusesToStart())
	c.DeleteTopic(t, topic)
	second.Start()
	second.awaitCatalog()
	require.Equal(t, recordWith("a"), c.serve(t, topic).schemaText(1), "the remedy works")

	c.CreateTopic(t, "catalog-trimmed", 1, "retention.ms=60000")
	require.Contains(t, c.prepare(t, "catalog-trimmed").refusesToStart(), "--add-config retention.ms=-1")
}

func (c cluster) testOutage(t *testing.T) {
	const topic = "catalog-outage"
	old := c.serve(t, topic, "kept", recordWith("a"))
	stranger := c.serve(t, "catalog-elsewhere", "strange", recordWith("z"))
	c.CreateTopic(t, "strange", 1)
	c.Node(0).Kill()

	old.Restart()
	fresh := c.prepare(t, topic, "kept", recordWith("a"), "added", recordWith("b"))
	fresh.Start()
	old.send(http.StatusOK, "kept?ack=persisted", `{"a":1}`)
	fresh.send(http.StatusOK, "kept?ack=persisted", `{"a":1}`)
	fresh.send(http.StatusOK, "added?ack=persisted", `{"b":1}`)
	fresh.Restart()
	old.send(http.StatusServiceUnavailable, "added?ack=persisted", `{"b":1}`)
	old.call(http.StatusServiceUnavailable, http.MethodPost, "/registry/subjects/new/versions", `{"schema":"\"int\""}`)
	old.call(http.StatusServiceUnavailable, http.MethodPut, "/v1/ingestors/logs", `{"format":"json"}`)
	require.Equal(t, 1, old.register("kept-value", recordWith("a")))

	// This node is pointed at a catalog in which its id 1 means something else.
	require.NoError(t, os.WriteFile(filepath.Join(stranger.Dir, "headgate.yaml"), []byte("catalog: {topic: "+topic+"}"), 0o600))
	stranger.Restart()
	stranger.send(http.StatusOK, "strange?ack=persisted", `{"z":1}`)

	c.Start(t, 0)
	witness := c.serve(t, topic)
	for stream, want := range map[string][]string{"kept": {recordWith("a"), recordWith("a")}, "added": {recordWith("b")}} {
		for i, value := range c.consume(t, stream, len(want)) {
			id, _ := unframe(t, value)
			require.Equal(t, want[i], witness.schemaText(id))
		}
	}
	require.Equal(t, "[1]\n", witness.call(http.StatusOK, http.MethodGet, "/registry/subjects/kept-value/versions", ""))

	select {
	case <-stranger.Exited():
	case <-time.After(patience):
		require.Fail(t, "the node with another catalog is still running")
	}
	require.Contains(t, stranger.Log(), "belongs to catalog")
	require.Empty(t, witness.call(http.StatusOK, http.MethodGet, "/v1/streams/strange/records", ""))
}

func (c cluster) testAnotherRegistry(t *testing.T) {
	c.CreateTopic(t, "_schemas", 1)
	require.Regexp(t, "_schemas.*--registry URL.*ignore_schemas_topic", c.prepare(t, "catalog-beside").refusesToStart())

	own := wrap(t, rig.Serve(t, "catalog: {topic: catalog-beside, ignore_schemas_topic: true}", "--kafka", c.brokers()))
	own.awaitCatalog()
	require.Equal(t, 1, own.register("beside-value", `"int"`))
	wrap(t, rig.Serve(t, "", "--kafka", c.brokers(), "--registry", own.URL+"/registry")).send(http.StatusOK, "beside", "1")
}
