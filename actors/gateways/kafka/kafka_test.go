package kafka_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"headgate/actors/gateways"
	"headgate/actors/gateways/gatewaytest"
	"headgate/actors/gateways/kafka"
	"headgate/protocol"
	"headgate/tests/history"
	"headgate/tests/rig"
)

func TestWrongOptions(t *testing.T) {
	for options, want := range map[string]string{
		`{"topic":"t"}`:       "gateways[0].brokers:",
		`{"brokers":["h:1"]}`: "gateways[0].topic:",
		`{"brokers":["h:1"],"topic":"t","group":"g","partitions":[0]}`: "gateways[0].partitions: set either",
		`{"brokers":["h:1"],"topic":"t","partitions":[1,1]}`:           "gateways[0].partitions: list each",
		`{"brokers":["h:1"],"topic":"t","partitions":[]}`:              "gateways[0].partitions: list each",
	} {
		_, err := gateways.New(gatewaytest.Setup{Kind: kafka.New, Options: options}.Config(nil))
		require.ErrorContains(t, err, want, options)
	}
}

// topic is a new topic, and a producer that is not the gateway's library.
type topic struct {
	t       *testing.T
	cluster *rig.Cluster
	name    string
}

func newTopic(t *testing.T, cluster *rig.Cluster, partitions int32) *topic {
	top := &topic{t, cluster, rand.Text()}
	cluster.CreateTopic(t, top.name, partitions)
	return top
}

func (top *topic) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(top.cluster.Brokers()...),
		kgo.DefaultProduceTopic(top.name), kgo.MetadataMinAge(10*time.Millisecond))...)
	require.NoError(top.t, err)
	top.t.Cleanup(client.Close)
	return client
}

func (top *topic) produce(records ...*kgo.Record) {
	client := top.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(top.t, client.ProduceSync(top.t.Context(), records...).FirstErr())
}

// setup reads the topic. In options, %[1]q is its name.
func (top *topic) setup(options string) gatewaytest.Setup {
	return gatewaytest.Setup{
		Kind:    kafka.New,
		Options: fmt.Sprintf(`{"topic":%[1]q,"brokers":[%[2]q]`+options+`}`, top.name, top.cluster.Brokers()[0]),
	}
}

const inGroup = `,"group":%[1]q`

func texts(events []protocol.Event) (data []string) {
	for _, e := range events {
		data = append(data, string(e.Data))
	}
	return data
}

func TestKafka(t *testing.T) {
	cluster := rig.Kafka(t)
	run := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	for mode, options := range map[string]string{"owner": "", "group": inGroup} {
		run(mode+" conforms", func(t *testing.T) { conforms(t, cluster, options) })
		run(mode+" tells of trimmed offsets", func(t *testing.T) { tellsOfTrimming(newTopic(t, cluster, 1), options) })
	}
	run("records keep their parts", func(t *testing.T) { recordsKeepTheirParts(newTopic(t, cluster, 1)) })
	run("only committed records are read", func(t *testing.T) { readsCommitted(newTopic(t, cluster, 1)) })
	run("a registry outage is waited out", func(t *testing.T) { waitsForRegistry(newTopic(t, cluster, 1)) })
	run("a retained request keeps its bytes", func(t *testing.T) { retainedKeepTheirBytes(newTopic(t, cluster, 1)) })
	run("a topic made again is read from its start", func(t *testing.T) { topicMadeAgain(newTopic(t, cluster, 1)) })
	run("members share a topic", func(t *testing.T) { membersShare(newTopic(t, cluster, 2)) })
	run("a paused member does not hold up its group", func(t *testing.T) { pausedMemberIsLeft(newTopic(t, cluster, 1)) })
	run("listed partitions", func(t *testing.T) { listedPartitions(newTopic(t, cluster, 3)) })
	run("a group's offsets outlive its member's state", func(t *testing.T) { groupKeepsOffsets(newTopic(t, cluster, 1)) })
}

func conforms(t *testing.T, cluster *rig.Cluster, options string) {
	gatewaytest.Run(t, func(t *testing.T) gatewaytest.Source {
		top := newTopic(t, cluster, 3)
		client := top.client(kgo.ProducerLinger(0))
		return gatewaytest.Source{
			Setup: top.setup(options),
			Append: func(rows []gatewaytest.Row) {
				var records []*kgo.Record
				for _, row := range rows {
					records = append(records, kgo.KeySliceRecord([]byte(row.Key), row.JSON()))
				}
				require.NoError(t, client.ProduceSync(t.Context(), records...).FirstErr())
			},
			AppendBad: func() { top.produce(kgo.StringRecord("<xml/>")) },
		}
	})
}

