package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"headgate/internal/pause"
)

const (
	refreshEvery = 5 * time.Second
	// forgetAfter is the number of refreshes that a topic's facts outlive their last use.
	forgetAfter = 12
)

// topic is the cache entry of a topic in use.
type topic struct {
	facts atomic.Pointer[facts]
	idle  atomic.Int32 // refreshes since its last use
}

// facts is what a broker said of a topic at one time. It is never changed.
type facts struct {
	settings

	asked     time.Time
	err       error // why the topic cannot be used, if it cannot
	missing   bool
	previewed bool        // it is missing, and the rest is how it would be created
	clash     error       // why it never could be, as when its name collides with another's
	id        sarama.Uuid // zero before Kafka 2.8
	leaders   []string    // the address of each partition's leader; empty if it has none
	copies    int         // of the partition that has the fewest
}

// settings is the part of a topic's config that decides what it takes. What a client may not
// describe stays zero, or at no limit.
type settings struct {
	maxBytes            int
	compacted           bool
	appendTime          bool  // the broker stamps records itself
	maxAhead, maxBehind int64 // how far from now a record's time may be, in milliseconds
}

var settingNames = []string{
	"max.message.bytes", "cleanup.policy", "message.timestamp.type",
	"message.timestamp.after.max.ms", "message.timestamp.before.max.ms",
}

func (s *settings) set(name, value string) {
	number, err := strconv.ParseInt(value, 10, 64)
	switch {
	case name == "cleanup.policy":
		s.compacted = strings.Contains(value, "compact")
	case name == "message.timestamp.type":
		s.appendTime = value == "LogAppendTime"
	case err != nil:
	case name == "max.message.bytes":
		s.maxBytes = int(number)
	case name == "message.timestamp.after.max.ms":
		s.maxAhead = number
	case name == "message.timestamp.before.max.ms":
		s.maxBehind = number
	}
}

var unknownSettings = settings{maxAhead: math.MaxInt64, maxBehind: math.MaxInt64}

// leader returns the address to which a partition's requests go.
func (f *facts) leader(topic string, partition int32) (string, error) {
	if int(partition) >= len(f.leaders) || f.leaders[partition] == "" {
		return "", fmt.Errorf("partition %d of topic %s has no leader", partition, topic)
	}
	return f.leaders[partition], nil
}

func (c *cluster) topic(name string) *topic {
	entry, ok := c.topics.Load(name)
	if !ok {
		entry, _ = c.topics.LoadOrStore(strings.Clone(name), new(topic))
	}
	t := entry.(*topic)
	if t.idle.Load() != 0 {
		t.idle.Store(0)
	}
	return t
}

// known returns the cached facts of a topic, or nil, and keeps them fresh for a while.
func (c *cluster) known(name string) *facts { return c.topic(name).facts.Load() }

