package transporttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"headgate/protocol"
)

const retryPause = 20 * time.Millisecond

// Deliver drives a sink as the journal does, and returns each record's last result: Written, or
// Poison for one that would become a dead letter. It retries until ctx ends, and then returns the
// sink's last error.
func Deliver(ctx context.Context, sink protocol.Sink, records []protocol.Record) ([]protocol.Result, error) {
	results := make([]protocol.Result, len(records))
	queue := make([]int, len(records))
	for i := range queue {
		queue[i] = i
	}
	for limit := len(queue); len(queue) > 0; {
		offered := make([]protocol.Record, min(limit, len(queue)))
		for i := range offered {
			offered[i] = records[queue[i]]
		}
		round, err := plan(ctx, sink, offered)
		if err != nil {
			return nil, err
		}
		if err := settle(ctx, sink, round); err != nil {
			return nil, err
		}
		var again []int
		n := len(round.Records)
		limit = len(records)
		for i, result := range round.Results {
			if result.Fate == protocol.Suspect && n == 1 {
				result.Fate = protocol.Poison
			}
			results[queue[i]] = result
			if result.Fate == protocol.Suspect {
				limit = n / 2
			}
			if result.Fate == protocol.Suspect || result.Fate == protocol.Unwritten {
				again = append(again, queue[i])
			}
		}
		queue = append(again, queue[n:]...)
	}
	return results, nil
}

// plan calls Plan until it succeeds.
func plan(ctx context.Context, sink protocol.Sink, records []protocol.Record) (*protocol.Round, error) {
	for {
		n, note, err := sink.Plan(ctx, records)
		if err == nil && (n < 1 || n > len(records)) {
			return nil, fmt.Errorf("the sink planned %d of %d records", n, len(records))
		}
		if err == nil {
			return newRound(records[:n], slices.Clone(note)), nil
		}
		if err := pause(ctx, err); err != nil {
			return nil, err
		}
	}
}

func newRound(records []protocol.Record, note []byte) *protocol.Round {
	return &protocol.Round{Records: records, Results: make([]protocol.Result, len(records)), Note: note}
}

// settle calls Send until no result is undecided.
func settle(ctx context.Context, sink protocol.Sink, round *protocol.Round) error {
	for slices.ContainsFunc(round.Results, func(r protocol.Result) bool { return r.Fate == protocol.Undecided }) {
		if err := send(ctx, sink, round); err != nil || ctx.Err() != nil {
			if err := pause(ctx, err); err != nil {
				return err
			}
		}
	}
	return nil
}

// send lends the sink a copy of the round's bytes and spoils it afterwards, as the reuse of a
// buffer would.
func send(ctx context.Context, sink protocol.Sink, round *protocol.Round) error {
	lent := protocol.Round{Records: slices.Clone(round.Records), Results: round.Results, Note: slices.Clone(round.Note)}
	for i := range lent.Records {
		r := &lent.Records[i]
		r.Key, r.Value = slices.Clone(r.Key), slices.Clone(r.Value)
	}
	err := sink.Send(ctx, &lent)
	for _, r := range lent.Records {
		clear(r.Key)
		clear(r.Value)
	}
	clear(lent.Note)
	return err
}

func pause(ctx context.Context, cause error) error {
	select {
	case <-time.After(retryPause):
		return nil
	case <-ctx.Done():
		return errors.Join(ctx.Err(), cause)
	}
}
