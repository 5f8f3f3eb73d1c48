package rig

import (
	"errors"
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

// metadata asks one node what it knows of topics.
func (n *kafkaNode) metadata(topics ...string) (*sarama.MetadataResponse, error) {
	config, broker := adminConfig(), sarama.NewBroker(n.plain)
	config.Net.ReadTimeout = 2 * time.Second
	if err := broker.Open(config); err != nil {
		return nil, err
	}
	defer broker.Close()
	return broker.GetMetadata(sarama.NewMetadataRequest(config.Version, topics))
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
// until the brokers know it.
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

// awaitPartitions waits until every node that answers sees so many partitions.
func (c *Cluster) awaitPartitions(t testing.TB, topic string, partitions int32) {
	t.Helper()
	require.NoError(t, await(t.Context(), func() error {
		result := errors.New("no broker answers")
		for _, n := range c.nodes {
			response, err := n.metadata(topic)
			if err != nil {
				continue
			}
			if seen := len(response.Topics[0].Partitions); seen != int(partitions) {
				return fmt.Errorf("%s sees %d partitions of %s", n.plain, seen, topic)
			}
			result = nil
		}
		return result
	}))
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
