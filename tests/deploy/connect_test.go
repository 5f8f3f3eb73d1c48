package deploy

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

// connect runs `headgate check --connect` on a config.
func connect(t *testing.T, config string, args ...string) (string, error) {
	file := write(t, filepath.Join(t.TempDir(), "headgate.yaml"), config)
	out, err := exec.CommandContext(t.Context(), rig.Binary(t), append([]string{"check", "--connect", file}, args...)...).CombinedOutput()
	return string(out), err
}

func TestCheckNamesEachUnreachableServer(t *testing.T) {
	t.Parallel()
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	sound := rig.Serve(t, "")
	for _, c := range []struct{ addr, cause, timeout string }{
		{fmt.Sprintf("127.0.0.1:%d", rig.FreePort(t)), "connection refused", "1m"},
		{silent.Addr().String(), "no answer in time", "3s"},
	} {
		out, err := connect(t, fmt.Sprintf(`schemas: {registry: {url: "%[2]s/registry"}}
transports:
  kafka: {kind: kafka, brokers: ["%[1]s"]}
  warehouse: {kind: sql, url: "postgres://user:hush-hush@%[1]s/db"}
  jms: {kind: amqp, url: "amqp://user:hush-hush@%[1]s"}
  hook: {kind: http, url: "http://%[1]s"}
gateways:
  - {name: a, kind: kafka, brokers: ["%[1]s"], topic: in, stream: a, node: a}
node: a
peers: ["http://%[1]s"]
peer_token: hush-hush
`, c.addr, sound.URL), "--timeout", c.timeout)
		require.Error(t, err)
		for _, part := range []string{":3: transports.kafka", ":4: transports.warehouse", ":5: transports.jms", ":6: transports.hook", "gateway a", "catalog", ":10: peers"} {
			assert.Regexp(t, part+": .*("+c.cause+"|timeout)", out)
		}
		require.NotContains(t, out, "registry", "one that answers is not blamed for the others' silence")
		require.NotContains(t, out, "hush-hush")
	}
}

// deny takes one permission on a resource from [rig.KafkaUser].
func deny(t *testing.T, cluster *rig.Cluster, kind sarama.AclResourceType, name string, operation sarama.AclOperation) {
	resource := sarama.Resource{ResourceType: kind, ResourceName: name, ResourcePatternType: sarama.AclPatternLiteral}
	cluster.Admin(t, func(admin sarama.ClusterAdmin) error {
		return admin.CreateACLs([]*sarama.ResourceAcls{{Resource: resource, Acls: []*sarama.Acl{
			{Principal: "User:*", Host: "*", Operation: sarama.AclOperationAll, PermissionType: sarama.AclPermissionAllow},
			{Principal: "User:" + rig.KafkaUser, Host: "*", Operation: operation, PermissionType: sarama.AclPermissionDeny},
		}}})
	})
}

func TestCheckNamesEachMissingTopicAndPermission(t *testing.T) {
	t.Parallel()
	cluster := rig.Kafka(t, rig.KafkaSecured())
	for _, topic := range []string{"open", "no-write", "no-read", "hidden"} {
		cluster.CreateTopic(t, topic, 1, "retention.ms=-1")
	}
	deny(t, cluster, sarama.AclResourceTopic, "no-write", sarama.AclOperationWrite)
	deny(t, cluster, sarama.AclResourceTopic, "no-read", sarama.AclOperationRead)
	deny(t, cluster, sarama.AclResourceTopic, "hidden", sarama.AclOperationAll)
	deny(t, cluster, sarama.AclResourceTopic, "no-create", sarama.AclOperationCreate)
	deny(t, cluster, sarama.AclResourceCluster, "kafka-cluster", sarama.AclOperationCreate)
	deny(t, cluster, sarama.AclResourceGroup, "no-join", sarama.AclOperationRead)
	// A broker shows a change's topics before it applies its permissions, but takes changes in turn.
	cluster.CreateTopic(t, "later", 1)
	cluster.CreateTopic(t, "last", 1)

	login := fmt.Sprintf("brokers: [%q], tls: {ca_file: %q}, sasl: {mechanism: PLAIN, username: %s, password: %s}",
		cluster.SASLBrokers()[0], cluster.Certs.CAFile, rig.KafkaUser, rig.KafkaPassword)
	transport := "transports: {kafka: {kind: kafka, " + login + "}}\n"
	// A new broker's first handshakes can take longer than a check waits.
	require.NoError(t, cluster.Node(0).Await(t.Context(), func() error {
		if out, err := connect(t, transport); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}))
	ingestor := func(topic string) string { return "ingestors: [{name: a, match: {stream: " + topic + "}}]\n" }
	catalog := func(topic string) string { return "catalog: {topic: " + topic + "}\n" }
	gateway := func(options string) string {
		return "gateways: [{name: a, kind: kafka, stream: a, " + login + ", " + options + "}]"
	}
	for _, c := range []struct{ config, want string }{
		{ingestor("creatable") + catalog("open") + gateway("topic: open, group: g"), "every connection works"},
		{
			ingestor("no-write") + catalog("no-read") + gateway("topic: no-read"),
			"(?s)gateway a: topic no-read: .*permission to read.*transports.kafka: topic no-write: .*permission to write.*catalog: topic no-read: .*permission to read",
		},
		{
			ingestor("no-create") + catalog("no-write") + gateway("topic: absent"),
			"(?s)absent.*does not exist.*cannot create topic no-create: .*not authorized.*catalog: topic no-write: .*permission to write",
		},
		{
			ingestor("hidden") + catalog("no-create") + gateway("topic: open, group: no-join"),
			"(?s)group no-join: .*permission to read.*topic hidden: .*not authorized.*catalog: the topic no-create .*could not be created",
		},
	} {
		out, _ := connect(t, transport+c.config)
		assert.Regexp(t, c.want, out, c.config)
	}
}
