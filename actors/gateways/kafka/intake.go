package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"headgate/actors/gateways/internal/stored"
	"headgate/protocol"
)

// linger is how long a batch waits for records that are known to be on their way.
const linger = 10 * time.Millisecond

// partitionReader is what a partition's consumer and a group's claim have in common.
type partitionReader interface {
	Messages() <-chan *sarama.ConsumerMessage
	HighWaterMarkOffset() int64
}

// reader is a partition that is being read from the offset first.
type reader struct {
	partitionReader
	first int64
}

// intake is where the goroutines of all partitions take turns to commit.
type intake struct {
	*gateway
	emit func(protocol.Pull) error
	// encode returns the position to commit. It is nil in a group.
	encode func(last map[int32]int64) ([]byte, error)

	mu      sync.Mutex
	headers []protocol.Header
	last    map[int32]int64
	readers map[int32]reader
	failed  error // once set, last is ahead of what is committed
}

func (g *gateway) newIntake(emit func(protocol.Pull) error) *intake {
	return &intake{gateway: g, emit: emit, last: map[int32]int64{}, readers: map[int32]reader{}}
}

// commit emits the events that fill adds to the batch, as a partition's records up to last.
func (in *intake) commit(partition int32, last int64, fill func() error) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.failed != nil {
		return in.failed
	}
	in.batch.Reset()
	if err := fill(); err != nil {
		return err
	}
	in.last[partition] = last
	pull := protocol.Pull{Events: in.batch.Events, Lasting: !in.batch.Reuses(), Version: stored.Version(in.last), Lag: in.lag()}
	if in.encode != nil {
		pull.Position, in.failed = in.encode(in.last)
	}
	if in.failed == nil {
		in.failed = in.emit(pull)
	}
	return in.failed
}

// lag counts the offsets that this node's partitions hold beyond those taken.
func (in *intake) lag() (lag int64) {
	for partition, r := range in.readers {
		next := r.first
		if last, ok := in.last[partition]; ok {
			next = max(next, last+1)
		}
		lag += max(0, r.HighWaterMarkOffset()-next)
	}
	return lag
}

// settle returns where to read a partition, if it should be at next and holds [oldest, end).
// Records that were trimmed unread are a loss, so a dead letter tells of them.
func (in *intake) settle(partition int32, next, oldest, end int64) (int64, error) {
	switch {
	case next > end:
		in.env.Logger.Warn("the partition ends before the gateway's offset, so it is read from its oldest record",
			"topic", in.Topic, "partition", partition, "offset", next, "end", end)
		return oldest, in.commit(partition, oldest-1, func() error { return nil })
	case next < oldest:
		p := protocol.Problemf("offsets_trimmed", "Kafka removed the offsets %d to %d of %s/%d before the gateway read them",
			next, oldest-1, in.Topic, partition)
		in.env.Logger.Error(p.Message)
		return oldest, in.commit(partition, oldest-1, func() error {
			in.batch.AddFailure(partition, next, p)
			return nil
		})
	}
	return next, nil
}

// pump commits a partition's records in batches until its reader closes or ctx ends, and tells
// done of the last in each.
func (in *intake) pump(ctx context.Context, partition int32, r reader, done func(*sarama.ConsumerMessage)) error {
	in.mu.Lock()
	in.readers[partition] = r
	if in.failed == nil {
		in.failed = in.emit(protocol.Pull{Lag: in.lag()}) // which shows that the source is in reach
	}
	in.mu.Unlock()
	defer func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		delete(in.readers, partition)
	}()
	var messages []*sarama.ConsumerMessage
	for {
		clear(messages)
		if messages = gather(ctx, r, messages[:0]); len(messages) == 0 || ctx.Err() != nil {
			return nil
		}
		last := messages[len(messages)-1]
		if err := in.commit(partition, last.Offset, func() error { return in.add(ctx, messages) }); err != nil {
			return err
		}
		done(last)
	}
}

func (in *intake) add(ctx context.Context, messages []*sarama.ConsumerMessage) error {
	in.headers = in.headers[:0]
	for _, m := range messages {
		first := len(in.headers)
		for _, h := range m.Headers {
			name := protocol.IDHeader // the commonest, which is spared an allocation
			if string(h.Key) != name {
				name = string(h.Key)
			}
			in.headers = append(in.headers, protocol.Header{Name: name, Value: string(h.Value)})
		}
		record := protocol.Stored{
			Partition: m.Partition, Offset: m.Offset, Time: m.Timestamp.UnixMilli(),
			Key: m.Key, Value: m.Value, Headers: in.headers[first:],
		}
		if err := in.batch.Add(&record); err != nil {
			return err
		}
	}
	return in.batch.Decode(ctx)
}

// gather waits for a message, and appends it with those that follow at once.
func gather(ctx context.Context, r partitionReader, messages []*sarama.ConsumerMessage) []*sarama.ConsumerMessage {
	var enough <-chan time.Time
	source := r.Messages()
	for size := 0; size < stored.BatchBytes && len(messages) < stored.BatchEvents; {
		var m *sarama.ConsumerMessage
		select {
		case m = <-source:
		default:
			if n := len(messages); n > 0 && messages[n-1].Offset+1 >= r.HighWaterMarkOffset() {
				return messages
			} else if n > 0 && enough == nil {
				enough = time.After(linger)
			}
			select {
			case m = <-source:
			case <-enough:
			case <-ctx.Done():
			}
		}
		if m == nil {
			break
		}
		messages = append(messages, m)
		size += len(m.Key) + len(m.Value)
	}
	return messages
}