// refresh returns facts that are newer than the call. Callers that wait together share one
// answer. With preview, the facts of a missing topic are those that it would be created with.
func (c *cluster) refresh(ctx context.Context, name string, preview bool) (f *facts, err error) {
	called, t := time.Now(), c.topic(name)
	err = c.query(ctx, func(b *sarama.Broker) error {
		if f = t.facts.Load(); f == nil || !f.asked.After(called) {
			found, err := c.describe(b, []string{name})
			if err != nil {
				return err
			}
			f = found[name]
		}
		if preview && f.missing && !f.previewed {
			if f, err = c.preview(b, name, *f); err != nil {
				return err
			}
		}
		t.facts.Store(f)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// watchTopics keeps the facts of the topics in use fresh, and forgets the others.
func (c *cluster) watchTopics(ctx context.Context) {
	for pause.For(ctx, refreshEvery) == nil {
		var names []string
		var topics []*topic
		for name, entry := range c.topics.Range {
			t := entry.(*topic)
			if f := t.facts.Load(); t.idle.Add(1) > forgetAfter || f == nil || f.missing {
				c.topics.Delete(name)
			} else {
				names, topics = append(names, name.(string)), append(topics, t)
			}
		}
		if len(names) == 0 || c.down() != nil {
			continue
		}
		err := c.query(ctx, func(b *sarama.Broker) error {
			found, err := c.describe(b, names)
			if err != nil {
				return err
			}
			for i, t := range topics {
				t.facts.Store(found[names[i]])
			}
			return nil
		})
		if err != nil {
			c.log.Debug("cannot refresh Kafka's metadata", "error", err)
		}
	}
}

// describe returns facts for each of the topics.
func (c *cluster) describe(b *sarama.Broker, names []string) (map[string]*facts, error) {
	asked := time.Now()
	metadata, err := b.GetMetadata(c.metadataRequest(names))
	if err != nil {
		return nil, err
	}
	addrs, m := map[int32]string{}, new(members)
	for _, broker := range metadata.Brokers {
		addrs[broker.ID()], m.addrs = broker.Addr(), append(m.addrs, broker.Addr())
	}
	if m.controller = addrs[metadata.ControllerID]; len(m.addrs) > 0 {
		c.members.Store(m)
	}

	found := make(map[string]*facts, len(names))
	request := &sarama.DescribeConfigsRequest{Version: 2}
	for _, t := range metadata.Topics {
		found[t.Name] = factsOf(t, addrs, asked)
		if found[t.Name].err == nil {
			request.Resources = append(request.Resources, &sarama.ConfigResource{Type: sarama.TopicResource, Name: t.Name, ConfigNames: settingNames})
		}
	}
	if slices.ContainsFunc(names, func(name string) bool { return found[name] == nil }) {
		return nil, sarama.ErrIncompleteResponse
	}
	if len(request.Resources) == 0 {
		return found, nil
	}
	configs, err := b.DescribeConfigs(request)
	if err != nil {
		return nil, err
	}
	for _, resource := range configs.Resources {
		if f := found[resource.Name]; f != nil {
			for _, entry := range resource.Configs {
				f.set(entry.Name, entry.Value)
			}
		}
	}
	return found, nil
}

func factsOf(t *sarama.TopicMetadata, addrs map[int32]string, asked time.Time) *facts {
	f := &facts{settings: unknownSettings, asked: asked, id: t.Uuid}
	switch {
	case t.Err == sarama.ErrUnknownTopicOrPartition:
		f.missing, f.err = true, fmt.Errorf("topic %s does not exist", t.Name)
	case t.Err != sarama.ErrNoError:
		f.err = fmt.Errorf("topic %s: %w", t.Name, t.Err)
	case len(t.Partitions) == 0:
		f.err = fmt.Errorf("topic %s has no partitions yet", t.Name)
	default:
		f.leaders, f.copies = make([]string, len(t.Partitions)), math.MaxInt
		for _, p := range t.Partitions {
			if p.ID >= 0 && int(p.ID) < len(f.leaders) {
				f.leaders[p.ID], f.copies = addrs[p.Leader], min(f.copies, len(p.Replicas))
			}
		}
	}
	return f
}

// preview adds to the facts of a missing topic what a dry run of creating it tells.
func (c *cluster) preview(b *sarama.Broker, name string, f facts) (*facts, error) {
	response, err := b.CreateTopics(c.creation(name, c.newTopic, true))
	if err != nil {
		return nil, err
	}
	f.previewed = true
	if refusal := response.TopicErrors[name]; refusal != nil && refusal.Err == sarama.ErrInvalidTopic {
		f.clash = refusal
	}
	if result := response.TopicResults[name]; result != nil {
		f.leaders = make([]string, max(0, result.NumPartitions))
		for setting, entry := range result.Configs {
			if entry.Value != nil {
				f.set(setting, *entry.Value)
			}
		}
	}
	return &f, nil
}

func (c *cluster) creation(name string, detail *sarama.TopicDetail, dryRun bool) *sarama.CreateTopicsRequest {
	details := map[string]*sarama.TopicDetail{name: detail}
	return sarama.NewCreateTopicsRequest(c.config.Version, details, c.config.Admin.Timeout, dryRun)
}

// create makes a topic unless it exists. Brokers learn of it a moment later.
func (c *cluster) create(ctx context.Context, name string, detail *sarama.TopicDetail, dryRun bool) error {
	controller, err := dial(ctx, cmp.Or(c.members.Load().controller, c.bootstrap[0]), c.config)
	if err != nil {
		return fmt.Errorf("cannot create topic %s: %w", name, err)
	}
	defer controller.close()
	err = controller.call(ctx, func(b *sarama.Broker) error {
		response, err := b.CreateTopics(c.creation(name, detail, dryRun))
		if err != nil {
			return err
		}
		if result := response.TopicErrors[name]; result != nil && result.Err != sarama.ErrNoError {
			return result
		}
		if !dryRun {
			c.log.Info("created a Kafka topic", "topic", name)
		}
		return nil
	})
	if err != nil && !errors.Is(err, sarama.ErrTopicAlreadyExists) {
		return fmt.Errorf("cannot create topic %s: %w", name, err)
	}
	return nil
}
