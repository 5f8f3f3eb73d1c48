package faults

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/history"
	"headgate/tests/rig"
)

// TestKafka shares three real brokers, with replication 3 and min.insync.replicas 2, among its
// cases. Each has a server and topics of its own.
func TestKafka(t *testing.T) {
	t.Parallel()
	cluster := rig.Kafka(t, rig.KafkaNodes(3), rig.KafkaSecured(), rig.KafkaProperties("replica.lag.time.max.ms=5000"))
	for _, c := range []struct {
		name string
		run  func(*testing.T, *rig.Cluster)
	}{
		{"ServerKilled", killsWithKafka},
		{"RepliesDropped", repliesDropped},
		{"PartitionsAdded", partitionsAdded},
		{"TopicRecreated", topicRecreated},
		{"AccessDenied", accessDenied},
		{"RecordRefused", recordRefused},
		{"Backlog", backlog},
		{"LeadersKilledAndPaused", leadersFail},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, cluster) })
	}
}

var steadyMix = mix{acks: allAcks, most: 10, pad: 50}

// scene is a server that reaches one topic through a proxy.
type scene struct {
	*server
	cluster *rig.Cluster
	proxy   *proxy
	ledger  *ledger
}

func newScene(t *testing.T, cluster *rig.Cluster, topic string, m mix, others ...string) *scene {
	cluster.CreateTopic(t, topic, 3)
	s := &scene{cluster: cluster, proxy: newProxy(t, cluster.Brokers()), ledger: newLedger(topic, m)}
	s.server = serve(t, kafkaAt(s.proxy.brokers, topic), append(others, topic)...)
	s.confirm(t)
	return s
}

// crowd makes enough topics that they share requests to the brokers, and a ledger for each.
func crowd(t *testing.T, cluster *rig.Cluster, prefix string, m mix) (topics []string, ledgers []*ledger) {
	for i := range 4 {
		topics = append(topics, fmt.Sprint(prefix, "-", i))
		ledgers = append(ledgers, newLedger(topics[i], m))
		cluster.CreateTopic(t, topics[i], 3)
	}
	return topics, ledgers
}

// confirm waits until Kafka has confirmed a request, and so all that were acked before it.
func (s *scene) confirm(t *testing.T) {
	t.Helper()
	await(t, func() error {
		p := s.ledger.pack(protocol.Replicated, "x", "x", "x", "x", "x", "x", "x", "x")
		return unless(s.ledger.send(t.Context(), s.post, p), "Kafka confirms nothing")
	})
}

func (s *scene) verify(t *testing.T) {
	t.Helper()
	s.finish(t)
	s.ledger.verify(t, inTopic(t, s.cluster, s.ledger.stream))
}

func repliesDropped(t *testing.T, cluster *rig.Cluster) {
	s := newScene(t, cluster, "dropped", mix{acks: allAcks, most: 10, crashes: true})
	stop := load(t, s.post, 6, s.ledger)
	dropMore := func(n int64) {
		goal := s.proxy.dropped.Load() + n
		await(t, func() error { return unless(s.proxy.dropped.Load() >= goal, "too few replies were dropped") })
	}
	for range size(1, 10) {
		s.proxy.dropEvery.Store(5)
		dropMore(size[int64](10, 50))
		s.proxy.dropEvery.Store(1) // the round is written and never confirmed, until after a kill
		dropMore(6)
		s.Restart()
	}
	s.proxy.dropEvery.Store(0)
	s.confirm(t)
	stop()
	t.Logf("%d replies dropped", s.proxy.dropped.Load())
	s.verify(t)
}

// When partitions double, a key stays or moves to a higher one. So its order holds even across
// them, as they are read one after another.
func partitionsAdded(t *testing.T, cluster *rig.Cluster) {
	s := newScene(t, cluster, "grown", mix{acks: allAcks, most: 10, crashes: true})
	stop := load(t, s.post, 4, s.ledger)
	s.ledger.advance(t, 100)
	cluster.AddPartitions(t, "grown", 6)
	s.ledger.advance(t, 100)

	// This time a round is in doubt, and is resent by a server that has never seen the old count.
	s.proxy.dropEvery.Store(1)
	await(t, func() error { return unless(s.proxy.dropped.Load() > 3, "no reply was dropped") })
	s.Kill()
	cluster.AddPartitions(t, "grown", 12)
	s.proxy.dropEvery.Store(0)
	s.Start()
	s.confirm(t)
	s.ledger.advance(t, 100)
	stop()
	s.verify(t)
}

