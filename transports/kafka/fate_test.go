package kafka

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"headgate/protocol"
)

// dropOnce hangs up on the next produce request, and writes nothing.
func dropOnce(cluster *kfake.Cluster) {
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		return nil, errors.New("dropped"), true
	})
}

func TestEachErrorCodeHasItsFate(t *testing.T) {
	for code, want := range map[*kerr.Error]protocol.Fate{
		kerr.RequestTimedOut:              protocol.Undecided,
		kerr.NotEnoughReplicasAfterAppend: protocol.Undecided,
		kerr.NotLeaderForPartition:        protocol.Undecided,
		kerr.KafkaStorageError:            protocol.Undecided,
		kerr.UnknownServerError:           protocol.Undecided,
		kerr.NotEnoughReplicas:            protocol.Unwritten,
		kerr.TopicAuthorizationFailed:     protocol.Unwritten,
		kerr.UnknownTopicOrPartition:      protocol.Unwritten,
		kerr.CorruptMessage:               protocol.Unwritten,
		kerr.OutOfOrderSequenceNumber:     protocol.Unwritten,
		kerr.UnknownProducerID:            protocol.Unwritten,
		kerr.InvalidProducerEpoch:         protocol.Unwritten,
		kerr.MessageTooLarge:              protocol.Suspect,
		kerr.InvalidRecord:                protocol.Suspect,
		kerr.InvalidTimestamp:             protocol.Suspect,
	} {
		t.Run(code.Message, func(t *testing.T) {
			cluster, c := fake(t, 1)
			round := c.plan(series("a", "b"))
			failOnce(cluster, kmsg.Produce, code)
			err := c.sink.Send(c.ctx, round)
			require.Equal(t, only(want), fates(round))
			require.Equal(t, want == protocol.Suspect, err == nil, "only a fault of the records does not pause: %v", err)

			if want == protocol.Undecided {
				c.settle(round)
			} else {
				c.deliver(round.Records)
			}
			require.Equal(t, []string{"a", "b"}, c.values())
		})
	}
}

func TestRefusalAfterAnUnknownAttemptProvesNothing(t *testing.T) {
	cluster, c := fake(t, 1)
	round := c.plan(series("a", "b"))
	for _, code := range []*kerr.Error{kerr.RequestTimedOut, kerr.TopicAuthorizationFailed, kerr.NotEnoughReplicas} {
		failOnce(cluster, kmsg.Produce, code)
		require.Error(t, c.sink.Send(c.ctx, round))
		require.Equal(t, only(protocol.Undecided), fates(round))
	}
	require.NoError(t, c.sink.Send(c.ctx, round))
	require.Equal(t, protocol.Result{Fate: protocol.Written, Offset: 1}, round.Results[1])
	require.Equal(t, []string{"a", "b"}, c.values())
}

func TestBatchOfUnknownFateIsGivenUpRatherThanStuck(t *testing.T) {
	cluster, c := fake(t, 1)
	round := c.plan(series("a", "b"))
	dropOnce(cluster)
	require.Error(t, c.sink.Send(c.ctx, round))

	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Count: -1, Err: kerr.MessageTooLarge})
	failOnce(cluster, kmsg.DescribeProducers, kerr.NotLeaderForPartition)
	require.Error(t, c.sink.Send(c.ctx, round))
	require.Equal(t, only(protocol.Undecided), fates(round), "the broker may yet tell")

	failOnce(cluster, kmsg.DescribeProducers, kerr.TopicAuthorizationFailed)
	require.NoError(t, c.sink.Send(c.ctx, round))
	require.Equal(t, only(protocol.Suspect), fates(round))
	require.True(t, c.warns("2 records were sent again"))
}

func (c *client) warns(text string) bool {
	return strings.Contains(strings.Join(c.Warnings(c.topic), "\n"), text)
}

func TestNoteRebuildsIdenticalBatches(t *testing.T) {
	cluster, c := fake(t, 4)
	records := append(numbered(0, 40), record("", "keyless"), record("", "chosen"))
	records[41].Partition = 2
	c.deliver(records)

	batches := observe(cluster)
	sent := func() (wires [][]byte) {
		for range 4 {
			wires = append(wires, (<-batches).wire)
		}
		return wires
	}
	round := c.plan(records)
	require.NoError(t, c.sink.Send(c.ctx, round))
	first := sent()
	again := c.crash(round)
	require.NoError(t, c.sink.Send(c.ctx, again))
	require.ElementsMatch(t, first, sent())
	require.Equal(t, round.Results, again.Results)
	require.Len(t, c.values(), 2*len(records))
}

