package kafkalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"headgate/internal/kafkaconn"
	"headgate/internal/pause"
	"headgate/protocol"
)

// otherRegistryTopic is where Confluent's Schema Registry and its relatives keep their schemas.
const otherRegistryTopic = "_schemas"

// keepForever is the settings under which Kafka removes no entry.
var keepForever = map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}

func unfit(format string, args ...any) error {
	return protocol.Problemf(protocol.CodeConflict, format, args...)
}

// Probe writes nothing, and returns why the topic could not be used. A topic that is yet to be
// created is no fault, if this client may create it.
func (l *Log) Probe(ctx context.Context) error {
	_, err := kafkaconn.Await(ctx, func() (string, error) { return l.locate(ctx, true) })
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("connect to Kafka at %s: %w", strings.Join(l.brokers, ", "), err)
	}
	return err
}

// locate checks the cluster and the topic, and returns the address of the topic's leader. A probe
// creates nothing, and checks permissions instead.
func (l *Log) locate(ctx context.Context, probe bool) (string, error) {
	client, err := sarama.NewClient(l.brokers, l.config)
	if err != nil {
		return "", err
	}
	defer client.Close()
	if err := l.checkAlone(client); err != nil {
		return "", err
	}
	if err := client.RefreshMetadata(l.options.Topic); errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		if err := l.create(client, probe); err != nil {
			return "", fmt.Errorf("the topic %s does not exist and could not be created (%w): create it with one partition, retention.ms=-1 and retention.bytes=-1, "+
				"or use an outside registry with `catalog: off`", l.options.Topic, err)
		}
		if probe {
			return "", nil
		}
	} else if err != nil && !settling(err) {
		return "", err
	}
	if probe {
		if err := kafkaconn.CheckTopic(client, l.options.Topic, sarama.AclOperationRead, sarama.AclOperationWrite); err != nil {
			return "", err
		}
	}
	for deadline := time.Now().Add(timeout); ; {
		address, err := l.verify(client)
		if !settling(err) || time.Now().After(deadline) {
			return address, err
		}
		if err := pause.For(ctx, 50*time.Millisecond); err != nil {
			return "", err
		}
	}
}

// settling reports whether err is one that a new topic, or a new leader, gives for a moment.
func settling(err error) bool {
	return errors.Is(err, sarama.ErrUnknownTopicOrPartition) || errors.Is(err, sarama.ErrLeaderNotAvailable) ||
		errors.Is(err, sarama.ErrNotLeaderForPartition) || errors.Is(err, sarama.ErrOffsetNotAvailable)
}

func (l *Log) checkAlone(client sarama.Client) error {
	if l.options.IgnoreSchemasTopic {
		return nil
	}
	switch err := client.RefreshMetadata(otherRegistryTopic); {
	case errors.Is(err, sarama.ErrUnknownTopicOrPartition), errors.Is(err, sarama.ErrTopicAuthorizationFailed):
		return nil
	case err != nil && !errors.Is(err, sarama.ErrLeaderNotAvailable):
		return err
	}
	return unfit("this Kafka cluster has a %s topic, so another schema registry gives out ids for it, and Headgate's own would clash with them. "+
		"To use that registry, start with --registry URL. If it is retired, or its consumers never read Headgate's topics, "+
		"set `catalog: {ignore_schemas_topic: true}` in the config", otherRegistryTopic)
}

func (l *Log) create(client sarama.Client, dryRun bool) error {
	admin, err := sarama.NewClusterAdminFromClient(client) // closed with the client
	if err != nil {
		return err
	}
	settings := map[string]*string{"unclean.leader.election.enable": new("false")}
	for name, value := range keepForever {
		settings[name] = &value
	}
	err = admin.CreateTopic(l.options.Topic, &sarama.TopicDetail{
		NumPartitions: 1, ReplicationFactor: int16(min(len(client.Brokers()), 3)), ConfigEntries: settings,
	}, dryRun)
	if errors.Is(err, sarama.ErrTopicAlreadyExists) {
		return nil
	}
	return err
}

// verify returns the leader's address once the topic is fit for a log and the leader serves it.
func (l *Log) verify(client sarama.Client) (string, error) {
	topic := l.options.Topic
	if err := client.RefreshMetadata(topic); err != nil {
		return "", err
	}
	partitions, err := client.Partitions(topic)
	if err != nil {
		return "", err
	}
	if len(partitions) != 1 {
		return "", unfit("%s has %d partitions, and a catalog needs exactly one: set catalog.topic to an unused name, or delete the topic and let Headgate create it", l, len(partitions))
	}
	if err := l.verifySettings(client); err != nil {
		return "", err
	}
	if _, err := client.GetOffset(topic, 0, sarama.OffsetNewest); err != nil {
		return "", err
	}
	leader, err := client.Leader(topic, 0)
	if err != nil {
		return "", err
	}
	return leader.Addr(), nil
}

// verifySettings passes over settings that it may not read: a lost entry is still noticed as a gap.
func (l *Log) verifySettings(client sarama.Client) error {
	admin, err := sarama.NewClusterAdminFromClient(client) // closed with the client
	if err != nil {
		return err
	}
	results, err := admin.DescribeConfigs([]*sarama.ConfigResource{{
		Type: sarama.TopicResource, Name: l.options.Topic, ConfigNames: slices.Sorted(maps.Keys(keepForever)),
	}}, sarama.DescribeConfigsOptions{})
	if err != nil {
		return err
	}
	var found, wanted []string
	for _, result := range results {
		if code := result.ErrorCode; code != sarama.ErrNoError && code != sarama.ErrTopicAuthorizationFailed {
			return code
		}
		for _, setting := range result.Configs {
			if want, ok := keepForever[setting.Name]; ok && setting.Value != want {
				found, wanted = append(found, setting.Name+"="+setting.Value), append(wanted, setting.Name+"="+want)
			}
		}
	}
	if found == nil {
		return nil
	}
	return unfit("%s has %s, so Kafka would remove schemas from it. Mend it with: kafka-configs.sh --bootstrap-server %s --alter --topic %s --add-config %s",
		l, strings.Join(found, " and "), l.brokers[0], l.options.Topic, strings.Join(wanted, ","))
}