func tellsOfTrimming(top *topic, options string) {
	t := top.t
	var engine gatewaytest.Engine
	top.produce(kgo.StringRecord("0"))
	running := top.setup(options).Start(t, &engine)
	running.AwaitEvents(1)
	running.Stop()

	top.produce(kgo.StringRecord("1"), kgo.StringRecord("2"), kgo.StringRecord("3"))
	top.cluster.Admin(t, func(admin sarama.ClusterAdmin) error { return admin.DeleteRecords(top.name, map[int32]int64{0: 3}) })
	require.Equal(t, []string{"0", "3"}, texts(top.setup(options).Start(t, &engine).AwaitEvents(2)))
	require.Len(t, engine.DeadLetters(), 1)
	failure := engine.DeadLetters()[0].Failures()[0]
	require.Equal(t, "offsets_trimmed", failure.Code)
	require.Contains(t, failure.Message, "offsets 1 to 2")
}

func recordsKeepTheirParts(top *topic) {
	t, at := top.t, time.Now().Add(-time.Hour)
	headers := []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: protocol.IDHeader, Value: []byte("old")}}
	top.produce(&kgo.Record{Key: []byte("k"), Value: []byte("{}"), Headers: headers, Timestamp: at}, &kgo.Record{Key: []byte("k")})
	running := top.setup("").Start(t, &gatewaytest.Engine{})
	events := running.AwaitEvents(2)
	require.Equal(t, "k", string(events[0].Key))
	require.Equal(t, []protocol.Header{{Name: "a", Value: "1"}}, events[0].Headers)
	require.Equal(t, at.UnixMilli(), events[0].Time)
	require.Equal(t, "0:0", events[0].Version)
	require.Equal(t, protocol.Delete, events[1].Op)
	running.Await("the version", func() bool { return running.Status().Version == "0:1" && running.Status().Lag == 0 })

	rekeyed := top.setup("")
	rekeyed.Spec.Key = protocol.Paths{"id"}
	events = rekeyed.Start(t, &gatewaytest.Engine{}).AwaitEvents(2)
	require.Nil(t, events[0].Key, "the spec's key replaces the record's")
	require.Equal(t, "k", string(events[1].Key), "a tombstone has no other")
}

func readsCommitted(top *topic) {
	t, client := top.t, top.client(kgo.TransactionalID(top.name))
	for value, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(t.Context(), kgo.StringRecord(fmt.Sprint(value))).FirstErr())
		require.NoError(t, client.EndTransaction(t.Context(), end))
	}
	require.Equal(t, []string{"1"}, texts(top.setup("").Start(t, &gatewaytest.Engine{}).AwaitEvents(1)))
}

// registry knows the schema 1, whose values are their own JSON.
type registry struct {
	protocol.Schemas
	down atomic.Bool
}

func (r *registry) AppendJSON(_ context.Context, dst, framed []byte) ([]byte, error) {
	switch {
	case r.down.Load():
		return nil, protocol.Problemf(protocol.CodeUnavailable, "the registry is down")
	case framed[4] != 1:
		return nil, protocol.Problemf(protocol.CodeNoSchema, "no such schema")
	}
	return append(dst, framed[5:]...), nil
}

func waitsForRegistry(top *topic) {
	t := top.t
	top.produce(kgo.StringRecord("\x00\x00\x00\x00\x01[1]"), kgo.StringRecord("\x00\x00\x00\x00\x02[2]"), kgo.StringRecord("\x00\x00\x00\x00\x01[3]"))
	var engine gatewaytest.Engine
	var schemas registry
	schemas.down.Store(true)
	setup := top.setup("")
	setup.Env.Schemas = &schemas
	running := setup.Start(t, &engine)
	running.AwaitError("the registry is down")
	require.Empty(t, engine.DeadLetters())
	schemas.down.Store(false)
	require.Equal(t, []string{"[1]", "[3]"}, texts(running.AwaitEvents(2)))
	require.Equal(t, []string{"\x00\x00\x00\x00\x02[2]"}, texts(engine.DeadLetters()))
}