func TestProducerTakesNewRecordsOnlyWhileAllIsWritten(t *testing.T) {
	cluster, c := fake(t, 1)
	batches := observe(cluster)
	next := func(value string) sentBatch {
		c.deliver(series(value))
		return <-batches
	}
	a, b := next("a"), next("b")
	require.Equal(t, a.ProducerID, b.ProducerID)
	require.Equal(t, int32(1), b.FirstSequence)

	// The journal may still send a round that it planned, so its numbers are spent.
	shelved := c.plan(series("shelved"))
	require.NotEqual(t, a.ProducerID, next("c").ProducerID)
	c.settle(shelved)
	require.Equal(t, a.ProducerID, (<-batches).ProducerID)
	require.NotEqual(t, a.ProducerID, next("d").ProducerID)

	abandoned := c.plan(series("timed out"))
	failOnce(cluster, kmsg.Produce, kerr.RequestTimedOut)
	require.Error(t, c.sink.Send(c.ctx, abandoned))
	require.NotEqual(t, (<-batches).ProducerID, next("e").ProducerID)
	require.Equal(t, []string{"a", "b", "c", "shelved", "d", "timed out", "e"}, c.values())
}

func TestProducerRetiresBeforeItsSequenceWraps(t *testing.T) {
	cluster, c := fake(t, 1)
	c.deliver(series("a"))
	c.sink.(*sink).sequences[0] = lastSequence
	batches := observe(cluster)
	cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{{Topic: "t", Partitions: []kmsg.ProduceResponseTopicPartition{{}}}}
		return response, nil, true
	})
	c.deliver(series("b"))
	c.deliver(series("c"))
	require.Equal(t, int32(lastSequence), (<-batches).FirstSequence)
	require.Zero(t, (<-batches).FirstSequence)
}

func TestNoteOfOtherRecordsIsNotTrusted(t *testing.T) {
	_, c := fake(t, 1)
	round := c.plan(series("a", "b"))
	c.settle(round)
	for _, note := range [][]byte{nil, []byte("another kind's"), round.Note[:len(round.Note)-1], round.Note} {
		other := c.crash(&protocol.Round{Records: series("c", "d", "e"), Note: note})
		require.NoError(t, c.sink.Send(c.ctx, other))
		require.Equal(t, only(protocol.Unwritten), fates(other))
		require.True(t, c.warns("3 records"))
	}
}

func TestResendPastTheProducersExpiryIsCounted(t *testing.T) {
	for age, want := range map[time.Duration]bool{23 * time.Hour: false, 25 * time.Hour: true} {
		_, c := fake(t, 1)
		records := series("a")
		records[0].Time -= age.Milliseconds()
		round := c.plan(records)
		c.settle(round)
		require.False(t, c.warns("sent again"))
		c.settle(c.crash(round))
		require.Equal(t, want, c.warns("1 records were sent again"), age)
	}
}

func TestRoundKeepsItsPlacementWhenLeadersMove(t *testing.T) {
	cluster, c := fake(t, 12, kfake.NumBrokers(3))
	for i := range 20 {
		round := c.plan(numbered(i*50, 50))
		cluster.ShufflePartitionLeaders()
		if i%3 == 0 {
			failOnce(cluster, kmsg.Produce, kerr.RequestTimedOut)
		}
		if _ = c.sink.Send(c.ctx, round); i%4 == 0 {
			round = c.crash(round)
		}
		c.settle(round)
		require.Equal(t, only(protocol.Written), fates(round))
	}
	c.requireNumbered(1000)
}

func TestRoundForAReplacedTopicIsPlannedAgain(t *testing.T) {
	cluster, c := fake(t, 12)
	round := c.plan(numbered(0, 40))
	require.NoError(t, cluster.DeleteTopic("t"))
	round = c.crash(round)
	require.ErrorContains(t, c.sink.Send(c.ctx, round), "topic t does not exist")
	require.Equal(t, only(protocol.Undecided), fates(round))

	require.NoError(t, cluster.CreateTopic("t", 2, nil))
	require.NoError(t, c.sink.Send(c.ctx, round))
	require.Equal(t, only(protocol.Unwritten), fates(round))
	c.deliver(numbered(0, 80))
	c.requireNumbered(80)
}

func TestRecordJournaledBlindFailsAlone(t *testing.T) {
	cluster, c := fake(t, 1)
	require.NoError(t, cluster.DeleteTopic("t"))
	require.NoError(t, cluster.CreateTopic("t", 1, map[string]string{"max.message.bytes": "1000"}))
	var noise strings.Builder
	for i := range 200 {
		noise.WriteString(protocol.DeriveID(strconv.Itoa(i)).String())
	}
	records := series("a", noise.String(), "b", "no such partition", "c")
	records[3].Partition = 1
	results := c.deliver(records)
	require.Equal(t, protocol.Poison, results[1].Fate)
	require.ErrorContains(t, results[1].Err, "too large")
	require.Equal(t, protocol.Poison, results[3].Fate)
	require.ErrorContains(t, results[3].Err, "no partition 1")
	require.Equal(t, []string{"a", "b", "c"}, c.values())
}
