// Package registry tests Headgate's catalog and schema registry from outside: real servers on a
// real Kafka, used by unmodified clients.
package registry

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"headgate/tests/rig"
)

const patience = 90 * time.Second

// TestOnKafka shares one broker, since starting it takes longer than any of the parts. The last
// two change the cluster.
func TestOnKafka(t *testing.T) {
	kafka := cluster{rig.Kafka(t)}
	t.Run("confluent-kafka", kafka.testConfluentClient)
	t.Run("franz-go", kafka.testFranzClient)
	t.Run("outside registry", kafka.testOutsideRegistry)
	t.Run("two nodes at once", kafka.testRacingNodes)
	t.Run("move, mismatch and gap", kafka.testMoveMismatchAndGap)
	t.Run("starts in an outage", kafka.testOutage)
	t.Run("another registry", kafka.testAnotherRegistry)
}

type cluster struct{ *rig.Cluster }

func (c cluster) brokers() string { return strings.Join(c.Brokers(), ",") }

type node struct {
	*rig.Server
	t        *testing.T
	registry *sr.Client
}

// prepare returns a node that has not started, whose catalog is in a topic. Files are pairs of a
// stream and its schema.
func (c cluster) prepare(t *testing.T, topic string, files ...string) node {
	n := wrap(t, rig.NewServer(t, "catalog: {topic: "+topic+"}", "--kafka", c.brokers()))
	for i := 0; i < len(files); i += 2 {
		require.NoError(t, os.WriteFile(filepath.Join(n.Dir, files[i]+".avsc"), []byte(files[i+1]), 0o600))
	}
	n.Args = append(n.Args, "--schemas", n.Dir)
	return n
}

func (c cluster) serve(t *testing.T, topic string, files ...string) node {
	n := c.prepare(t, topic, files...)
	n.Start()
	n.awaitCatalog()
	return n
}

// awaitCatalog waits until the node's catalog is level with its topic. A node starts even if that
// is slow, and meanwhile answers every change with a 503.
func (n node) awaitCatalog() {
	n.t.Helper()
	require.NoError(n.t, n.Await(n.t.Context(), func() error {
		if status, reply := rig.Call(n.t.Context(), http.MethodDelete, n.URL+"/v1/ingestors/absent", ""); status != http.StatusNotFound {
			return fmt.Errorf("%d %s", status, reply)
		}
		return nil
	}))
}

func wrap(t *testing.T, s *rig.Server) node {
	registry, err := sr.NewClient(sr.URLs(s.URL+"/registry"), sr.HTTPClient(&http.Client{Timeout: patience}))
	require.NoError(t, err)
	return node{s, t, registry}
}

// call makes a request that must get a status, and returns the reply.
func (n node) call(status int, method, path, body string) string {
	n.t.Helper()
	return rig.MustCall(n.t, status, method, n.URL+path, body)
}

func (n node) send(status int, stream, record string) string {
	n.t.Helper()
	return n.call(status, http.MethodPost, "/v1/ingest/"+stream, record)
}

func (n node) register(subject, text string) int {
	n.t.Helper()
	id, err := n.registry.RegisterSchema(n.t.Context(), subject, sr.Schema{Schema: text}, -1, -1)
	require.NoError(n.t, err)
	return id
}

func (n node) schemaText(id int) string {
	n.t.Helper()
	schema, err := n.registry.SchemaByID(n.t.Context(), id)
	require.NoError(n.t, err)
	return schema.Schema
}

// refusesToStart returns what the node says as it exits.
func (n node) refusesToStart() string {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	args := append([]string{"serve", "--listen", n.Addr, "--data-dir", n.DataDir}, n.Args...)
	cmd := exec.CommandContext(ctx, rig.Binary(n.t), args...)
	output, err := cmd.CombinedOutput()
	require.Error(n.t, err)
	require.Equal(n.t, 1, cmd.ProcessState.ExitCode(), "%s", output)
	return string(output)
}

// consume returns the first values of a topic.
func (c cluster) consume(t *testing.T, topic string, count int) (values [][]byte) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Brokers()...), kgo.ConsumeTopics(topic),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.MetadataMaxAge(time.Second))
	require.NoError(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for len(values) < count {
		for _, record := range client.PollFetches(ctx).Records() {
			values = append(values, record.Value)
		}
		require.NoError(t, ctx.Err(), "%s has %d of %d records", topic, len(values), count)
	}
	return values
}

func unframe(t *testing.T, value []byte) (id int, body []byte) {
	t.Helper()
	id, body, err := new(sr.ConfluentHeader).DecodeID(value)
	require.NoError(t, err)
	return id, body
}

// recordWith returns a record schema with one int field, which has a default.
func recordWith(field string) string {
	return `{"type":"record","name":"R","fields":[{"name":"` + field + `","type":"int","default":0}]}`
}
