package kafka

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"headgate/protocol"
	"headgate/tests/rig"
)

func TestOptionsAreCheckedTogether(t *testing.T) {
	_, err := newTransport([]string{"localhost"}, object{"compression": "brotli", "partitions": -2, "replication_factor": -1, "producer_expiry": "0s"})
	for _, path := range []string{"brokers[0]", "compression", "partitions", "replication_factor", "producer_expiry"} {
		require.ErrorContains(t, err, path+": ")
	}
	_, err = newTransport([]string{"localhost:1"}, object{"acks": 1})
	require.ErrorContains(t, err, "acks")
}

func TestConnectionIsTheCallersOwn(t *testing.T) {
	_, c := fake(t, 1)
	brokers, config, ok := Connection(c.transport)
	require.True(t, ok)
	require.Equal(t, c.brokers, brokers)
	config.ClientID = "changed"
	require.Equal(t, "headgate", c.cluster.config.ClientID)
	_, _, ok = Connection(nil)
	require.False(t, ok)
}

func TestCheckNamesEachRecordAtFault(t *testing.T) {
	cluster, c := fake(t, 1)
	c.topic = "strict"
	require.NoError(t, cluster.CreateTopic(c.topic, 2, map[string]string{"max.message.bytes": "500", "cleanup.policy": "compact,delete"}))
	records := series("fine", "update", strings.Repeat("x", 500), "keyless", "partition", "too early", "too late")
	records[1].Op = protocol.Update
	records[3].Key = nil
	records[4].Partition = 2
	records[5].Time = -1
	records[6].Time = time.Date(2300, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	problems, err := c.Check(c.ctx, c.topic, records)
	require.NoError(t, err)
	got := map[int]string{}
	for _, p := range problems {
		got[*p.Record] = p.Code
	}
	require.Equal(t, map[int]string{
		1: codeUnsupportedOp, 2: codeTooLarge, 3: codeKeyRequired, 4: codeInvalidPartition, 5: codeInvalidTimestamp, 6: codeInvalidTimestamp,
	}, got)
}

func TestCheckRefusesReservedAndIllegalNames(t *testing.T) {
	_, c := fake(t, 1)
	Reserve(c.transport, "t")
	r := record("k", "v")
	r.Origin = creating
	for _, c.topic = range []string{"t", "_headgate_catalog", "__consumer_offsets", "_schemas", "", "..", "a b", "é", strings.Repeat("a", 250)} {
		require.Equal(t, []string{codeInvalidTopic}, c.check(r), c.topic)
	}
}

func TestCheckAsksOnlyAtFirstUseAndBeforeARefusal(t *testing.T) {
	cluster, c := fake(t, 1)
	c.topic = "late"
	records := numbered(0, 100)
	require.Equal(t, []string{codeUnknownTopic}, c.check(records...))
	require.NoError(t, cluster.CreateTopic(c.topic, 1, nil))
	require.Empty(t, c.check(records...))

	began := time.Now()
	asked := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Count: -1, Observe: true, When: func(request kmsg.Request) bool {
		return len(request.(*kmsg.MetadataRequest).Topics) > 0 // a heartbeat names none
	}})
	for range 100 {
		require.Empty(t, c.check(records...))
	}
	hits := asked.Hits()
	require.LessOrEqual(t, hits, 1+int(time.Since(began)/refreshEvery), "the periodic refresh goes on")
}

func TestCheckGoesOnWithoutFacts(t *testing.T) {
	down := connect(t, []string{fmt.Sprint("127.0.0.1:", rig.FreePort(t))}, "t", nil)
	large, update := record("", strings.Repeat("x", 2<<20)), record("k", "{}")
	update.Op = protocol.Update
	require.Equal(t, []string{codeUnsupportedOp}, down.check(large, update))

	cluster, c := fake(t, 1)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Count: -1, Err: kerr.TopicAuthorizationFailed})
	require.Empty(t, c.check(large))
	require.Equal(t, protocol.Written, c.deliver(series("a"))[0].Fate)
}