// A slow ingestor reads a request after its report, while the gateway decodes the next batch.
func retainedKeepTheirBytes(top *topic) {
	var engine gatewaytest.Engine
	retained := make(chan []protocol.Event, 3)
	engine.Intercept(func(request *protocol.Request, commit func() *protocol.Report) *protocol.Report {
		if request.Retained = true; len(request.Events) > 0 {
			retained <- request.Events
		}
		return commit()
	})
	setup := top.setup("")
	setup.Env.Schemas = &registry{}
	running := setup.Start(top.t, &engine)
	for i, value := range []string{"\x00\x00\x00\x00\x01[1]", "[2]", "\x00\x00\x00\x00\x01[3]"} {
		top.produce(kgo.StringRecord(value))
		running.AwaitEvents(i + 1)
	}
	require.Equal(top.t, []string{"[1]", "[2]", "[3]"}, texts(slices.Concat(<-retained, <-retained, <-retained)))
}

func topicMadeAgain(top *topic) {
	t := top.t
	var engine gatewaytest.Engine
	top.produce(kgo.StringRecord("1"))
	running := top.setup("").Start(t, &engine)
	running.AwaitEvents(1)
	running.Stop()

	top.cluster.DeleteTopic(t, top.name)
	top.cluster.CreateTopic(t, top.name, 1)
	top.produce(kgo.StringRecord("2"), kgo.StringRecord("3"))
	events := top.setup("").Start(t, &engine).AwaitEvents(3)
	require.Equal(t, []string{"1", "2", "3"}, texts(events))
	require.NotEqual(t, events[0].ID, events[1].ID)
}

func listedPartitions(top *topic) {
	t := top.t
	top.produce(&kgo.Record{Partition: 0, Value: []byte("0")}, &kgo.Record{Partition: 2, Value: []byte("2")})
	var engine gatewaytest.Engine
	running := top.setup(`,"partitions":[1,2]`).Start(t, &engine)
	require.Empty(t, running.Probe(t.Context()))
	running.AwaitEvents(1)
	running.Stop()
	require.Equal(t, []string{"2"}, texts(engine.Events()))

	running = top.setup(`,"partitions":[3]`).Start(t, &engine)
	running.AwaitError("has no partition 3")
	require.Len(t, running.Probe(t.Context()), 1)
}

func groupKeepsOffsets(top *topic) {
	for _, value := range []string{"1", "2"} {
		top.produce(kgo.StringRecord(value))
		running := top.setup(inGroup).Start(top.t, &gatewaytest.Engine{})
		require.Equal(top.t, []string{value}, texts(running.AwaitEvents(1)))
		running.Stop()
	}
}

func membersShare(top *topic) {
	t, setup := top.t, top.setup(inGroup+`,"session_timeout":"6s"`)
	client := top.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var h history.History
	send := func() {
		batch := h.Send("0", "1")
		require.NoError(t, client.ProduceSync(t.Context(),
			&kgo.Record{Partition: 0, Value: fmt.Append(nil, batch.ID(0))},
			&kgo.Record{Partition: 1, Value: fmt.Append(nil, batch.ID(1))}).FirstErr())
		batch.Ack()
	}
	// The members keep their own state, and write to one destination.
	var destination, a, b gatewaytest.Engine
	for _, engine := range []*gatewaytest.Engine{&a, &b} {
		engine.Intercept(func(request *protocol.Request, commit func() *protocol.Report) *protocol.Report {
			destination.Submit(t.Context(), request)
			return commit()
		})
	}
	first := setup.Start(t, &a)
	send()
	first.AwaitEvents(2)
	second := setup.Start(t, &b)
	second.Await("a share", func() bool { send(); return len(b.Events()) > 0 })
	first.Stop()
	send()
	second.Await("every record", func() bool {
		var held []history.ID
		for _, text := range texts(destination.Events()) {
			id, err := strconv.Atoi(text)
			require.NoError(t, err)
			held = append(held, history.ID(id))
		}
		err := h.Check(held, history.AtLeastOnce)
		require.NotErrorIs(t, err, history.ErrOutOfOrder)
		return err == nil
	})
}

func pausedMemberIsLeft(top *topic) {
	t, setup := top.t, top.setup(inGroup+`,"session_timeout":"6s"`)
	var stuck gatewaytest.Engine
	stuck.Intercept(func(*protocol.Request, func() *protocol.Report) *protocol.Report {
		return &protocol.Report{Outcome: protocol.NotProduced}
	})
	top.produce(kgo.StringRecord("1"))
	first := setup.Start(t, &stuck)
	first.AwaitError("not_produced")
	began := time.Now()
	setup.Start(t, &gatewaytest.Engine{}).AwaitEvents(1)
	require.Less(t, time.Since(began), 45*time.Second, "sarama's own rebalance timeout is a minute")
}
