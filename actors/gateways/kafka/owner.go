package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"

	"headgate/internal/pause"
	"headgate/protocol"
)

// position is what a single owner commits.
type position struct {
	Topic string `json:"topic"`
	// TopicID changes when the topic is made again, or is another cluster's.
	TopicID string          `json:"topic_id"`
	Last    map[int32]int64 `json:"last"`
}

func (g *gateway) runAsOwner(ctx context.Context, client sarama.Client, saved []byte, emit func(protocol.Pull) error) error {
	if _, err := g.partitions(client); err != nil {
		return err
	}
	at, err := g.resume(client, saved)
	if err != nil {
		return err
	}
	in := g.newIntake(emit)
	maps.Copy(in.last, at.Last)
	in.encode = func(last map[int32]int64) ([]byte, error) { return json.Marshal(position{at.Topic, at.TopicID, last}) }
	consumer, err := sarama.NewConsumerFromClient(client)
	if err != nil {
		return err
	}
	defer consumer.Close()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		started := map[int32]bool{}
		for {
			partitions, err := g.partitions(client)
			if err != nil {
				return err
			}
			for _, partition := range partitions {
				if !started[partition] {
					started[partition] = true
					last, known := at.Last[partition]
					group.Go(func() error { return in.own(ctx, client, consumer, partition, last, known) })
				}
			}
			if err := pause.For(ctx, refresh); err != nil {
				return err
			}
			if id, err := g.topicID(client); err != nil {
				return err
			} else if id != at.TopicID {
				return fmt.Errorf("the topic %q was made again", g.Topic)
			}
		}
	})
	return group.Wait()
}

func (g *gateway) resume(client sarama.Client, saved []byte) (position, error) {
	var at position
	if saved != nil {
		if err := json.Unmarshal(saved, &at); err != nil {
			return at, fmt.Errorf("read the saved position: %w", err)
		}
	}
	id, err := g.topicID(client)
	if err != nil {
		return at, err
	}
	if saved != nil && (at.Topic != g.Topic || at.TopicID != id && at.TopicID != "" && id != "") {
		g.env.Logger.Warn("this is not the topic that the gateway was reading, so it is read from the start",
			"topic", g.Topic, "id", id, "was", at.Topic, "was_id", at.TopicID)
		at.Last = nil
	}
	at.Topic, at.TopicID = g.Topic, id
	return at, nil
}

// topicID returns "" from a broker older than 2.8, which has none.
func (g *gateway) topicID(client sarama.Client) (string, error) {
	broker := client.LeastLoadedBroker()
	if broker == nil {
		return "", sarama.ErrOutOfBrokers
	}
	response, err := broker.GetMetadata(sarama.NewMetadataRequest(g.config.Version, []string{g.Topic}))
	switch {
	case err != nil:
	case len(response.Topics) != 1:
		err = sarama.ErrIncompleteResponse
	case !errors.Is(response.Topics[0].Err, sarama.ErrNoError):
		err = response.Topics[0].Err
	case response.Topics[0].Uuid == sarama.Uuid{}:
		return "", nil
	default:
		return response.Topics[0].Uuid.String(), nil
	}
	return "", fmt.Errorf("look up the topic %q: %w", g.Topic, err)
}

// own reads a partition after last, or from its oldest record if that is not known.
func (in *intake) own(ctx context.Context, client sarama.Client, consumer sarama.Consumer, partition int32, last int64, known bool) error {
	next, end, err := in.bounds(client, partition)
	if err == nil && known {
		next, err = in.settle(partition, last+1, next, end)
	}
	if err != nil {
		return err
	}
	source, err := consumer.ConsumePartition(in.Topic, partition, next)
	if err != nil {
		return fmt.Errorf("read %s/%d: %w", in.Topic, partition, err)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		for err := range source.Errors() {
			stop(fmt.Errorf("read %s/%d: %w", in.Topic, partition, err.Err))
		}
	}()
	err = in.pump(ctx, partition, reader{source, next}, func(*sarama.ConsumerMessage) {})
	source.AsyncClose()
	<-drained
	if err != nil {
		return err
	}
	stop(fmt.Errorf("read %s/%d: the consumer stopped", in.Topic, partition))
	return context.Cause(ctx)
}
