package kafka

import (
	"context"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"headgate/internal/kafkaconn"
)

// Probe checks that each broker lets us in, and that each topic can be written or created.
func (t *transport) Probe(ctx context.Context, topics []string) []error {
	c := t.cluster
	var metadata *sarama.MetadataResponse
	request := c.metadataRequest(topics)
	request.IncludeTopicAuthorizedOperations = true
	err := c.query(ctx, func(b *sarama.Broker) (err error) {
		metadata, err = b.GetMetadata(request)
		return err
	})
	if err != nil {
		return []error{err}
	}

	// A wrong advertised.listeners shows only here: the address in the config works.
	errs := make([]error, len(metadata.Brokers))
	each(len(metadata.Brokers), func(i int) {
		broker := metadata.Brokers[i]
		conn, err := dial(ctx, broker.Addr(), c.config)
		if conn.close(); err != nil {
			errs[i] = fmt.Errorf("cannot reach broker %d at the address that it advertises: %w", broker.ID(), err)
		}
	})
	for _, topic := range metadata.Topics {
		errs = append(errs, t.probeTopic(ctx, topic))
	}
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

func (t *transport) probeTopic(ctx context.Context, topic *sarama.TopicMetadata) error {
	if problem := t.checkName(topic.Name); problem != nil {
		return problem
	}
	f, err := t.cluster.refresh(ctx, topic.Name, false)
	switch {
	case err != nil:
		return err
	case f.missing:
		return t.cluster.create(ctx, topic.Name, t.cluster.newTopic, true)
	case f.err != nil:
		return f.err
	}
	if err := kafkaconn.Permits("topic "+topic.Name, topic.TopicAuthorizedOperations, sarama.AclOperationWrite); err != nil {
		return err
	}
	if partition := slices.Index(f.leaders, ""); partition >= 0 {
		_, err = f.leader(topic.Name, int32(partition))
	}
	return err
}
