package rig

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
)

func adminConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Metadata.AllowAutoTopicCreation = false
	config.Net.ReadTimeout = 15 * time.Second
	config.Admin.Timeout = 10 * time.Second
	return config
}

// ask puts questions to one node.
func (n *kafkaNode) ask(questions func(*sarama.Broker) error) error {
	broker := sarama.NewBroker(n.plain)
	if err := broker.Open(adminConfig()); err != nil {
		return err
	}
	defer broker.Close()
	return questions(broker)
}

// awaitNodes waits until check passes on every node that is running. Each learns of a change in
// its own time.
func (c *Cluster) awaitNodes(t testing.TB, check func(id int, broker *sarama.Broker) error) {
	t.Helper()
	for id, n := range c.nodes {
		require.NoError(t, await(t.Context(), func() error {
			if !n.process.running() {
				return nil
			}
			return n.ask(func(broker *sarama.Broker) error { return check(id, broker) })
		}), "node %d", id)
	}
}

// Admin runs one change or query with a client that has every right.
func (c *Cluster) Admin(t testing.TB, use func(sarama.ClusterAdmin) error) {
	t.Helper()
	admin, err := sarama.NewClusterAdmin(c.Brokers(), adminConfig())
	require.NoError(t, err)
	defer admin.Close()
	require.NoError(t, use(admin))
}

// CreateTopic makes a topic with the default replication and "name=value" settings, and waits
// until the brokers serve it.
func (c *Cluster) CreateTopic(t testing.TB, topic string, partitions int32, settings ...string) {
	t.Helper()
	detail := &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: -1, ConfigEntries: map[string]*string{}}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		detail.ConfigEntries[name] = &value
	}
	c.Admin(t, func(admin sarama.ClusterAdmin) error { return admin.CreateTopic(topic, detail, false) })
	c.awaitPartitions(t, topic, partitions)
}

// AddPartitions grows a topic to so many partitions in all.
func (c *Cluster) AddPartitions(t testing.TB, topic string, partitions int32) {
	t.Helper()
	c.Admin(t, func(admin sarama.ClusterAdmin) error { return admin.CreatePartitions(topic, partitions, nil, false) })
	c.awaitPartitions(t, topic, partitions)
}

// DeleteTopic removes a topic, and waits until the brokers have forgotten it.
func (c *Cluster) DeleteTopic(t testing.TB, topic string) {
	t.Helper()
	c.Admin(t, func(admin sarama.ClusterAdmin) error { return admin.DeleteTopic(topic) })
	c.awaitPartitions(t, topic, 0)
}

// awaitPartitions waits until every node sees so many partitions, and serves those that it leads.
func (c *Cluster) awaitPartitions(t testing.TB, topic string, partitions int32) {
	t.Helper()
	c.awaitNodes(t, func(id int, broker *sarama.Broker) error {
		metadata, err := broker.GetMetadata(sarama.NewMetadataRequest(sarama.DefaultVersion, []string{topic}))
		if err != nil {
			return err
		}
		seen := metadata.Topics[0].Partitions
		if len(seen) != int(partitions) {
			return fmt.Errorf("it sees %d partitions of %s", len(seen), topic)
		}
		// A broker names itself as the leader before it has made the log.
		request := sarama.NewOffsetRequest(sarama.DefaultVersion)
		for _, p := range seen {
			if int(p.Leader) == id {
				request.AddBlock(topic, p.ID, sarama.OffsetOldest, 1)
			}
		}
		offsets, err := broker.GetAvailableOffsets(request)
		if err != nil {
			return err
		}
		for partition, block := range offsets.Blocks[topic] {
			if block.Err != sarama.ErrNoError {
				return fmt.Errorf("%s/%d: %w", topic, partition, block.Err)
			}
		}
		return nil
	})
}

// Leader returns the node that leads a partition, or -1 if none does.
func (c *Cluster) Leader(t testing.TB, topic string, partition int32) (id int) {
	t.Helper()
	c.Admin(t, func(admin sarama.ClusterAdmin) error {
		topics, err := admin.DescribeTopics([]string{topic})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(topics[0].Partitions, func(p *sarama.PartitionMetadata) bool { return p.ID == partition })
		if i < 0 {
			return fmt.Errorf("%s has no partition %d", topic, partition)
		}
		id = int(topics[0].Partitions[i].Leader)
		return nil
	})
	return id
}

// DenyWrites forbids [KafkaUser] to write to a topic of a [KafkaSecured] cluster, and returns
// what allows it again. Brokers apply either a moment later.
func (c *Cluster) DenyWrites(t testing.TB, topic string) (allow func()) {
	t.Helper()
	resource := sarama.Resource{ResourceType: sarama.AclResourceTopic, ResourceName: topic, ResourcePatternType: sarama.AclPatternLiteral}
	c.Admin(t, func(admin sarama.ClusterAdmin) error {
		return admin.CreateACLs([]*sarama.ResourceAcls{{Resource: resource, Acls: []*sarama.Acl{
			{Principal: "User:*", Host: "*", Operation: sarama.AclOperationAll, PermissionType: sarama.AclPermissionAllow},
			{Principal: "User:" + KafkaUser, Host: "*", Operation: sarama.AclOperationWrite, PermissionType: sarama.AclPermissionDeny},
		}}})
	})
	return func() {
		c.Admin(t, func(admin sarama.ClusterAdmin) error {
			_, err := admin.DeleteACL(sarama.AclFilter{
				ResourceType: resource.ResourceType, ResourceName: &topic, ResourcePatternTypeFilter: resource.ResourcePatternType,
				Operation: sarama.AclOperationWrite, PermissionType: sarama.AclPermissionDeny,
			}, false)
			return err
		})
	}
}
