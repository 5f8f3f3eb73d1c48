package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"headgate/internal/pause"
	"headgate/protocol"
)

const (
	// readPause is how long a read waits after a failure.
	readPause = 250 * time.Millisecond
	// pollWait is how long a broker holds a fetch that finds nothing.
	pollWait = 250 * time.Millisecond
	// followRefresh is how often a follower looks for new partitions.
	followRefresh = time.Second
)

// Destinations lists the topics that this client can see, apart from reserved ones.
func (t *transport) Destinations(ctx context.Context) (topics []string, err error) {
	if err := t.cluster.down(); err != nil {
		return nil, err
	}
	var metadata *sarama.MetadataResponse
	err = t.cluster.query(ctx, func(b *sarama.Broker) (err error) {
		metadata, err = b.GetMetadata(sarama.NewMetadataRequest(t.cluster.config.Version, nil))
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, topic := range metadata.Topics {
		if t.checkName(topic.Name) == nil {
			topics = append(topics, topic.Name)
		}
	}
	slices.Sort(topics)
	return topics, nil
}

// reading is the state of one call of Read.
type reading struct {
	protocol.ReadOptions

	cluster *cluster
	topic   string
	conns   conns
	facts   *facts // nil when they are to be asked for
	topicID sarama.Uuid
	cursors []*cursor // by partition
	busy    bool      // the last fetch brought records, so the next does not wait
}

// Read visits a topic's committed records. A start before the oldest record means the oldest.
func (t *transport) Read(ctx context.Context, topic string, options protocol.ReadOptions, visit func([]protocol.Stored) error) error {
	if problem := t.checkName(topic); problem != nil {
		problem.Code = protocol.CodeNotFound
		return problem
	}
	r := &reading{ReadOptions: options, cluster: t.cluster, topic: topic, conns: conns{}}
	defer r.conns.keepOnly(nil)
	var stored []protocol.Stored
	for failures := 0; ; {
		blocks, done, err := r.fetch(ctx)
		for _, block := range blocks {
			var decodeErr error
			if stored, decodeErr = block.cursor.take(stored[:0], block.FetchResponseBlock, r.Follow); decodeErr != nil {
				return fmt.Errorf("topic %s: %w", topic, decodeErr)
			}
			if err := r.deliver(stored, visit); err != nil {
				return err
			}
		}
		switch _, final := errors.AsType[*protocol.Problem](err); {
		case ctx.Err() != nil && !done:
			return ctx.Err()
		case done, final:
			return err
		case err == nil:
			failures = 0
			continue
		case failures == t.cluster.limits.readAttempts, errors.Is(err, sarama.ErrTopicAuthorizationFailed), t.cluster.down() != nil:
			return protocol.Problemf(protocol.CodeUnavailable, "%v", err)
		}
		failures, r.facts = failures+1, nil
		if err := pause.For(ctx, readPause); err != nil {
			return err
		}
	}
}

func (r *reading) deliver(stored []protocol.Stored, visit func([]protocol.Stored) error) error {
	if len(stored) == 0 {
		return nil
	}
	if r.busy = true; r.Lag != nil {
		var lag int64
		for _, c := range r.cursors {
			lag += max(0, c.end-c.next)
		}
		r.Lag(lag)
	}
	return visit(stored)
}

// fetched is the answer for one partition.
type fetched struct {
	*sarama.FetchResponseBlock

	cursor *cursor
}

// fetch asks every leader once. What some leaders gave counts even if another failed.
func (r *reading) fetch(ctx context.Context) (blocks []fetched, done bool, err error) {
	if err := r.lookUp(ctx); err != nil {
		return nil, false, err
	}
	wanted := slices.DeleteFunc(slices.Clone(r.cursors), func(c *cursor) bool { return !c.placed || c.next >= c.end && !r.Follow })
	if len(wanted) == 0 && r.Follow {
		r.facts = nil
		return nil, false, pause.For(ctx, pollWait)
	}
	shares, err := r.divide(ctx, wanted)
	wait := int32(pollWait.Milliseconds())
	if r.busy {
		wait, r.busy = 0, false
	}
	responses, errs := make([]*sarama.FetchResponse, len(shares)), make([]error, len(shares))
	each(len(shares), func(i int) {
		request := &sarama.FetchRequest{
			Version: 11, MaxWaitTime: wait, MinBytes: 1, MaxBytes: 4 << 20, Isolation: sarama.ReadCommitted, SessionEpoch: -1,
		}
		for _, c := range shares[i].cursors {
			request.AddBlock(r.topic, c.partition, c.next, c.maxBytes, -1)
			request.MaxBytes = max(request.MaxBytes, c.maxBytes)
		}
		errs[i] = shares[i].leader.call(ctx, func(b *sarama.Broker) (err error) {
			responses[i], err = b.Fetch(request)
			return err
		})
	})
	for i, share := range shares {
		if err = cmp.Or(err, errs[i]); errs[i] != nil {
			continue
		}
		for _, c := range share.cursors {
			switch block := responses[i].GetBlock(r.topic, c.partition); {
			case block == nil: // throttled
			case block.Err == sarama.ErrOffsetOutOfRange:
				c.placed = false
			case block.Err != sarama.ErrNoError:
				err = cmp.Or(err, fmt.Errorf("topic %s, partition %d: %w", r.topic, c.partition, block.Err))
			default:
				blocks = append(blocks, fetched{block, c})
			}
		}
	}
	return blocks, len(wanted) == 0, err
}

// lookUp finds the topic's partitions and leaders, and places the cursors that need it.
func (r *reading) lookUp(ctx context.Context) error {
	if r.facts == nil || r.Follow && time.Since(r.facts.asked) > followRefresh {
		if err := r.cluster.down(); err != nil {
			return err
		}
		f, err := r.cluster.refresh(ctx, r.topic, false)
		switch {
		case err != nil:
			return err
		case r.cursors != nil && (f.missing || f.err == nil && f.id != r.topicID):
			// Not CodeNotFound, which stands for a stream that has no records yet.
			return protocol.Problemf(protocol.CodeUnavailable, "topic %s was deleted while it was being read", r.topic)
		case f.missing && r.Follow:
			return nil
		case f.missing:
			return protocol.Problemf(protocol.CodeNotFound, "%v", f.err)
		case f.err != nil:
			return f.err
		}
		r.facts, r.topicID = f, f.id
		r.conns.keepOnly(f.leaders)
		for grow := r.Follow || r.cursors == nil; grow && len(r.cursors) < len(f.leaders); {
			r.cursors = append(r.cursors, newCursor(int32(len(r.cursors)), &r.ReadOptions))
		}
	}
	return r.place(ctx)
}

// place moves cursors that are new, or out of range, to within what their partitions hold. One
// beyond the end stays unplaced while following, until the partition gets there.
func (r *reading) place(ctx context.Context) error {
	shares, err := r.divide(ctx, slices.DeleteFunc(slices.Clone(r.cursors), func(c *cursor) bool { return c.placed }))
	if err != nil {
		return err
	}
	for _, share := range shares {
		oldest, err := r.offsets(ctx, share, sarama.OffsetOldest)
		if err != nil {
			return err
		}
		ends, err := r.offsets(ctx, share, sarama.OffsetNewest)
		if err != nil {
			return err
		}
		for i, c := range share.cursors {
			c.next, c.end = max(c.next, oldest[i]), min(c.end, ends[i])
			c.placed = !r.Follow || c.next <= ends[i]
		}
	}
	return nil
}

func (r *reading) offsets(ctx context.Context, s share, at int64) (offsets []int64, err error) {
	request := sarama.NewOffsetRequest(r.cluster.config.Version)
	request.IsolationLevel = sarama.ReadCommitted
	for _, c := range s.cursors {
		request.AddBlock(r.topic, c.partition, at, 1)
	}
	err = s.leader.call(ctx, func(b *sarama.Broker) error {
		response, err := b.GetAvailableOffsets(request)
		if err != nil {
			return err
		}
		for _, c := range s.cursors {
			block := response.GetBlock(r.topic, c.partition)
			if block == nil {
				return sarama.ErrIncompleteResponse
			}
			if block.Err != sarama.ErrNoError {
				return fmt.Errorf("topic %s, partition %d: %w", r.topic, c.partition, block.Err)
			}
			offsets = append(offsets, block.Offset)
		}
		return nil
	})
	return offsets, err
}

// share is the cursors whose partitions one broker leads.
type share struct {
	leader  *conn
	cursors []*cursor
}

// divide groups cursors by leader, up to the first whose leader is out of reach.
func (r *reading) divide(ctx context.Context, cursors []*cursor) (shares []share, err error) {
	for _, c := range cursors {
		addr, err := r.facts.leader(r.topic, c.partition)
		if err != nil {
			return shares, err
		}
		at := slices.IndexFunc(shares, func(s share) bool { return s.leader.broker.Addr() == addr })
		if at < 0 {
			leader, err := r.conns.get(ctx, addr, r.cluster.config)
			if err != nil {
				return shares, err
			}
			at, shares = len(shares), append(shares, share{leader: leader})
		}
		shares[at].cursors = append(shares[at].cursors, c)
	}
	return shares, nil
}
