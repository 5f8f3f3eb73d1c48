package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/history"
	"headgate/tests/rig"
)

// server is the binary, with the schema of rows for each of its streams.
type server struct {
	*rig.Server
	client *http.Client
}

func serve(t *testing.T, config string, streams ...string) *server {
	s := &server{
		Server: rig.NewServer(t, "schemas: {dir: ./schemas}\ndefaults: {timeout: 2m}\n"+config),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
	}
	t.Cleanup(s.client.CloseIdleConnections)
	require.NoError(t, os.Mkdir(filepath.Join(s.Dir, "schemas"), 0o700))
	for _, stream := range streams {
		require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "schemas", stream+".avsc"), []byte(rowSchema), 0o600))
	}
	s.Start()
	return s
}

// kafkaAt declares the transport "kafka". Each server has a catalog of its own.
func kafkaAt(brokers []string, catalog string) string {
	return fmt.Sprintf("catalog: {topic: _headgate_%s}\ntransports:\n  kafka: {kind: kafka, brokers: [%s]}\n", catalog, strings.Join(brokers, ", "))
}

type reply struct {
	status  int
	length  int
	Outcome protocol.Outcome
	Errors  []protocol.Problem
}

func (s *server) ingest(ctx context.Context, target string, header http.Header, body []byte) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL+"/v1/ingest/"+target, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := s.client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()

	text, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{}, err
	}
	r := reply{status: response.StatusCode, length: len(text)}
	err = json.Unmarshal(text, &r)
	return r, err
}

func (s *server) deliver(ctx context.Context, p *parcel, query string) (reply, error) {
	header := http.Header{}
	if p.idempotency != "" {
		header.Set("Idempotency-Key", p.idempotency)
	}
	return s.ingest(ctx, fmt.Sprintf("%s?key_path=k&ack=%s%s", p.stream, p.ack, query), header, bytes.Join(p.rows, []byte("\n")))
}

// post has a short timeout, so that requests run out of time while a fault lasts.
func (s *server) post(ctx context.Context, p *parcel) protocol.Outcome {
	return outcomeOf(s.deliver(ctx, p, "&timeout=1500ms"))
}

// postPatiently is for a request that must be taken, however busy the machine is.
func (s *server) postPatiently(ctx context.Context, p *parcel) protocol.Outcome {
	return outcomeOf(s.deliver(ctx, p, ""))
}

func outcomeOf(r reply, err error) protocol.Outcome {
	if err != nil {
		return protocol.Unknown
	}
	return r.Outcome
}

func (s *server) open(t *testing.T, method, path string) io.ReadCloser {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, nil)
	require.NoError(t, err)
	response, err := s.client.Do(request)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s %s", method, path)
	return response.Body
}

// fetch visits each JSON value of a reply.
func fetch[T any](t *testing.T, s *server, method, path string, visit func(T)) {
	t.Helper()
	body := s.open(t, method, path)
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var value T
		err := decoder.Decode(&value)
		if err == io.EOF {
			return
		}
		require.NoError(t, err)
		visit(value)
	}
}

func (s *server) destination(t *testing.T, name string) (found protocol.DestinationStatus) {
	t.Helper()
	fetch(t, s, http.MethodGet, "/v1/transports", func(all []protocol.DestinationStatus) {
		for _, status := range all {
			if status.Destination == name {
				found = status
			}
		}
	})
	return found
}

func (s *server) awaitDrained(t *testing.T, name string) {
	t.Helper()
	await(t, func() error {
		status := s.destination(t, name)
		return unless(status.Backlog == 0 && status.LastError == "", "%+v", status)
	})
}

// finish has the server deliver all that it has taken, even from senders that have hung up.
func (s *server) finish(t *testing.T) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/v1/drain", nil)
	require.NoError(t, err)
	response, err := s.client.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Less(t, response.StatusCode, 300)
	require.Zero(t, s.awaitExit(t))
}

func (s *server) awaitExit(t *testing.T) (status int) {
	t.Helper()
	await(t, func() error {
		select {
		case <-s.Exited():
			return nil
		default:
			return fmt.Errorf("%s is still running", s.URL)
		}
	})
	return s.Wait().ExitCode()
}

func (s *server) stored(t *testing.T, stream string) (ids []history.ID) {
	t.Helper()
	fetch(t, s, http.MethodGet, "/v1/streams/"+stream+"/records", func(r struct{ Value row }) { ids = append(ids, r.Value.N) })
	return ids
}

// peakMemory returns the most bytes that the process has had resident.
func (s *server) peakMemory(t *testing.T) int64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Pid()))
	if err != nil {
		rig.Missing(t, "Linux's /proc")
	}
	return int64(number(t, `VmHWM:\s+(\d+) kB`, status)) << 10
}

func (s *server) metric(t *testing.T, name string) float64 {
	t.Helper()
	body := s.open(t, http.MethodGet, "/metrics")
	defer body.Close()
	text, err := io.ReadAll(body)
	require.NoError(t, err)
	return number(t, `(?m)^`+name+` (\S+)$`, text)
}

func number(t *testing.T, pattern string, text []byte) float64 {
	t.Helper()
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	require.NotNil(t, match, pattern)
	n, err := strconv.ParseFloat(string(match[1]), 64)
	require.NoError(t, err)
	return n
}

// inTopic reads a topic with a client of its own, one partition after another.
func inTopic(t *testing.T, cluster *rig.Cluster, topic string) (ids []history.ID) {
	t.Helper()
	config := sarama.NewConfig()
	config.Metadata.AllowAutoTopicCreation, config.Consumer.MaxWaitTime = false, 100*time.Millisecond
	client, err := sarama.NewClient(cluster.Brokers(), config)
	require.NoError(t, err)
	defer client.Close()
	consumer, err := sarama.NewConsumerFromClient(client)
	require.NoError(t, err)
	partitions, err := client.Partitions(topic)
	require.NoError(t, err)
	for _, partition := range partitions {
		var end int64
		var reader sarama.PartitionConsumer
		await(t, func() (err error) { // a leader may be changing
			_ = client.RefreshMetadata(topic)
			if end, err = client.GetOffset(topic, partition, sarama.OffsetNewest); err == nil {
				reader, err = consumer.ConsumePartition(topic, partition, 0)
			}
			return err
		})
		for next := int64(0); next < end; {
			message := <-reader.Messages()
			n, _ := binary.Varint(message.Value[5:]) // the first field, after the framing
			ids, next = append(ids, history.ID(n)), message.Offset+1
		}
		require.NoError(t, reader.Close())
	}
	return ids
}
