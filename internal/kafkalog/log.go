// Package kafkalog keeps the catalog's shared log in a Kafka topic with one partition, which is
// never trimmed or compacted. An entry's number is its offset.
//
// It speaks to the partition's leader directly and retries nothing: the catalog must hear of
// every failure, because the topic that comes back may not be the one that went away.
package kafkalog

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"headgate/internal/kafkaconn"
)

const (
	timeout    = 5 * time.Second
	longPoll   = 500 * time.Millisecond
	fetchBytes = 4 << 20
)

// Options says which topic holds the log.
type Options struct {
	Topic string
	// IgnoreSchemasTopic lets the log open in a cluster that has another schema registry's topic.
	// It is safe when the catalog gives out no schema ids.
	IgnoreSchemasTopic bool
}

// Log is the catalog's shared log. It implements the Log of package schemas.
type Log struct {
	brokers []string
	config  *sarama.Config
	options Options
	leader  atomic.Pointer[leader]
}

// leader has two connections, since one serves a single request at a time and waiting is slow.
type leader struct{ working, waiting *sarama.Broker }

// New returns a log that connects as config says, with timeouts of its own. It does no I/O.
func New(brokers []string, config *sarama.Config, options Options) *Log {
	c := *config
	c.Net.DialTimeout, c.Net.ReadTimeout, c.Net.WriteTimeout = timeout, timeout, timeout
	c.Metadata.Full, c.Metadata.AllowAutoTopicCreation = false, false
	c.Metadata.Retry.Max, c.Metadata.RefreshFrequency, c.Metadata.Timeout = 0, 0, 0
	c.Admin.Timeout = timeout - time.Second
	return &Log{brokers: brokers, config: &c, options: options}
}

func (l *Log) String() string { return "the Kafka topic " + l.options.Topic }

// Open creates the topic if it is missing, checks its settings, and connects to its leader.
func (l *Log) Open(ctx context.Context) error {
	address, err := kafkaconn.Await(ctx, func() (string, error) { return l.locate(ctx, false) })
	if err != nil {
		return err
	}
	to := &leader{sarama.NewBroker(address), sarama.NewBroker(address)}
	l.leader.Store(to)
	return errors.Join(to.working.Open(l.config), to.waiting.Open(l.config))
}

// Close drops the connections. The log may be opened again.
func (l *Log) Close() {
	if to := l.leader.Load(); to != nil {
		// Each fails only if its connection is gone already.
		_, _ = to.working.Close(), to.waiting.Close()
	}
}

// Append returns once all in-sync replicas have the entry.
func (l *Log) Append(ctx context.Context, entry []byte) error {
	now := time.Now()
	request := &sarama.ProduceRequest{Version: 7, RequiredAcks: sarama.WaitForAll, Timeout: int32((timeout - time.Second).Milliseconds())}
	request.AddBatch(l.options.Topic, 0, &sarama.RecordBatch{
		Version: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, FirstTimestamp: now, MaxTimestamp: now,
		Records: []*sarama.Record{{Value: entry}},
	})
	broker := l.leader.Load().working
	response, err := kafkaconn.Await(ctx, func() (*sarama.ProduceResponse, error) { return broker.Produce(request) })
	if err != nil {
		return err
	}
	block := response.GetBlock(l.options.Topic, 0)
	if block == nil {
		return sarama.ErrIncompleteResponse
	}
	if block.Err != sarama.ErrNoError {
		return block.Err
	}
	return nil
}

// Wait returns when the topic has an entry at offset, or after half a second.
func (l *Log) Wait(ctx context.Context, offset int64) error {
	_, err := l.fetch(ctx, l.leader.Load().waiting, offset, longPoll)
	return err
}

// Read returns the entries from an offset to the end of the topic. It fails if any is missing.
func (l *Log) Read(ctx context.Context, from int64) ([][]byte, error) {
	var entries [][]byte
	for next := from; ; {
		block, err := l.fetch(ctx, l.leader.Load().working, next, 0)
		if err != nil {
			return nil, err
		}
		before := next
		for _, records := range block.RecordsSet {
			batch := records.RecordBatch
			if batch == nil {
				continue
			}
			for _, record := range batch.Records {
				if offset := batch.FirstOffset + record.OffsetDelta; offset > next {
					return nil, l.gap(next)
				} else if offset == next {
					entries, next = append(entries, record.Value), next+1
				}
			}
		}
		if next >= block.HighWaterMarkOffset {
			return entries, nil
		}
		if next == before {
			return nil, fmt.Errorf("the broker sent nothing from offset %d, though the topic ends at %d", next, block.HighWaterMarkOffset)
		}
	}
}

func (l *Log) gap(offset int64) error {
	return unfit("%s has a gap: its entry at offset %d was removed, so the catalog cannot be read from it. "+
		"Stop every node, delete the topic, and start the node with the newest copy first, which fills it again", l, offset)
}

func (l *Log) fetch(ctx context.Context, broker *sarama.Broker, offset int64, wait time.Duration) (*sarama.FetchResponseBlock, error) {
	// A session epoch of -1 asks the broker to keep no fetch session.
	request := &sarama.FetchRequest{Version: 10, MaxWaitTime: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: fetchBytes, SessionEpoch: -1}
	request.AddBlock(l.options.Topic, 0, offset, fetchBytes, -1)
	response, err := kafkaconn.Await(ctx, func() (*sarama.FetchResponse, error) { return broker.Fetch(request) })
	if err != nil {
		return nil, err
	}
	switch block := response.GetBlock(l.options.Topic, 0); {
	case block == nil:
		return nil, sarama.ErrIncompleteResponse
	case block.Err == sarama.ErrOffsetOutOfRange && offset == 0:
		return nil, l.gap(0)
	case block.Err != sarama.ErrNoError:
		return nil, block.Err
	default:
		return block, nil
	}
}
