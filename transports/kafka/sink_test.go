package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"headgate/protocol"
	"headgate/tests/rig"
	"headgate/transports/transporttest"
)

func TestConformance(t *testing.T) {
	options := []kfake.Opt{kfake.Ports(rig.FreePort(t), rig.FreePort(t)), kfake.DataDir(t.TempDir())}
	cluster := kfake.MustCluster(options...)
	defer func() { cluster.Close() }()
	brokers := cluster.ListenAddrs()
	transporttest.Run(t, transporttest.Subject{
		New:     func(protocol.Env) (protocol.Transport, error) { return newTransport(brokers, nil) },
		Prepare: func(t *testing.T, topic string) { require.NoError(t, cluster.CreateTopic(topic, 4, nil)) },
		Outage: func(*testing.T) func() {
			cluster.Close()
			return func() { cluster = kfake.MustCluster(options...) }
		},
		Refuse: func(_ *testing.T, topic, text string) {
			cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Count: -1, Err: kerr.InvalidRecord, When: holds(text)})
		},
		ExactlyOnce: true,
	})
}

// holds picks the produce requests in which some value has the text.
func holds(text string) func(kmsg.Request) bool {
	return func(request kmsg.Request) bool {
		for _, p := range request.(*kmsg.ProduceRequest).Topics[0].Partitions {
			var batch kmsg.RecordBatch
			if batch.ReadFrom(p.Records) != nil {
				continue
			}
			records, _ := kfake.BatchRecords(batch)
			for _, r := range records {
				if strings.Contains(string(r.Value), text) {
					return true
				}
			}
		}
		return false
	}
}

func TestKeysArePlacedAsAnotherClientPlacesThem(t *testing.T) {
	_, c := fake(t, 12)
	random := rand.NewChaCha8([32]byte{1})
	records := []protocol.Record{record("", "an empty key is a key")}
	records[0].Key = []byte{}
	for i := range 500 {
		key := make([]byte, 1+i%40)
		_, _ = random.Read(key)
		records = append(records, record(string(key), "v"))
	}
	other := kgo.StickyKeyPartitioner(nil).ForTopic("t")
	for i, result := range c.deliver(records) {
		require.EqualValues(t, other.Partition(&kgo.Record{Key: records[i].Key}, 12), result.Partition, "key %x", records[i].Key)
	}
}

func TestKeylessRecordsStayTogetherAndRotate(t *testing.T) {
	_, c := fake(t, 3)
	c.deliver(series("connects"))
	seen := map[int32]int{}
	for range 6 {
		results := c.deliver([]protocol.Record{record("", "a"), record("", "b")})
		require.Equal(t, results[0].Partition, results[1].Partition)
		require.Equal(t, results[0].Offset+1, results[1].Offset)
		seen[results[0].Partition]++
	}
	require.Equal(t, map[int32]int{0: 2, 1: 2, 2: 2}, seen)
}

func TestBatchesStayWithinTheTopicsLimit(t *testing.T) {
	const limit = 4000
	for codec, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(name, func(t *testing.T) {
			cluster, _ := fake(t, 1)
			require.NoError(t, cluster.CreateTopic("small", 2, map[string]string{"max.message.bytes": fmt.Sprint(limit)}))
			c := connect(t, cluster.ListenAddrs(), "small", object{"compression": name})
			batches, random := observe(cluster), rand.NewChaCha8([32]byte{2})
			noise := func(n int) string {
				text := make([]byte, n)
				_, _ = random.Read(text)
				return string(text)
			}
			var records []protocol.Record
			for i := range 200 {
				records = append(records, record(fmt.Sprint(i), noise(i*3)))
				records[i].Time -= int64(i%7) << 36
			}
			size := limit
			for c.check(record("k", noise(size))) != nil {
				size--
			}
			for _, result := range c.deliver(append(records, record("k", noise(size)))) {
				require.Equal(t, protocol.Written, result.Fate, result.Err)
			}

			require.Less(t, len(batches), 60)
			for len(batches) > 1 {
				batch := <-batches
				if require.LessOrEqual(t, len(batch.wire), limit); len(batch.wire) < limit {
					require.EqualValues(t, codec, batch.Attributes&7)
				}
			}
			require.Len(t, c.values(), 201)
		})
	}
}

func TestDefaultCompressionSkipsSmallBatches(t *testing.T) {
	cluster, c := fake(t, 1)
	batches := observe(cluster)
	c.deliver(series("small"))
	c.deliver(numbered(0, 100))
	require.EqualValues(t, 0, (<-batches).Attributes&7)
	require.EqualValues(t, 3, (<-batches).Attributes&7)
}

