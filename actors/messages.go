package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"headgate/protocol"
	"headgate/transports"
)

// Publish shows the metadata of requests to an ingestor, which answers for each with [Join] or
// [Ignore].
type Publish struct{ *publication }

// Join says that an ingestor takes a request.
type Join struct{ *share }

// Ignore says that an ingestor has no use for some requests.
type Ignore struct{ *publication }

// Validate asks an ingestor that joined to check and convert the request's events.
type Validate struct{ *share }

// ValidRequest carries an ingestor's records, and the dead letters of any events that it skipped.
type ValidRequest struct{ *share }

// InvalidRequest carries the reasons why an ingestor cannot let a request be written.
type InvalidRequest struct{ *share }

// Ingest hands an ingestor's records to its transport, which adds them to the request's commit.
type Ingest struct{ *share }

// RecordAccepted says that the journal has a request's commit: synced, unless the ack is NoAck.
type RecordAccepted struct{ *trace }

// RecordProduced says that a destination has all of an ingestor's records.
type RecordProduced struct{ *fate }

// RecordNotProduced says that some or all of an ingestor's records will never reach their
// destination.
type RecordNotProduced struct{ *fate }

// The supervisor's own messages.
type (
	// submit starts a request.
	submit struct{ *exchange }
	// considering says that an ingestor's own Join logic is running.
	considering struct{ *share }
	// declined is the Ignore of an ingestor that was considering.
	declined struct{ *share }
	// halfTime tells the supervisor to wait for a request's taps no longer.
	halfTime struct{ *exchange }
	// expire says that the sender has stopped waiting.
	expire struct{ *exchange }
	// abort says that a request's commit was refused, or that an actor panicked over it.
	abort struct {
		*exchange
		cause error
	}
	// flush sends the publication that has been gathering.
	flush struct{}
)

// publication is the parts that one Publish or Ignore is about.
type publication struct {
	supervisor *actor.PID
	parts      []*part
}

// fate is a delivery, and the request it belongs to.
type fate struct {
	trace *trace
	transports.Delivery
}

// inHand returns the requests that a message is about.
func inHand(message any) []*exchange {
	switch m := message.(type) {
	case interface{ exchanges() []*exchange }:
		return m.exchanges()
	case RecordAccepted:
		return m.waiter.exchanges()
	case RecordProduced:
		return m.trace.waiter.exchanges()
	case RecordNotProduced:
		return m.trace.waiter.exchanges()
	}
	return nil
}

func (x *exchange) exchanges() []*exchange {
	if x == nil {
		return nil
	}
	return []*exchange{x}
}

func (s *share) exchanges() []*exchange { return s.part.exchange.exchanges() }

func (p *publication) exchanges() (all []*exchange) {
	for _, part := range p.parts {
		all = append(all, part.exchange)
	}
	return all
}

var errPanicked = protocol.Problemf(protocol.CodeInternal, "the server failed while handling this request; its log has the cause")
