package kafkalog

import (
	"bytes"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"headgate/protocol"
)

func start(t *testing.T, options ...kfake.Opt) (*kfake.Cluster, sarama.ClusterAdmin) {
	cluster, err := kfake.NewCluster(options...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	admin, err := sarama.NewClusterAdmin(cluster.ListenAddrs(), sarama.NewConfig())
	require.NoError(t, err)
	t.Cleanup(func() { admin.Close() })
	return cluster, admin
}

func newLog(t *testing.T, cluster *kfake.Cluster, options Options) *Log {
	l := New(cluster.ListenAddrs(), sarama.NewConfig(), options)
	l.config.Net.DialTimeout, l.config.Net.ReadTimeout, l.config.Net.WriteTimeout = time.Minute, time.Minute, time.Minute // for a busy machine
	t.Cleanup(l.Close)
	return l
}

func requireUnfit(t *testing.T, err error, want string) {
	t.Helper()
	require.ErrorContains(t, err, want)
	require.Equal(t, protocol.CodeConflict, protocol.AsProblem(err, "").Code)
}

func TestEntriesComeBackInOrder(t *testing.T) {
	cluster, admin := start(t)
	l := newLog(t, cluster, Options{Topic: "catalog"})
	require.NoError(t, l.Probe(t.Context()))
	topics, err := admin.ListTopics()
	require.NoError(t, err)
	require.Empty(t, topics, "a probe creates nothing")

	require.NoError(t, l.Open(t.Context()))
	var want [][]byte
	for i := range 12 { // more than one fetch holds
		want = append(want, bytes.Repeat([]byte{byte(i)}, 900_000))
		require.NoError(t, l.Append(t.Context(), want[i]))
	}
	l.Close()
	require.NoError(t, l.Open(t.Context()))
	require.NoError(t, l.Wait(t.Context(), 11))
	for _, from := range []int{0, 7, 12} {
		got, err := l.Read(t.Context(), int64(from))
		require.NoError(t, err)
		require.Len(t, got, 12-from)
		require.True(t, bytes.Equal(bytes.Join(want[from:], nil), bytes.Join(got, nil)))
	}
	topics, err = admin.ListTopics()
	require.NoError(t, err)
	require.EqualValues(t, 3, topics["catalog"].ReplicationFactor)

	require.NoError(t, admin.DeleteRecords("catalog", map[int32]int64{0: 2}))
	_, err = l.Read(t.Context(), 0)
	requireUnfit(t, err, "has a gap")
}

func TestUnfitTopicsAreRefused(t *testing.T) {
	cluster, admin := start(t, kfake.SeedTopics(2, "wide"))
	require.NoError(t, admin.CreateTopic("compacted", &sarama.TopicDetail{
		NumPartitions: 1, ReplicationFactor: 1, ConfigEntries: map[string]*string{"cleanup.policy": new("compact")},
	}, false))
	requireUnfit(t, newLog(t, cluster, Options{Topic: "wide"}).Open(t.Context()), "has 2 partitions")
	requireUnfit(t, newLog(t, cluster, Options{Topic: "compacted"}).Probe(t.Context()), "cleanup.policy=compact")
}

func TestAnotherRegistryMustBeChosenOrIgnored(t *testing.T) {
	cluster, _ := start(t, kfake.SeedTopics(1, "_schemas"))
	requireUnfit(t, newLog(t, cluster, Options{Topic: "catalog"}).Open(t.Context()), "--registry URL")
	require.NoError(t, newLog(t, cluster, Options{Topic: "catalog", IgnoreSchemasTopic: true}).Open(t.Context()))
}

func TestAnOutageIsNotUnfitness(t *testing.T) {
	cluster, _ := start(t)
	l := newLog(t, cluster, Options{Topic: "catalog"})
	require.NoError(t, l.Open(t.Context()))
	cluster.Close()
	for _, err := range []error{l.Append(t.Context(), []byte("x")), l.Wait(t.Context(), 0), l.Open(t.Context())} {
		require.Error(t, err)
		require.Empty(t, protocol.AsProblem(err, "").Code)
	}
}
