package http

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"headgate/protocol"
)

// sink posts a round as one request. The round's note is the request's Idempotency-Key.
type sink struct {
	*transport
	destination string
	limit       int    // records in a request; lowered when the service finds one too large
	unsent      string // the note of the round last planned, until it is first sent
}

func (s *sink) Plan(ctx context.Context, records []protocol.Record) (int, []byte, error) {
	if len(records) == 0 {
		_, err := s.reach(ctx, s.URL)
		return 0, nil, err
	}
	s.unsent = rand.Text()
	return s.batchSize(records, s.limit), []byte(s.unsent), nil
}

func (s *sink) Send(ctx context.Context, round *protocol.Round) error {
	// Only a first attempt can show that nothing was written: an earlier one may have arrived.
	first := s.unsent == string(round.Note)
	s.unsent = ""
	failed := func(certain bool, err error) error {
		if first && certain {
			round.SetAll(protocol.Result{Fate: protocol.Unwritten})
		}
		return err
	}

	var body []byte // never reused: net/http may still be reading it after the reply
	for i := range round.Records {
		var err error
		if body, err = s.appendLine(ctx, body, &round.Records[i]); err != nil {
			return failed(true, err)
		}
	}
	// net/http repeats a request that has an Idempotency-Key, if a kept connection fails under it.
	var tries atomic.Int32
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { tries.Add(1) }})
	header := batchHeader(s.destination)
	header.Set("Idempotency-Key", string(round.Note))
	reply, err := s.call(ctx, http.MethodPost, s.URL, header, body)
	first = first && tries.Load() <= 1

	switch {
	case err != nil:
		return failed(tries.Load() == 0, err)
	case reply.status/100 == 2:
		round.SetAll(protocol.Result{Fate: protocol.Written, Offset: -1})
	case reply.status == http.StatusUnprocessableEntity:
		round.SetAll(protocol.Result{Fate: protocol.Suspect, Err: errors.New(reply.refusal())})
	case reply.status == http.StatusRequestEntityTooLarge && len(round.Records) > 1:
		s.limit = len(round.Records) / 2
		round.SetAll(protocol.Result{Fate: protocol.Unwritten})
	case reply.status == http.StatusRequestEntityTooLarge:
		s.limit = s.MaxRecords // this record is why the batches shrank
		round.SetAll(protocol.Result{Fate: protocol.Poison, Offset: -1, Err: reply.err()})
	default:
		return failed(reply.status/100 == 4 || reply.status == http.StatusServiceUnavailable, reply.err())
	}
	return nil
}

func (s *sink) Close() error { return nil }
