package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"headgate/protocol"
)

// outcome is what one attempt learned of a batch.
type outcome struct {
	fate   protocol.Fate
	offset int64           // of the first record, if it is written; -1 if the broker did not say
	cause  error           // of a refusal
	faults map[int32]error // the records that the broker named, by their place in the batch
	given  int32           // how many results next has returned
}

// next returns the result of the batch's next record.
func (o *outcome) next(partition int32) protocol.Result {
	result := protocol.Result{Fate: o.fate, Partition: partition, Offset: -1, Err: o.cause}
	switch {
	case o.fate == protocol.Written && o.offset >= 0:
		result.Offset = o.offset + int64(o.given)
	case len(o.faults) == 0:
	case o.faults[o.given] != nil:
		result.Fate, result.Err = protocol.Poison, o.faults[o.given]
	default:
		result.Fate, result.Err = protocol.Unwritten, nil
	}
	o.given++
	return result
}

// judge sets a batch's outcome from the broker's answer, and returns a reason to pause. A batch
// left undecided becomes Unwritten unless some attempt may have written it.
func (s *sink) judge(ctx context.Context, b *batch, answer *sarama.ProduceResponseBlock) error {
	if answer == nil {
		b.maybe = true
		return s.explain(b, sarama.ErrIncompleteResponse, nil)
	}
	if answer.Err == sarama.ErrNoError {
		if b.maybe && s.expired(b) {
			s.countDoubled(s.topic, int(b.count), "their producer was past its expiry")
		}
		b.outcome = outcome{fate: protocol.Written, offset: answer.Offset}
		return nil
	}
	cause := s.explain(b, answer.Err, answer.ErrorMessage)
	switch answer.Err {
	case sarama.ErrDuplicateSequenceNumber:
		b.outcome = outcome{fate: protocol.Written, offset: -1}
		return nil

	// The fault lies in the records, so the identical batch will never pass.
	case sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge, sarama.ErrInvalidRecord, sarama.ErrInvalidTimestamp:
		s.stale = true
		if err := s.abandon(ctx, b); err != nil || b.outcome.fate == protocol.Written {
			return err
		}
		b.outcome = s.blame(b, answer, cause)
		return nil

	// The broker and we disagree about the producer: the topic was replaced, or lost its tail, or
	// a round restored from a note is no longer among the last five.
	case sarama.ErrOutOfOrderSequenceNumber, sarama.ErrUnknownProducerID, sarama.ErrInvalidProducerEpoch,
		sarama.ErrProducerFenced, sarama.ErrInvalidProducerIDMapping:
		if err := s.abandon(ctx, b); err != nil || b.outcome.fate == protocol.Written {
			return err
		}

	// Refused before the append, for a cause that can pass. CORRUPT_MESSAGE is a bad checksum.
	case sarama.ErrUnknownTopicOrPartition, sarama.ErrInvalidTopic, sarama.ErrNotEnoughReplicas,
		sarama.ErrTopicAuthorizationFailed, sarama.ErrClusterAuthorizationFailed, sarama.ErrInvalidMessage,
		sarama.ErrInvalidRequiredAcks, sarama.ErrUnsupportedCompressionType, sarama.ErrUnsupportedForMessageFormat,
		sarama.ErrUnsupportedVersion, sarama.ErrPolicyViolation:

	// Anything else can follow the append. That includes NOT_LEADER_OR_FOLLOWER, which a leader
	// also sends when it is replaced while it waits for its followers.
	default:
		b.maybe = true
	}
	return cause
}

func (s *sink) explain(b *batch, code error, detail *string) error {
	if detail == nil || *detail == "" {
		return fmt.Errorf("topic %s, partition %d: %w", s.topic, b.partition, code)
	}
	return fmt.Errorf("topic %s, partition %d: %w: %s", s.topic, b.partition, code, *detail)
}

// blame puts a refusal on the records that the broker names, or else on the whole batch.
func (s *sink) blame(b *batch, answer *sarama.ProduceResponseBlock, cause error) outcome {
	if b.count == 1 && len(answer.RecordErrors) == 0 {
		return outcome{fate: protocol.Poison, cause: cause}
	}
	o := outcome{fate: protocol.Suspect, cause: cause, faults: map[int32]error{}}
	for _, named := range answer.RecordErrors {
		if named.BatchIndex >= 0 && named.BatchIndex < b.count {
			o.faults[named.BatchIndex] = s.explain(b, answer.Err, named.BatchIndexErrorMessage)
		}
	}
	return o
}

// expired reports whether the broker may have forgotten that it wrote the batch. It counts from
// the batch's own timestamp, so records with old times are forgotten early.
func (s *sink) expired(b *batch) bool {
	stamped := b.newest
	if s.facts.appendTime {
		stamped = s.round.planned
	}
	return time.Since(time.UnixMilli(min(stamped, s.round.planned))) > time.Duration(s.options.ProducerExpiry)
}

// abandon decides a batch that cannot be sent again as it is. If an earlier attempt may have
// written it, the leader's record of the producer tells. An error leaves it undecided.
func (s *sink) abandon(ctx context.Context, b *batch) error {
	if !b.maybe {
		b.outcome.fate = protocol.Unwritten
		return nil
	}
	last, err := s.lastWritten(ctx, b)
	switch {
	case errors.Is(err, sarama.ErrUnsupportedVersion), errors.Is(err, sarama.ErrTopicAuthorizationFailed):
		s.giveUp(b, "the broker will not describe their producer: "+err.Error())
	case err != nil:
		return err
	case last >= b.sequence+b.count-1:
		b.outcome = outcome{fate: protocol.Written, offset: -1}
	case last < 0 && s.expired(b):
		s.giveUp(b, "their producer was past its expiry")
	default:
		b.outcome.fate = protocol.Unwritten
	}
	return nil
}

// giveUp hands a batch back for a new round without proof that it is unwritten: a duplicate that
// is counted is better than a loss, or a destination that is stuck for good.
func (s *sink) giveUp(b *batch, why string) {
	if b.maybe {
		s.countDoubled(s.topic, int(b.count), why)
	}
	b.outcome.fate = protocol.Unwritten
}

// lastWritten returns the last sequence that the partition has from the round's producer, or -1.
func (s *sink) lastWritten(ctx context.Context, b *batch) (last int32, err error) {
	request := &sarama.DescribeProducersRequest{
		Topics: []sarama.DescribeProducersRequestTopic{{Name: s.topic, PartitionIndexes: []int32{b.partition}}},
	}
	leader, err := s.connect(ctx, b.partition)
	if err != nil {
		return 0, err
	}
	last = -1
	err = leader.call(ctx, func(broker *sarama.Broker) error {
		response, err := broker.DescribeProducers(request)
		if err != nil {
			return err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return sarama.ErrIncompleteResponse
		}
		answer := response.Topics[0].Partitions[0]
		if answer.ErrorCode != sarama.ErrNoError {
			return s.explain(b, answer.ErrorCode, answer.ErrorMessage)
		}
		for _, state := range answer.ActiveProducers {
			if state.ProducerID == s.round.producer.id {
				last = state.LastSequence
			}
		}
		return nil
	})
	return last, err
}