func topicRecreated(t *testing.T, cluster *rig.Cluster) {
	s := newScene(t, cluster, "reborn", mix{acks: []protocol.Ack{protocol.Persisted}, most: 10})
	s.awaitDrained(t, "reborn")
	s.ledger.verify(t, inTopic(t, cluster, "reborn"))

	// The old topic takes a round and never confirms it, so all of these belong in the new one.
	s.ledger = newLedger("reborn", s.ledger.mix)
	s.proxy.dropEvery.Store(1)
	stop := load(t, s.post, 1, s.ledger)
	await(t, func() error { return unless(s.proxy.dropped.Load() > 3, "no reply was dropped") })
	stop()
	s.proxy.cut()
	cluster.DeleteTopic(t, "reborn")
	cluster.CreateTopic(t, "reborn", 2)
	s.proxy.dropEvery.Store(0)
	s.proxy.shut.Store(false)
	s.confirm(t)
	s.verify(t)
}

func accessDenied(t *testing.T, cluster *rig.Cluster) {
	cluster.CreateTopic(t, "denied", 3)
	cluster.CreateTopic(t, "healthy", 3)
	s := serve(t, fmt.Sprintf(`catalog: {topic: _headgate_denied}
transports:
  kafka: {kind: kafka, brokers: [%s], tls: {ca_file: %q}, sasl: {mechanism: PLAIN, username: %s, password: %s}}
`, strings.Join(cluster.SASLBrokers(), ", "), cluster.Certs.CAFile, rig.KafkaUser, rig.KafkaPassword), "denied", "healthy")
	denied, healthy := newLedger("denied", steadyMix), newLedger("healthy", mix{acks: []protocol.Ack{protocol.Replicated}, most: 10})
	stop := load(t, s.post, 3, denied, healthy)
	requests := size(100, 3000)
	pace := func() float64 {
		start := time.Now()
		healthy.advance(t, requests)
		return float64(requests) / time.Since(start).Seconds()
	}
	denied.advance(t, requests)
	before := pace()

	allow := cluster.DenyWrites(t, "denied")
	await(t, func() error {
		status := s.destination(t, "denied")
		return unless(status.State == "paused" && strings.Contains(status.LastError, "authorized"), "%+v", status)
	})
	during := pace()
	await(t, func() error {
		status := s.destination(t, "healthy")
		return unless(status.State == "ok", "%+v", status)
	})
	// The load may bring no new request: its senders can all be busy repeating ones in doubt.
	await(t, func() error {
		var r reply
		denied.send(t.Context(), func(ctx context.Context, p *parcel) protocol.Outcome {
			var err error
			r, err = s.deliver(ctx, p, "&timeout=1500ms")
			return outcomeOf(r, err)
		}, denied.pack(protocol.Replicated, "x"))
		return unless(r.Outcome == protocol.NotProduced && strings.Contains(r.Errors[0].Message, "authorized"), "%+v", r)
	})
	allow()
	await(t, func() error { return unless(s.destination(t, "denied").State == "ok", "it is still paused") })
	t.Logf("the healthy topic: %.0f requests a second before, %.0f while the other was stuck", before, during)
	if *full {
		require.Greater(t, during, before/2)
	}

	stop()
	require.Zero(t, s.destination(t, "denied").DeadLettered)
	require.Positive(t, denied.Counts().Refused)
	s.finish(t)
	denied.verify(t, inTopic(t, cluster, "denied"))
	healthy.verify(t, inTopic(t, cluster, "healthy"))
}

func recordRefused(t *testing.T, cluster *rig.Cluster) {
	s := newScene(t, cluster, "strict", mix{})
	l, large := s.ledger, noise(8000)
	limit := func(bytes string) {
		cluster.Admin(t, func(admin sarama.ClusterAdmin) error {
			return admin.IncrementalAlterConfig(sarama.TopicResource, "strict", map[string]sarama.IncrementalAlterConfigsEntry{
				"max.message.bytes": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &bytes},
			}, false)
		})
		awaitSetting(t, cluster, "strict", "max.message.bytes", bytes)
		// A broker shows a setting before its logs have it, but is done before the next change.
		cluster.CreateTopic(t, "after-"+bytes, 1)
	}
	// withLarge notes three records, of which the second is large and has no place in the order.
	withLarge := func(ack protocol.Ack) *parcel {
		p := l.pack(ack, "x", poison, "x")
		p.rows[1] = fmt.Appendf(nil, `{"n":%d,"k":"","pad":%q}`, p.batch.ID(1), large)
		return p
	}

	// The limit is lowered after the record was acked, so it is the broker that refuses it.
	s.proxy.cut()
	acked := withLarge(protocol.Persisted)
	require.True(t, l.send(t.Context(), s.postPatiently, acked))
	limit("4000")
	s.proxy.shut.Store(false)
	s.awaitDrained(t, "strict")

	// Now the limit is known, and the sender is told.
	skipped := withLarge(protocol.Replicated)
	var r reply
	await(t, func() (err error) { // brokers that are slow to answer count as down
		r, err = s.deliver(t.Context(), skipped, "&on_invalid=skip")
		require.NoError(t, err)
		return unless(r.Outcome != protocol.NotProduced, "%+v", r)
	})
	require.Equal(t, http.StatusMultiStatus, r.status, "%+v", r)
	require.Len(t, r.Errors, 1)
	require.Equal(t, 1, *r.Errors[0].Record)

	s.Restart()
	var letters []history.ID
	fetch(t, s.server, http.MethodGet, "/v1/dead-letters", func(letter struct{ Data row }) { letters = append(letters, letter.Data.N) })
	require.Equal(t, []history.ID{acked.batch.ID(1), skipped.batch.ID(1)}, letters)
	acked.batch.Ack(1)
	skipped.batch.Ack(1)
	l.verify(t, inTopic(t, cluster, "strict"))

	limit("100000")
	await(t, func() error {
		status, text := rig.Call(t.Context(), http.MethodPost, s.URL+"/v1/validate/strict", string(acked.rows[1]))
		return unless(status == http.StatusOK, "the server goes by the old limit: %s", text)
	})
	fetch(t, s.server, http.MethodPost, "/v1/dead-letters/replay?all=true", func(result protocol.DeadLetterResult) {
		require.Equal(t, protocol.DeadLetterResult{Matched: 2, Replayed: 2}, result)
	})
	acked.batch.Ack()
	skipped.batch.Ack()
	s.verify(t)
}

