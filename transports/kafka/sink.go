package kafka

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"headgate/protocol"
)

// lastSequence is where a producer is retired, well before its numbers would wrap.
const lastSequence = 1 << 30

// sink writes to one topic, over connections of its own.
type sink struct {
	*transport

	topic string
	conns conns
	facts *facts // those last used
	stale bool   // something failed, so the facts are to be asked for again
	// troubled says that the last attempt failed or was slow, so the next shares no request.
	troubled bool

	// A broker drops a batch whose producer and sequence it has seen, whatever it holds. So the
	// producer takes new records only while every batch ever planned for it has been written.
	producer  producer
	clean     bool
	sequences map[int32]int32 // the next one, by partition

	round round
	note  []byte // of the round, while it is undecided
	fresh bool   // the round was just planned, and its leaders found alive
}

// Open returns the sink of a topic.
func (t *transport) Open(topic string) protocol.Sink {
	s := &sink{transport: t, topic: topic, conns: conns{}, sequences: map[int32]int32{}}
	s.round.partitioner, s.round.sticky = sarama.NewMurmur2Partitioner(topic), rand.Int32N(1<<20)
	return s
}

func (s *sink) Close() error {
	s.conns.keepOnly(nil)
	return nil
}

// Plan lays out the next round, and fails unless each leader that it needs is connected.
func (s *sink) Plan(ctx context.Context, records []protocol.Record) (n int, note []byte, err error) {
	s.note, s.fresh = nil, false
	if len(records) == 0 {
		return 0, nil, s.probe(ctx)
	}
	// Cached facts serve only while all is as it was: a broker that hung up may have come back
	// with other leaders, or as another cluster.
	r := &s.round
	for {
		asked, err := s.lookUp(ctx, records)
		if err != nil {
			return 0, nil, err
		}
		r.topicID, r.partitions, r.sticky = s.facts.id, int32(len(s.facts.leaders)), s.nextSticky()
		n = r.layOut(records, batchBudget(s.facts.maxBytes), largestRound)
		if asked {
			break
		}
		if s.stale = slices.Contains(r.batchOf, -1) || !s.connected(); !s.stale {
			return s.number(ctx, n)
		}
	}
	for i := range r.batches {
		if r.batches[i].leader, err = s.connect(ctx, r.batches[i].partition); err != nil {
			return 0, nil, err
		}
	}
	return s.number(ctx, n)
}

// number gives the round its producer and sequences, and returns what Plan does.
func (s *sink) number(ctx context.Context, n int) (int, []byte, error) {
	if !s.clean {
		fresh, err := s.cluster.newProducer(ctx)
		if err != nil {
			return 0, nil, err
		}
		s.producer = fresh
		clear(s.sequences)
	}
	r := &s.round
	r.producer, r.planned, r.restored = s.producer, time.Now().UnixMilli(), false
	for i := range r.batches {
		r.batches[i].sequence = s.sequences[r.batches[i].partition]
	}
	s.note, s.fresh, s.clean = r.note(), true, false
	return n, s.note, nil
}

// probe succeeds if a record without a key could be sent. A missing topic does not fail it,
// since the next request may be one that creates it.
func (s *sink) probe(ctx context.Context) error {
	s.stale = true
	asked, err := s.lookUp(ctx, nil)
	if asked && s.facts.missing {
		return nil
	}
	if err == nil {
		s.round.sticky = s.nextSticky()
		_, err = s.connect(ctx, s.round.sticky)
	}
	return err
}

// lookUp brings s.facts up to date, creating the topic if a record allows it, and reports
// whether they come from Kafka and not the cache.
func (s *sink) lookUp(ctx context.Context, records []protocol.Record) (asked bool, err error) {
	if err := s.cluster.down(); err != nil {
		return false, err
	}
	f := s.cluster.known(s.topic)
	if asked = s.stale || f == nil || f.err != nil; asked {
		if problem := s.checkName(s.topic); problem != nil {
			return false, problem
		}
		f, err = s.cluster.refresh(ctx, s.topic, false)
		if err == nil && f.missing && slices.ContainsFunc(records, func(r protocol.Record) bool { return r.Create }) {
			if err = s.cluster.create(ctx, s.topic, s.cluster.newTopic, false); err == nil {
				f, err = s.cluster.refresh(ctx, s.topic, false)
			}
		}
		if err != nil {
			return false, err
		}
	}
	if f != s.facts {
		s.conns.keepOnly(f.leaders)
		s.clean = s.clean && s.facts.id == f.id // the producer may be another cluster's
		s.facts = f
	}
	s.stale = f.err != nil
	return asked, f.err
}

// nextSticky returns the next partition in turn that has a leader.
func (s *sink) nextSticky() (partition int32) {
	partition = s.round.sticky
	for range s.facts.leaders {
		if partition = (partition + 1) % int32(len(s.facts.leaders)); s.facts.leaders[partition] != "" {
			break
		}
	}
	return partition
}

// connected gives each batch the kept connection to its leader, if all of them are alive.
func (s *sink) connected() bool {
	batches := s.round.batches
	checked := make([]*conn, 0, 8)
	for i := range batches {
		c := s.conns[s.facts.leaders[batches[i].partition]]
		if batches[i].leader = c; !slices.Contains(checked, c) {
			if !c.alive() {
				return false
			}
			checked = append(checked, c)
		}
	}
	return true
}

// connect returns a live connection to a partition's leader.
func (s *sink) connect(ctx context.Context, partition int32) (c *conn, err error) {
	addr, err := s.facts.leader(s.topic, partition)
	if err == nil {
		if c, err = s.conns.get(ctx, addr, s.cluster.config); err != nil {
			err = fmt.Errorf("cannot reach the leader of partition %d of topic %s: %w", partition, s.topic, err)
		}
	}
	s.stale = s.stale || err != nil
	return c, err
}
