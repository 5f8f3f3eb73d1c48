// Package kafka is the transport to Apache Kafka. It sends whole idempotent record batches, a
// round at a time, and describes each round in a note from which the same batches can be sent
// again after a crash. It also reads topics back.
package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"headgate/internal/kafkaconn"
	"headgate/protocol"
)

type options struct {
	kafkaconn.Options

	Compression string `json:"compression"`
	// For the topics that Headgate creates; the broker's defaults unless set.
	Partitions        int32             `json:"partitions"`
	ReplicationFactor int16             `json:"replication_factor"`
	TopicConfig       map[string]string `json:"topic_config"`
	// ProducerExpiry is the brokers' producer.id.expiration.ms.
	ProducerExpiry protocol.Duration `json:"producer_expiry"`
}

type transport struct {
	options options
	log     *slog.Logger
	cluster *cluster

	codec        sarama.CompressionCodec
	compressFrom int // smaller batches go uncompressed

	reserved sync.Map // topic name -> struct{}

	mu      sync.Mutex
	doubled map[string]int // by topic, the records that may have been written twice
}

// New makes a Kafka transport. It is a [protocol.TransportKind], and what it returns is also a
// [protocol.Reader], a [protocol.Monitor] and a [protocol.Prober].
func New(env protocol.Env, text protocol.Options) (protocol.Transport, error) {
	return newWithin(usualLimits, env, text)
}

func newWithin(limits limits, env protocol.Env, text protocol.Options) (protocol.Transport, error) {
	t := &transport{log: cmp.Or(env.Logger, slog.Default()), doubled: map[string]int{}}
	o := &t.options
	o.ProducerExpiry = protocol.Duration(24 * time.Hour)
	if err := text.Decode(o); err != nil {
		return nil, err
	}
	config, err := o.Config(env)
	errs := []error{err}
	if t.codec.UnmarshalText([]byte(strings.ToLower(cmp.Or(o.Compression, "lz4")))) != nil {
		errs = append(errs, protocol.OptionError("compression", "%q is not one of none, gzip, snappy, lz4, zstd", o.Compression))
	}
	if o.Compression == "" {
		t.compressFrom = 1 << 10
	}
	if o.Partitions < 0 {
		errs = append(errs, protocol.OptionError("partitions", "must be positive, not %d", o.Partitions))
	}
	if o.ReplicationFactor < 0 {
		errs = append(errs, protocol.OptionError("replication_factor", "must be positive, not %d", o.ReplicationFactor))
	}
	if o.ProducerExpiry <= 0 {
		errs = append(errs, protocol.OptionError("producer_expiry", "must be positive"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	t.cluster = newCluster(o.Brokers, config, o.newTopic(), limits, t.log)
	return t, nil
}

func (o *options) newTopic() *sarama.TopicDetail {
	detail := &sarama.TopicDetail{
		NumPartitions: cmp.Or(o.Partitions, -1), ReplicationFactor: cmp.Or(o.ReplicationFactor, -1),
		ConfigEntries: map[string]*string{},
	}
	for name, value := range o.TopicConfig {
		detail.ConfigEntries[name] = &value
	}
	return detail
}

// Connection tells another client how to reach the cluster of a transport made by [New]. The
// config is the caller's to change. It reports false for a transport of any other kind.
func Connection(of protocol.Transport) (brokers []string, config *sarama.Config, ok bool) {
	t, ok := of.(*transport)
	if !ok {
		return nil, nil, false
	}
	return t.options.Brokers, new(*t.cluster.config), true
}

// Reserve keeps senders and readers away from a topic that Headgate uses itself, as they are
// from those whose names start with "_headgate". It does nothing to a transport of another kind.
func Reserve(of protocol.Transport, topic string) {
	if t, ok := of.(*transport); ok {
		t.reserved.Store(topic, struct{}{})
	}
}

// Down returns the cause while no broker answers.
func (t *transport) Down() error { return t.cluster.down() }

// Warnings tells of a topic with a single copy, and of records that may have been written twice.
func (t *transport) Warnings(topic string) (warnings []string) {
	if f := t.cluster.known(topic); f != nil && f.copies == 1 {
		warnings = append(warnings, "the topic has a single copy: losing one broker's disk loses records")
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.doubled[topic]; n > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"%d records were sent again when Kafka could no longer recognise a repeat, and may be there twice; "+
				"copies have the same %s header", n, protocol.IDHeader))
	}
	return warnings
}

func (t *transport) countDoubled(topic string, records int, why string) {
	t.log.Warn("records may be in Kafka twice", "topic", topic, "records", records, "cause", why)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.doubled[topic] += records
}

func (t *transport) Close() error {
	t.cluster.close()
	return nil
}
