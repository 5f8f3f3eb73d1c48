package hydra

import (
	"net/http"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

func TestOnKafka(t *testing.T) {
	cluster := rig.Kafka(t)
	s := serve(t, `
transports: {kafka: {kind: kafka, brokers: [`+strings.Join(cluster.Brokers(), ",")+`]}}
ingestors: [{name: mine, match: {stream: orders}}]`)
	s.createTopic(t, "a.entity", "Entity")
	s.createTopic(t, "a.entity", "Entity")
	s.createTopic(t, "a.event", "Event")
	require.Equal(t, http.StatusOK, s.do(t, "POST /streams", asJSON, streamBody("CurrentState", personSchema)).status)

	const records = "POST /v2/topics/a.entity/records"
	s.play(t, nil, []exchange{
		{"declared ingestor", post, "hydra-kafka-topic: orders", `{"shop":"s","id":1}`, 200, ok, ""},
		{"record", records, asJSON, `{"key":{"id":1},"value":` + ann + `}`, 200, `{"offset":0,"partition":…}`, ""},
		{"tombstone in the same partition", records, asJSON, `{"key":{"id":1}}`, 200, `{"offset":1,"partition":…}`, ""},
		{"too large", records, asJSON, `{"key":{"id":1},"value":{"id":1,"name":"` + strings.Repeat("a", 2<<20) + `"}}`, 413, "…max.message.bytes…", ""},
		{"compacted", post, "hydra-kafka-topic: acme.Person", ann, 400, kafka(400, "…needs a key"), ""},
		{"missing topic", post, "hydra-kafka-topic: typo; hydra-schema: people", ann, 400, kafka(400, "topic typo does not exist…"), ""},
	})
	require.Equal(t, []string{`s|1={"shop":"s","id":1}`}, s.stored(t, "orders"))
	key := "\x00\x00\x00\x00\x03\x02="
	require.Equal(t, []string{key + storedAnn, key + "null"}, s.stored(t, "a.entity"))

	cluster.Admin(t, func(admin sarama.ClusterAdmin) error {
		topics, err := admin.ListTopics()
		if err != nil {
			return err
		}
		require.EqualValues(t, 3, topics["a.entity"].NumPartitions)
		require.Equal(t, new("compact"), topics["a.entity"].ConfigEntries["cleanup.policy"])
		require.Contains(t, topics, "a.event")
		require.Nil(t, topics["a.event"].ConfigEntries["cleanup.policy"])
		return nil
	})
}