// noise returns text that does not compress much.
func noise(length int) string {
	text, random := make([]byte, length), newRandom()
	for i := range text {
		text[i] = byte('a' + random.IntN(26))
	}
	return string(text)
}

// awaitSetting waits until every broker has heard of a topic's setting.
func awaitSetting(t *testing.T, cluster *rig.Cluster, topic, name, value string) {
	for _, address := range cluster.Brokers() {
		broker := sarama.NewBroker(address)
		require.NoError(t, broker.Open(sarama.NewConfig()))
		await(t, func() error {
			response, err := broker.DescribeConfigs(&sarama.DescribeConfigsRequest{
				Version: 2, Resources: []*sarama.ConfigResource{{Type: sarama.TopicResource, Name: topic, ConfigNames: []string{name}}},
			})
			require.NoError(t, err)
			return unless(response.Resources[0].Configs[0].Value == value, "%s has the old %s", address, name)
		})
		require.NoError(t, broker.Close())
	}
}

func leadersFail(t *testing.T, cluster *rig.Cluster) {
	topics, others := crowd(t, cluster, "led", mix{acks: []protocol.Ack{protocol.Replicated}, most: 10})
	s := newScene(t, cluster, "led", steadyMix, topics...)
	stopOthers := load(t, s.post, 1, others...)
	// Requests wait on Kafka for most of the time, so that no backlog builds while a leader is gone.
	s.ledger.acks = append([]protocol.Ack{protocol.Replicated, protocol.Replicated, protocol.Replicated}, allAcks...)
	stop := load(t, s.post, 6, s.ledger)
	rounds := size(1, 6)
	for round := range rounds {
		s.ledger.advance(t, 100)
		leader := awaitInSync(t, cluster, 0, 3)[round%3]
		cluster.Node(leader).Pause()
		awaitInSync(t, cluster, (leader+1)%3, 2)
		if round%2 == 1 { // the pause outlasts the timeout of the write that is under way
			s.confirm(t)
		}
		cluster.Node(leader).Resume() // it wakes up believing that it still leads
		s.confirm(t)

		leader = awaitInSync(t, cluster, 0, 3)[round%3]
		cluster.Node(leader).Kill()
		awaitInSync(t, cluster, (leader+1)%3, 2)
		s.confirm(t)
		if round < rounds-1 {
			cluster.Start(t, leader)
		}
	}
	for _, l := range others {
		l.advance(t, 1)
	}
	stop()
	stopOthers()
	t.Logf("%d leaders paused, %[1]d killed", rounds)
	require.Positive(t, s.ledger.failed.Load())
	s.verify(t)
	for _, l := range others {
		l.verify(t, inTopic(t, cluster, l.stream))
	}
}

// awaitInSync waits until a node sees so many replicas in sync for each partition of the topic
// "led", and returns their leaders.
func awaitInSync(t *testing.T, cluster *rig.Cluster, node, replicas int) (leaders []int) {
	t.Helper()
	config := sarama.NewConfig()
	await(t, func() error {
		broker := sarama.NewBroker(cluster.Brokers()[node])
		require.NoError(t, broker.Open(config))
		defer broker.Close()
		response, err := broker.GetMetadata(sarama.NewMetadataRequest(config.Version, []string{"led"}))
		if err != nil {
			return err
		}
		leaders = nil
		for _, p := range response.Topics[0].Partitions {
			if len(p.Isr) == replicas && p.Leader >= 0 {
				leaders = append(leaders, int(p.Leader))
			}
		}
		return unless(len(leaders) == 3, "only %d partitions have %d replicas in sync", len(leaders), replicas)
	})
	return leaders
}
