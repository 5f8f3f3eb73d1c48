package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"github.com/IBM/sarama"

	"headgate/protocol"
)

// Provision creates a topic unless it exists, with the layout laid over the configured settings.
func (t *transport) Provision(ctx context.Context, topic string, layout protocol.Layout) error {
	if problem := t.checkName(topic); problem != nil {
		return problem
	}
	if f, err := t.cluster.refresh(ctx, topic, false); err != nil || !f.missing {
		return err
	}
	detail := *t.cluster.newTopic
	detail.NumPartitions = cmp.Or(layout.Partitions, detail.NumPartitions)
	if layout.Compacted {
		detail.ConfigEntries = map[string]*string{}
		maps.Copy(detail.ConfigEntries, t.cluster.newTopic.ConfigEntries)
		detail.ConfigEntries["cleanup.policy"] = new("compact")
	}
	err := t.cluster.create(ctx, topic, &detail, false)
	if errors.Is(err, sarama.ErrInvalidPartitions) || errors.Is(err, sarama.ErrPolicyViolation) || errors.Is(err, sarama.ErrInvalidTopic) {
		return protocol.Problemf(codeInvalidTopic, "%v", err)
	}
	return err
}
