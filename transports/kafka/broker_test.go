package kafka

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"headgate/protocol"
	"headgate/tests/rig"
)

func TestRealBroker(t *testing.T) {
	t.Parallel()
	cluster := rig.Kafka(t, rig.KafkaSecured())
	for name, test := range map[string]func(*testing.T, *rig.Cluster){
		"AnotherClientReadsTheBytes":    anotherClientReadsTheBytes,
		"LoginsAndCertificates":         loginsAndCertificates,
		"DeniedAccessPauses":            deniedAccessPauses,
		"CheckAgreesWithTheBroker":      checkAgreesWithTheBroker,
		"OldRoundIsNotWrittenAgain":     oldRoundIsNotWrittenAgain,
		"LimitIsLoweredDuringACrash":    limitIsLoweredDuringACrash,
		"CollidingNameIsRefused":        collidingNameIsRefused,
		"DeletionEndsAFollower":         deletionEndsAFollower,
		"PartitionsAreAdded":            partitionsAreAdded,
		"TopicIsDeletedAndCreatedAgain": topicIsDeletedAndCreatedAgain,
		"OnlyCommittedRecordsAreRead":   onlyCommittedRecordsAreRead,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, cluster)
		})
	}
}

func TestLeaderIsKilledUnderARound(t *testing.T) {
	t.Parallel()
	cluster := rig.Kafka(t, rig.KafkaNodes(3))
	cluster.CreateTopic(t, "t", 6)
	c := connect(t, cluster.Brokers(), "t", nil)
	c.deliver(numbered(0, 100))
	require.Empty(t, c.Warnings("t"))

	round := c.write(numbered(100, 100))
	leader := cluster.Leader(t, "t", round.Results[0].Partition)
	cluster.Node(leader).Kill()
	again := c.crash(round)
	c.settle(again)
	require.Equal(t, round.Results, again.Results, "the new leader knows the batch for a repeat")
	c.deliver(numbered(200, 100))

	cluster.Start(t, leader)
	c.deliver(numbered(300, 100))
	c.requireNumbered(400)
}

// seenByKcat is a line of `kcat -J`.
type seenByKcat struct {
	Partition    int32
	Offset, TS   int64
	Key, Payload *string
	Headers      []*string
}

func anotherClientReadsTheBytes(t *testing.T, cluster *rig.Cluster) {
	kcat := rig.Tool(t, "kcat")
	cluster.CreateTopic(t, "bytes", 12)
	var want []seenByKcat
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		records := []protocol.Record{record("order-1", codec), record("order-2", ""), record("order-6", ""), record("", "chosen"), record("order-1", "older")}
		records[2].Op, records[2].Value = protocol.Delete, nil
		records[3].Partition = 7
		records[4].Time -= 60_000
		origin := &protocol.Origin{Meta: []protocol.Header{{Name: "empty"}, {Name: "region", Value: "eu"}}}
		for i := range records {
			records[i].Origin, records[i].Headers = origin, []protocol.Header{{Name: "n", Value: fmt.Sprint(i)}}
		}
		results := connect(t, cluster.Brokers(), "bytes", object{"compression": codec}).deliver(records)
		for i, r := range records {
			seen := seenByKcat{Partition: []int32{10, 3, 9, 7, 10}[i], Offset: results[i].Offset, TS: r.Time, Key: text(r.Key), Payload: text(r.Value)}
			for _, part := range []string{"empty", "", "region", "eu", "n", fmt.Sprint(i), protocol.IDHeader, r.ID.String()} {
				seen.Headers = append(seen.Headers, &part)
			}
			require.Equal(t, seen.Partition, results[i].Partition)
			want = append(want, seen)
		}
	}

	out, err := exec.CommandContext(t.Context(), kcat, "-b", cluster.Brokers()[0], "-m", "60", "-C", "-t", "bytes", "-e", "-q", "-J", "-X", "check.crcs=true").Output()
	require.NoError(t, err)
	var got []seenByKcat
	for line := range strings.Lines(string(out)) {
		got = append(got, seenByKcat{})
		require.NoError(t, json.Unmarshal([]byte(line), &got[len(got)-1]))
	}
	require.ElementsMatch(t, want, got)
}

func text(b []byte) *string {
	if b == nil {
		return nil
	}
	return new(string(b))
}

func login(cluster *rig.Cluster, mechanism, password string) object {
	return object{
		"tls":  object{"ca_file": cluster.Certs.CAFile},
		"sasl": object{"mechanism": mechanism, "username": rig.KafkaUser, "password": password},
	}
}

