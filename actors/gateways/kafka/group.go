package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"headgate/protocol"
)

// member reads the partitions that its group gives it. It marks an offset once the records up to
// it are committed here, and sarama sends the marks to Kafka each second and before leaving.
type member struct {
	*intake
	client sarama.Client
	stop   context.CancelCauseFunc
}

func (g *gateway) runInGroup(ctx context.Context, client sarama.Client, emit func(protocol.Pull) error) error {
	if _, err := g.partitions(client); err != nil {
		return err
	}
	group, err := sarama.NewConsumerGroupFromClient(g.Group, client)
	if err != nil {
		return err
	}
	defer group.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	fail := func(err error) { stop(fmt.Errorf("read %s in the group %q: %w", g.Topic, g.Group, err)) }
	go func() {
		for err := range group.Errors() {
			if !isRebalance(err) {
				fail(err)
			}
		}
	}()
	m := &member{g.newIntake(emit), client, stop}
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{g.Topic}, m); err != nil {
			fail(err)
		}
	}
	return context.Cause(ctx)
}

// isRebalance reports whether an error only says that the group has moved on.
func isRebalance(err error) bool {
	return errors.Is(err, sarama.ErrRebalanceInProgress) || errors.Is(err, sarama.ErrIllegalGeneration) ||
		errors.Is(err, sarama.ErrUnknownMemberId)
}

// Setup forgets the partitions that may have gone to other members.
func (m *member) Setup(sarama.ConsumerGroupSession) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.last)
	return m.emit(protocol.Pull{})
}

func (m *member) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m *member) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	first, err := m.start(session, claim)
	if err == nil {
		err = m.pump(session.Context(), claim.Partition(), reader{claim, first}, func(last *sarama.ConsumerMessage) {
			session.MarkMessage(last, "")
		})
	}
	if err != nil && session.Context().Err() == nil {
		m.stop(err)
	}
	return nil
}

// start returns the claim's first offset. sarama starts at the oldest record both when the group
// has no offset and, silently, when its offset is out of range, so that is told apart here.
func (m *member) start(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) (int64, error) {
	if claim.InitialOffset() >= 0 {
		return claim.InitialOffset(), nil
	}
	partition := claim.Partition()
	oldest, end, err := m.bounds(m.client, partition)
	if err != nil {
		return 0, err
	}
	// The admin shares the client, which closing it would close.
	admin, err := sarama.NewClusterAdminFromClient(m.client)
	if err != nil {
		return 0, err
	}
	offsets, err := admin.ListConsumerGroupOffsets(m.Group, map[string][]int32{m.Topic: {partition}})
	if err != nil {
		return 0, fmt.Errorf("look up the offsets of the group %q: %w", m.Group, err)
	}
	if block := offsets.GetBlock(m.Topic, partition); block != nil && block.Offset >= 0 {
		if _, err := m.settle(partition, block.Offset, oldest, end); err != nil {
			return 0, err
		}
		// One of these moves the group's offset forward, and the other back.
		session.MarkOffset(m.Topic, partition, oldest, "")
		session.ResetOffset(m.Topic, partition, oldest, "")
	}
	return oldest, nil
}
