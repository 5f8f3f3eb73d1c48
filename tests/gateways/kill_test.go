package gateways

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"headgate/protocol"
	"headgate/tests/history"
	"headgate/tests/rig"
)

// killOften feeds the source, and kills the server at a random moment soon after its gateway has
// begun on each helping of rows.
func (s *server) killOften(kills, rows int, put func(keys, rows []string)) {
	s.Start()
	for range kills {
		taken := s.await(func(protocol.GatewayStatus) bool { return true }).Events
		s.feed(rows/2+s.random.IntN(rows), put)
		s.await(func(g protocol.GatewayStatus) bool { return g.Events > taken })
		s.feed(1+s.random.IntN(rows), put)
		<-time.After(time.Duration(s.random.IntN(8000)) * time.Microsecond) // picks the moment, and awaits nothing
		s.Restart()
	}
}

func TestFileIsTakenExactlyOnce(t *testing.T) {
	s := newServer(t, `
gateways:
  - {name: g, kind: file, path: in.jsonl, follow: true, poll: 2ms, stream: out}`)
	s.append("in.jsonl")
	s.killOften(8, 6000, func(_, rows []string) { s.append("in.jsonl", rows...) })
	s.verify(history.ExactlyOnce)
}

func TestRotatedFilesAreTakenExactlyOnce(t *testing.T) {
	s := newServer(t, `
gateways:
  - {name: g, kind: file, path: "in*.jsonl", follow: true, poll: 2ms, stream: out}`)
	rotations := 0
	s.killOften(6, 3000, func(_, rows []string) {
		s.append("in.jsonl", rows...)
		rotations++
		require.NoError(t, os.Rename(filepath.Join(s.Dir, "in.jsonl"), filepath.Join(s.Dir, fmt.Sprintf("in.%03d.jsonl", rotations))))
	})
	s.verify(history.ExactlyOnce)
}

func (s *server) post(_, rows []string) {
	s.call("POST", "/v1/ingest/in?ack=persisted", strings.Join(rows, "\n"))
}

func TestLocalStreamIsTakenExactlyOnce(t *testing.T) {
	s := newServer(t, `
gateways:
  - {name: g, kind: stream, source: in, stream: out}`)
	s.killOften(6, 3000, s.post)
	s.verify(history.ExactlyOnce)
}

func TestKafkaSources(t *testing.T) {
	cluster := rig.Kafka(t, rig.KafkaProperties("group.min.session.timeout.ms=500"))
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Brokers()...))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	const config = `
catalog: {topic: %[2]s.catalog}
transports:
  kafka: {kind: kafka, brokers: [%[1]q]}
ingestors:
  - {name: in, match: {stream: in}, destination: %[2]s.in}
  - {name: out, match: {stream: out}, destination: %[2]s.out}
gateways:
  - {name: g, stream: out, %[3]s}`
	topic := `kind: kafka, brokers: ["` + cluster.Brokers()[0] + `"], topic: `
	for _, c := range []struct {
		name, gateway string
		avro          bool // the rows go in over HTTP, and so are Avro
		promise       history.Promise
	}{
		{"owner", topic + "owner.in", false, history.ExactlyOnce},
		{"group", topic + "group.in, group: g, session_timeout: 1s", true, history.AtLeastOnce},
		{"stream", "kind: stream, source: in", true, history.ExactlyOnce},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			cluster.CreateTopic(t, c.name+".in", 3)
			cluster.CreateTopic(t, c.name+".out", 2)
			s := newServer(t, config, cluster.Brokers()[0], c.name, c.gateway)
			s.killOften(4, 2000, func(keys, rows []string) {
				if c.avro {
					s.post(keys, rows)
					return
				}
				records := make([]*kgo.Record, len(rows))
				for i := range rows {
					records[i] = &kgo.Record{Topic: c.name + ".in", Key: []byte(keys[i]), Value: []byte(rows[i])}
				}
				require.NoError(t, client.ProduceSync(t.Context(), records...).FirstErr())
			})
			s.verify(c.promise)
		})
	}
}

// The rows go from one JMS queue to another, through the transport, and from there to the stream.
func TestJMSIsTakenAtLeastOnce(t *testing.T) {
	broker := rig.ActiveMQ(t)
	s := newServer(t, `
transports:
  jms: {kind: amqp, url: %[1]q}
ingestors:
  - {name: relay, match: {stream: in}, transport: jms, destination: relayed}
gateways:
  - {name: second, kind: amqp, url: %[1]q, queue: "relayed?consumer.exclusive=true", stream: out}
  - {name: first, kind: amqp, url: %[1]q, queue: "rows?consumer.exclusive=true", stream: in}`, broker.URL)
	s.killOften(4, 200, func(_, rows []string) {
		messages := make([]rig.JMSMessage, len(rows))
		for i, row := range rows {
			messages[i].Text = row
		}
		broker.Send(t, "rows", messages...)
	})
	s.verify(history.AtLeastOnce)
}