func loginsAndCertificates(t *testing.T, cluster *rig.Cluster) {
	cluster.CreateTopic(t, "secure", 1)
	for _, mechanism := range []string{"plain", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		connect(t, cluster.SASLBrokers(), "secure", login(cluster, mechanism, rig.KafkaPassword)).deliver(series(mechanism))
	}
	certs := cluster.Certs
	c := connect(t, cluster.MutualTLSBrokers(), "secure", object{"tls": object{"ca_file": certs.CAFile, "cert_file": certs.CertFile, "key_file": certs.KeyFile}})
	c.deliver(series("certificate"))
	require.Equal(t, []string{"plain", "SCRAM-SHA-256", "SCRAM-SHA-512", "certificate"}, c.values())
	require.Empty(t, c.Probe(c.ctx, []string{"secure", "could-be-created"}))
	require.Empty(t, c.Probe(c.ctx, nil))

	for cause, options := range map[string]object{
		"Authentication failed": login(cluster, "SCRAM-SHA-256", "wrong-password"),
		"unknown authority":     {"tls": object{"ca_file": rig.Certificates(t).CAFile}},
		"tls and sasl":          nil,
	} {
		err := errors.Join(connect(t, cluster.SASLBrokers(), "secure", options).Probe(c.ctx, nil)...)
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "wrong-password")
	}
	noLogin := connect(t, cluster.SASLBrokers(), "secure", object{"tls": object{"ca_file": certs.CAFile}})
	require.ErrorContains(t, errors.Join(noLogin.Probe(c.ctx, nil)...), "tls and sasl")
	require.Eventually(t, func() bool { return noLogin.Down() != nil }, patience, tick)
}

func deniedAccessPauses(t *testing.T, cluster *rig.Cluster) {
	cluster.CreateTopic(t, "guarded", 1)
	c := connect(t, cluster.SASLBrokers(), "guarded", login(cluster, "PLAIN", rig.KafkaPassword))
	c.deliver(series("a"))
	allow := cluster.DenyWrites(t, "guarded")
	require.Eventually(t, func() bool {
		return strings.Contains(fmt.Sprint(c.Probe(c.ctx, []string{"guarded"})), "no permission to write")
	}, patience, tick)

	round := c.plan(series("b"))
	require.ErrorIs(t, c.sink.Send(c.ctx, round), sarama.ErrTopicAuthorizationFailed)
	require.Equal(t, only(protocol.Unwritten), fates(round))
	allow()
	c.deliver(round.Records)
	require.Equal(t, []string{"a", "b"}, c.values())
}

func checkAgreesWithTheBroker(t *testing.T, cluster *rig.Cluster) {
	c := connect(t, cluster.Brokers(), "strict", object{
		"compression": "none", "topic_config": object{"max.message.bytes": "1000", "cleanup.policy": "compact"},
	})
	const room = 1000 - batchOverhead - 59 // what a record of series takes besides its value
	records := series("a", "keyless", "tomorrow", "b", strings.Repeat("x", room), strings.Repeat("x", room+1))
	records[1].Key = nil
	records[2].Time += (24 * time.Hour).Milliseconds()
	for i := range records {
		records[i].Origin = creating
	}
	want := []string{codeKeyRequired, codeInvalidTimestamp, codeTooLarge}
	require.Equal(t, want, c.check(records...), "before the topic exists")

	var refused []int
	for i, result := range c.deliver(records) {
		if result.Fate == protocol.Poison {
			refused = append(refused, i)
		}
	}
	require.Equal(t, []int{1, 2, 5}, refused)
	require.Equal(t, want, c.check(records...))
	require.Len(t, c.values(), 3)
}

func oldRoundIsNotWrittenAgain(t *testing.T, cluster *rig.Cluster) {
	cluster.CreateTopic(t, "old", 3)
	c := connect(t, cluster.Brokers(), "old", nil)
	c.deliver(numbered(0, 20))
	var rounds []*protocol.Round
	for i := 1; i <= 8; i++ {
		rounds = append(rounds, c.write(numbered(i*20, 20)))
	}
	recent, old := c.crash(rounds[7]), c.crash(rounds[0])
	c.settle(recent)
	require.Equal(t, rounds[7].Results, recent.Results)
	c.settle(old) // the broker remembers only five batches
	require.Equal(t, only(protocol.Written), fates(old))
	c.requireNumbered(180)
}

