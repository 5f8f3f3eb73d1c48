package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"headgate/protocol"
)

// follow reads in the background, and returns the values as they come.
func (c *client) follow(options protocol.ReadOptions) <-chan string {
	ctx, cancel := context.WithCancel(c.ctx)
	values, ended := make(chan string, 1000), make(chan error, 1)
	options.Follow = true
	go func() {
		defer close(values)
		ended <- c.Read(ctx, c.topic, options, func(stored []protocol.Stored) error {
			for _, s := range stored {
				values <- string(s.Value)
			}
			return nil
		})
	}()
	c.t.Cleanup(func() {
		cancel()
		require.ErrorIs(c.t, <-ended, context.Canceled)
	})
	return values
}

func in(partition int32, values ...string) []protocol.Record {
	records := series(values...)
	for i := range records {
		records[i].Partition = partition
	}
	return records
}

func TestReadStartsWhereItIsTold(t *testing.T) {
	cluster, c := fake(t, 3, kfake.NumBrokers(3))
	c.deliver(append(in(0, "a0", "a1", "a2"), in(1, "b0", "b1", "b2")...))
	require.Equal(t, []string{"a1", "a2", "b2"}, valuesOf(c.read(protocol.ReadOptions{From: 1, Offsets: map[int32]int64{1: 2}})))
	require.Empty(t, c.read(protocol.ReadOptions{From: 99}))

	require.NoError(t, cluster.DeleteRecords("t", 0, 2))
	var lags []int64
	stored := c.read(protocol.ReadOptions{Lag: func(n int64) { lags = append(lags, n) }})
	require.Equal(t, []string{"a2", "b0", "b1", "b2"}, valuesOf(stored))
	require.Equal(t, []int64{3, 0}, lags)
}

func TestReadEndsAtWhatWasThereWhenItBegan(t *testing.T) {
	_, c := fake(t, 1)
	c.deliver(series("a"))
	visits := 0
	require.NoError(t, c.Read(c.ctx, "t", protocol.ReadOptions{}, func([]protocol.Stored) error {
		visits++
		c.deliver(series("later"))
		return nil
	}))
	require.Equal(t, 1, visits)

	stop := errors.New("enough")
	require.Equal(t, stop, c.Read(c.ctx, "t", protocol.ReadOptions{}, func([]protocol.Stored) error { return stop }))
}

func TestMissingAndReservedTopicsAreNotFound(t *testing.T) {
	_, c := fake(t, 1, kfake.SeedTopics(1, "_headgate_catalog", "a"))
	for _, topic := range []string{"missing", "_headgate_catalog"} {
		require.Equal(t, protocol.CodeNotFound, protocol.AsProblem(c.Read(c.ctx, topic, protocol.ReadOptions{}, nil), "").Code)
	}
	topics, err := c.Destinations(c.ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "t"}, topics)
}

func TestFollowWaitsForTheTopicAndItsOffset(t *testing.T) {
	t.Parallel()
	cluster, _ := fake(t, 1, kfake.NumBrokers(3))
	c := connect(t, cluster.ListenAddrs(), "late", nil)
	values := c.follow(protocol.ReadOptions{Offsets: map[int32]int64{1: 2}})
	require.NoError(t, cluster.CreateTopic("late", 2, nil))
	c.deliver(append(in(0, "a0"), in(1, "b0")...))
	require.Equal(t, "a0", <-values)

	require.NoError(t, cluster.MoveTopicPartition("late", 1, (cluster.LeaderFor("late", 1)+1)%3))
	c.deliver(in(1, "b1", "b2"))
	require.Equal(t, "b2", <-values)
}

func TestReadPassesABatchThatCompactionEmptied(t *testing.T) {
	cluster, c := fake(t, 1)
	c.deliver(series("gone", "gone"))
	c.deliver(series("kept"))
	cluster.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		empty := (&kmsg.RecordBatch{Length: 49, Magic: 2, LastOffsetDelta: 1}).AppendTo(nil)
		binary.BigEndian.PutUint32(empty[17:], crc32.Checksum(empty[21:], crc32.MakeTable(crc32.Castagnoli)))
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{
			{HighWatermark: 3, LastStableOffset: 3, RecordBatches: empty},
		}}}
		return response, nil, true
	})
	require.Equal(t, []string{"kept"}, c.values())
}