func TestTopicIsCreatedOnlyWhenARecordAllowsIt(t *testing.T) {
	cluster, _ := fake(t, 1, kfake.AllowAutoTopicCreation())
	c := connect(t, cluster.ListenAddrs(), "new", object{"partitions": 5, "topic_config": object{"retention.ms": "60000"}})
	records := series("a")
	_, _, err := c.sink.Plan(c.ctx, records)
	require.ErrorContains(t, err, "topic new does not exist")
	_, _, err = c.sink.Plan(c.ctx, nil)
	require.NoError(t, err, "a probe must let a request that creates the topic through")

	records[0].Origin = creating
	require.Empty(t, c.check(records...))
	require.Nil(t, cluster.TopicInfo("new"))
	c.deliver(records)
	require.Len(t, cluster.PartitionInfos("new"), 5)
	require.Equal(t, "60000", *cluster.TopicInfo("new").Configs["retention.ms"])
	require.Empty(t, c.check(records...)) // the periodic refresh may have dropped the topic while it was missing
	require.True(t, c.warns("single copy"))

	own := connect(t, cluster.ListenAddrs(), "_headgate_catalog", nil)
	_, _, err = own.sink.Plan(c.ctx, records)
	require.ErrorContains(t, err, "reserved")
	require.Nil(t, cluster.TopicInfo("_headgate_catalog"))
}

func TestOutageIsSeenBeforeAnythingIsSent(t *testing.T) {
	options := []kfake.Opt{kfake.Ports(rig.FreePort(t)), kfake.SeedTopics(1, "t")}
	cluster := kfake.MustCluster(options...)
	c := connect(t, cluster.ListenAddrs(), "t", nil)
	c.deliver(series("a"))
	// The first heartbeat may still be under way, and would report a hang-up instead.
	require.NoError(t, c.cluster.heartbeats.call(c.ctx, func(*sarama.Broker) error { return nil }))

	cluster.Close()
	kept := c.sink.(*sink).conns[c.brokers[0]]
	require.Eventually(t, func() bool { return !kept.alive() }, patience, tick)
	_, _, err := c.sink.Plan(c.ctx, series("b"))
	require.ErrorContains(t, err, "cannot reach Kafka")
	require.Eventually(t, func() bool { return c.Down() != nil }, patience, tick)
	require.ErrorContains(t, c.Down(), c.brokers[0])
	require.Empty(t, c.check(series("b")...), "an outage refuses no record")

	// Another cluster takes the address, and may give the old producer id to anyone.
	cluster = kfake.MustCluster(options...)
	defer cluster.Close()
	batches := observe(cluster)
	c.eventually(c.Down)
	c.deliver(series("b"))
	require.Zero(t, (<-batches).FirstSequence)
}

func TestSilentClusterIsDownAndCallsCanBeCancelled(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	c := connect(t, []string{silent.Addr().String()}, "t", nil)
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	planned := make(chan error, 1)
	go func() {
		_, _, err := c.sink.Plan(ctx, series("a"))
		planned <- err
	}()
	for range 2 { // the heartbeat's connection, and Plan's
		held, err := silent.Accept()
		require.NoError(t, err)
		defer held.Close()
		_, err = held.Read(make([]byte, 1))
		require.NoError(t, err)
	}
	cancel()
	require.ErrorIs(t, <-planned, context.Canceled)

	usual, err := New(quietEnv, fmt.Appendf(nil, `{"brokers":[%q]}`, silent.Addr()))
	require.NoError(t, err)
	defer usual.Close()
	require.Eventually(t, func() bool { return errors.Is(usual.(protocol.Monitor).Down(), errSilent) }, patience, tick)

	cluster, _ := fake(t, 1)
	c = connect(t, append(cluster.ListenAddrs(), silent.Addr().String()), "t", nil)
	c.deliver(series("one broker that answers is enough"))
}

func TestCancelledSendLeavesTheRoundUndecided(t *testing.T) {
	cluster, c := fake(t, 1)
	round := c.plan(series("a"))
	ctx, cancel := context.WithCancel(c.ctx)
	returned := make(chan struct{})
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.DropControl()
		cancel()
		cluster.SleepControl(func() { <-returned })
		return nil, nil, false
	})
	require.ErrorIs(t, c.sink.Send(ctx, round), context.Canceled)
	close(returned)
	require.Equal(t, only(protocol.Undecided), fates(round))
	c.settle(round)
	require.Equal(t, []string{"a"}, c.values())
}

// It starts no cluster, since the allocations of every goroutine are counted.
func TestEncodingAllocatesNothing(t *testing.T) {
	records := numbered(0, 1000)
	r := &round{partitions: 12, partitioner: sarama.NewMurmur2Partitioner("t")}
	e, leader := new(encoder), new(conn)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		r.layOut(records, largestBatch, largestRound)
		for i := range r.batches {
			r.batches[i].leader = leader
		}
		e.encode(r, records)
		e.reset()
	}))
}
