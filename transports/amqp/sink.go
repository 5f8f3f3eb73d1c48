package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/Azure/go-amqp"

	"headgate/internal/amqpconn"
	"headgate/protocol"
)

const (
	// maxRound is the most messages that a crash can make the broker see twice.
	maxRound = 256
	// settleTimeout bounds the wait for credit and for the broker's answers to one wave.
	settleTimeout = 30 * time.Second
)

// sink has a connection of its own, so that a full address holds up no other.
type sink struct {
	transport   *transport
	destination string
	conn        *amqpconn.Conn
	sender      *amqp.Sender
}

func (s *sink) Plan(ctx context.Context, records []protocol.Record) (int, []byte, error) {
	if err := s.connect(ctx); err != nil {
		return 0, nil, err
	}
	return min(len(records), maxRound), nil, nil
}

func (s *sink) connect(ctx context.Context) error {
	if s.conn != nil {
		select {
		case <-s.conn.Done():
			s.disconnect()
		default:
			return nil
		}
	}
	conn, err := s.transport.Dial(ctx, s.transport.env, "")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, amqpconn.Timeout)
	defer cancel()
	kind := s.transport.Type
	sender, err := conn.Session.NewSender(ctx, conn.Address(kind, s.destination), &amqp.SenderOptions{
		SettlementMode:     amqp.SenderSettleModeUnsettled.Ptr(),
		TargetCapabilities: []string{kind},
	})
	if err != nil {
		conn.Drop()
		return fmt.Errorf("open the %s %q: %w", kind, s.destination, err)
	}
	s.conn, s.sender = conn, sender
	return nil
}

func (s *sink) disconnect() {
	if s.conn != nil {
		s.conn.Drop()
		s.conn, s.sender = nil, nil
	}
}

// Send leaves undecided whatever the broker does not accept, even a message that it releases: an
// earlier attempt at the same round may have stored it.
func (s *sink) Send(ctx context.Context, round *protocol.Round) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	for next := 0; next < len(round.Records); {
		var err error
		if next, err = s.wave(ctx, round, next); err != nil {
			s.disconnect()
			return fmt.Errorf("send to the %s %q: %w", s.transport.Type, s.destination, err)
		}
	}
	return nil
}

// wave sends records until a key repeats, waits for their answers, and returns where it stopped.
// A broker may refuse one message and accept the next, so a key has only one in flight.
func (s *sink) wave(ctx context.Context, round *protocol.Round, next int) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	var failed error
	var answers sync.WaitGroup
	refusals, keys := make(chan error, 1), map[string]bool{}
	for ; next < len(round.Records) && failed == nil; next++ {
		record := &round.Records[next]
		if round.Results[next].Fate != protocol.Undecided {
			continue
		}
		if record.Key != nil {
			if keys[string(record.Key)] {
				break
			}
			keys[string(record.Key)] = true
		}
		message, err := s.transport.message(ctx, record)
		if err != nil {
			failed = err
			continue
		}
		result := &round.Results[next]
		receipt, err := s.sender.SendWithReceipt(ctx, message, nil)
		if err != nil {
			failed = blame(result, err)
			continue
		}
		// Each answer is awaited from the start. Once ctx or the link has ended, Wait may report
		// that instead of an answer that it has, and an accepted message would be sent again.
		answers.Go(func() {
			if err := settle(ctx, result, receipt); err != nil {
				select {
				case refusals <- err:
				default: // the first is enough
				}
			}
		})
	}
	answers.Wait()
	close(refusals)
	if failed = cmp.Or(failed, <-refusals); failed != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		failed = fmt.Errorf("the broker gave no credit or no answer in time, and may be full: %w", failed)
	}
	return next, failed
}

func settle(ctx context.Context, result *protocol.Result, receipt amqp.SendReceipt) error {
	state, err := receipt.Wait(ctx)
	if err != nil {
		return err
	}
	switch state := state.(type) {
	case *amqp.StateAccepted:
		*result = protocol.Result{Fate: protocol.Written, Offset: -1}
		return nil
	case *amqp.StateRejected:
		if state.Error == nil {
			return errors.New("the broker rejected a message without saying why")
		}
		return blame(result, state.Error)
	default:
		return fmt.Errorf("the broker did not accept a message: it answered %v", state)
	}
}

// blame makes a record poison if err is its own fault, and otherwise returns err. Brokers also
// reject for a full address or a denied access. An error of the whole link blames no one message.
func blame(result *protocol.Result, err error) error {
	if refusal, ok := err.(*amqp.Error); ok { //nolint:errorlint // a wrapped one is the link's
		switch refusal.Condition {
		case amqp.ErrCondMessageSizeExceeded, amqp.ErrCondDecodeError, amqp.ErrCondInvalidField:
			*result = protocol.Result{Fate: protocol.Poison, Offset: -1, Err: err}
			return nil
		}
	}
	return err
}

func (s *sink) Close() error {
	s.disconnect()
	return nil
}
