package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"headgate/protocol"
)

// Send makes one attempt at the batches that are undecided, all leaders at once.
func (s *sink) Send(ctx context.Context, in *protocol.Round) error {
	r := &s.round
	if s.note == nil || !bytes.Equal(in.Note, s.note) || len(in.Records) != len(r.batchOf) {
		s.note, s.fresh, s.clean = nil, false, false
		if !r.restore(in.Note, in.Records) {
			s.countDoubled(s.topic, len(in.Records), "the note of their round does not fit them")
			in.SetAll(protocol.Result{Fate: protocol.Unwritten})
			return nil
		}
		s.note = slices.Clone(in.Note)
	}
	err := ctx.Err()
	if !s.fresh || err != nil {
		err = s.reconnect(ctx, in)
	}
	s.fresh = false
	err = cmp.Or(s.produce(ctx, in.Records), err)
	s.stale = s.stale || err != nil
	s.conclude(in)
	return err
}

// reconnect finds the present leader of each undecided batch. Those it cannot reach get none.
func (s *sink) reconnect(ctx context.Context, in *protocol.Round) error {
	r := &s.round
	for i := range r.batches {
		r.batches[i].leader, r.batches[i].outcome = nil, outcome{}
	}
	for i, at := range r.batchOf {
		if at >= 0 && in.Results[i].Fate != protocol.Undecided {
			r.batches[at].decided = true
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.stale = true
	if _, err := s.lookUp(ctx, in.Records); err != nil {
		return err
	}
	f := s.facts
	replaced := f.id != r.topicID && f.id != sarama.Uuid{} && r.topicID != sarama.Uuid{} ||
		f.id == sarama.Uuid{} && len(f.leaders) < int(r.partitions)

	var firstErr error
	failed := map[string]bool{}
	for i := range r.batches {
		b := &r.batches[i]
		addr, _ := f.leader(s.topic, b.partition) // connect reports a missing one
		switch {
		case b.decided, failed[addr]:
		case replaced: // it may have other partitions, and the producer may be another cluster's
			s.giveUp(b, "their topic was deleted and created again")
		default:
			var err error
			b.leader, err = s.connect(ctx, b.partition)
			failed[addr], firstErr = err != nil, cmp.Or(firstErr, err)
		}
	}
	return firstErr
}

// produce sends the batches that have a leader, and sets their outcomes.
func (s *sink) produce(ctx context.Context, records []protocol.Record) (firstErr error) {
	r := &s.round
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	defer e.reset()
	e.encode(r, records)

	parcels := make([]parcel, 0, len(s.conns))
	with := func(leader *conn) *parcel {
		for i := range parcels {
			if parcels[i].leader == leader {
				return &parcels[i]
			}
		}
		parcels = append(parcels, parcel{leader: leader, topic: s.topic})
		return &parcels[len(parcels)-1]
	}
	for i := range r.batches {
		if b := &r.batches[i]; b.leader != nil {
			e.batches[i].Codec = s.codecFor(b)
			p := with(b.leader)
			p.batches, p.size = append(p.batches, placed{b.partition, &e.batches[i]}), p.size+b.size
		}
	}
	began, timeout := time.Now(), s.cluster.config.Producer.Timeout
	each(len(parcels), func(i int) {
		if p := &parcels[i]; p.size <= smallShare && !s.troubled {
			s.cluster.lane(p.leader).carry(ctx, timeout, p)
		} else {
			post(ctx, timeout, p)
		}
	})

	for i := range r.batches {
		b := &r.batches[i]
		if b.leader == nil {
			continue
		}
		p := with(b.leader)
		err := p.err
		if err != nil {
			b.maybe = true
		} else {
			err = s.judge(ctx, b, p.response.GetBlock(s.topic, b.partition))
		}
		firstErr = cmp.Or(firstErr, err)
	}
	s.troubled = firstErr != nil || time.Since(began) > sharedTimeout/2
	return firstErr
}

// codecFor leaves a batch uncompressed if it is too small to gain, or fits the topic so closely
// that compression might push it over.
func (s *sink) codecFor(b *batch) sarama.CompressionCodec {
	limit := s.facts.maxBytes
	if b.size < s.compressFrom || b.size <= limit && b.size > withHeadroom(limit) {
		return sarama.CompressionNone
	}
	return s.codec
}

// conclude turns the batches' outcomes into the records' results.
func (s *sink) conclude(in *protocol.Round) {
	r := &s.round
	open, clean := false, !r.restored && s.facts.id == r.topicID
	for i := range r.batches {
		b := &r.batches[i]
		if b.outcome.fate == protocol.Undecided && !b.maybe && !b.decided {
			b.outcome.fate = protocol.Unwritten
		}
		b.written = b.written || b.outcome.fate == protocol.Written
		open = open || b.outcome.fate == protocol.Undecided && !b.decided
		clean = clean && b.written && b.sequence < lastSequence
	}
	for i, at := range r.batchOf {
		switch result := &in.Results[i]; {
		case result.Fate != protocol.Undecided:
		case at >= 0:
			*result = r.batches[at].outcome.next(r.batches[at].partition)
		default:
			problem := unsendable(&in.Records[i], recordSize(&in.Records[i]), int(r.partitions))
			*result = protocol.Result{Fate: protocol.Poison, Offset: -1, Err: errors.New("topic " + s.topic + ": " + problem.Message)}
		}
	}
	if !open {
		s.note = nil
	}
	if s.clean = clean; clean {
		for i := range r.batches {
			s.sequences[r.batches[i].partition] = r.batches[i].sequence + r.batches[i].count
		}
	}
}