func limitIsLoweredDuringACrash(t *testing.T, cluster *rig.Cluster) {
	cluster.CreateTopic(t, "lowered", 1)
	c := connect(t, cluster.Brokers(), "lowered", object{"compression": "none"})
	written := c.write(numbered(0, 20))
	unsent := c.plan(numbered(20, 20))
	cluster.Admin(t, func(admin sarama.ClusterAdmin) error {
		return admin.IncrementalAlterConfig(sarama.TopicResource, c.topic, map[string]sarama.IncrementalAlterConfigsEntry{
			"max.message.bytes": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: new("500")},
		}, false)
	})
	// Once the new limit holds, the broker refuses a batch before it looks for a repeat.
	require.Eventually(t, func() bool {
		written = c.crash(written)
		return c.sink.Send(c.ctx, written) == nil && written.Results[0].Offset == -1
	}, patience, tick)
	require.Equal(t, only(protocol.Written), fates(written))

	unsent = c.crash(unsent)
	c.settle(unsent)
	require.Equal(t, only(protocol.Suspect), fates(unsent))
	c.deliver(unsent.Records)
	c.requireNumbered(40)
	require.False(t, c.warns("sent again"))
}

func partitionsAreAdded(t *testing.T, cluster *rig.Cluster) {
	cluster.CreateTopic(t, "growing", 1)
	c := connect(t, cluster.Brokers(), "growing", nil)
	round := c.write([]protocol.Record{record("order-1", "before")})
	reader := connect(t, cluster.Brokers(), "growing", nil)
	values := reader.follow(protocol.ReadOptions{})
	require.Equal(t, "before", <-values)

	cluster.AddPartitions(t, "growing", 12)
	require.Empty(t, c.check(in(11, "new")...))
	again := c.crash(round)
	c.settle(again)
	require.Equal(t, round.Results, again.Results)
	require.EqualValues(t, 10, c.deliver([]protocol.Record{record("order-1", "after")})[0].Partition)
	require.Equal(t, "after", <-values)
}

func topicIsDeletedAndCreatedAgain(t *testing.T, cluster *rig.Cluster) {
	cluster.CreateTopic(t, "replaced", 2)
	c := connect(t, cluster.Brokers(), "replaced", nil)
	c.deliver(numbered(100, 40))
	cluster.DeleteTopic(t, "replaced")
	cluster.CreateTopic(t, "replaced", 2)
	c.deliver(numbered(0, 40))
	c.requireNumbered(40)

	cluster.DeleteTopic(t, "replaced")
	records := series("again")
	records[0].Origin = creating
	c.deliver(records)
	require.Equal(t, []string{"again"}, c.values())
}

func onlyCommittedRecordsAreRead(t *testing.T, cluster *rig.Cluster) {
	cluster.CreateTopic(t, "transactions", 1)
	c := connect(t, cluster.Brokers(), "transactions", nil)
	other, err := kgo.NewClient(kgo.SeedBrokers(cluster.Brokers()...), kgo.TransactionalID("test"), kgo.DefaultProduceTopic(c.topic))
	require.NoError(t, err)
	defer other.Close()
	for _, value := range []string{"aborted", "committed", "aborted", "committed", "open"} {
		require.NoError(t, other.BeginTransaction())
		require.NoError(t, other.ProduceSync(c.ctx, kgo.StringRecord(value)).FirstErr())
		if value != "open" {
			require.NoError(t, other.EndTransaction(c.ctx, value == "committed"))
		}
	}
	require.Equal(t, []string{"committed", "committed"}, c.values())
}

func collidingNameIsRefused(t *testing.T, cluster *rig.Cluster) {
	cluster.CreateTopic(t, "web.clicks", 1)
	c, r := connect(t, cluster.Brokers(), "web_clicks", nil), record("k", "a")
	r.Origin = creating
	require.Equal(t, []string{codeInvalidTopic}, c.check(r))
}

func deletionEndsAFollower(t *testing.T, cluster *rig.Cluster) {
	cluster.CreateTopic(t, "followed", 1)
	c := connect(t, cluster.Brokers(), "followed", nil)
	c.deliver(series("a"))
	err := c.Read(c.ctx, c.topic, protocol.ReadOptions{Follow: true}, func(stored []protocol.Stored) error {
		if len(stored) > 0 {
			cluster.DeleteTopic(t, c.topic)
		}
		return nil
	})
	require.ErrorContains(t, err, "was deleted")
	require.Equal(t, protocol.CodeUnavailable, protocol.AsProblem(err, "").Code)
}
