package actors

import (
	"context"
	"sync/atomic"
	"time"

	"headgate/protocol"
	"headgate/transports"
)

// exchange is a request from its submission to its first reply. Once submitted it belongs to one
// supervisor; other actors and workers read only what was set before they were sent to.
type exchange struct {
	request *protocol.Request
	trace   *trace
	roster  *roster
	// ctx ends when the sender stops waiting.
	ctx context.Context
	// reply is given the report, once.
	reply chan *protocol.Report
	claim *claim // nil without an idempotency key
	// replay marks dead letters sent again; converted, that they have been through their
	// ingestor's logic and steps already.
	replay, converted bool

	parts  []*part
	open   int // parts whose shares have not all reported
	events int // in all parts
	// loopBytes is the size of the events cloned from parts at loopDepth or deeper.
	loopBytes int
	// findings gathers what was found before Publish and by each share.
	findings findings
	barrier  time.Duration // when it was passed; 0 before

	letterBytes    atomic.Int64
	lettersLeftOut atomic.Bool

	commit   transports.Commit
	ingested bool         // Ingest has been sent
	unadded  atomic.Int32 // batches that their transports have yet to add to the commit
	answered bool

	// Room for the usual request, which has one of each.
	firstPart  part
	firstParts [1]*part
	firstBatch [1]*transports.Batch
}

// part is the events of a request that go to one stream. Clones and summaries make more parts,
// which are published like the first and written in the same commit.
type part struct {
	exchange *exchange
	metadata *protocol.Metadata
	events   []protocol.Event
	// forwarded marks a part that is not the request's own; tap, one that cannot fail it.
	forwarded, tap bool
	depth          int // how many streams' ingestors its events have been cloned by

	unanswered   int // ingestors that have yet to Join or Ignore
	askedDefault bool
	displaced    bool // a required ingestor has joined, so the default one ignores it
	shares       []*share
	unreported   int // shares that have yet to report

	alone       publication // a publication of this part only
	self        [1]*part
	firstShares [1]*share
}

// share is one ingestor's work on a part.
type share struct {
	part     *part
	ingestor *ingestor
	stage    stage // the supervisor's to change
	// deciding tells the worker to run the ingestor's Join logic, and not to validate.
	deciding bool
	// failure, if set beforehand, makes the worker fail every event with it.
	failure error

	// The worker sets these.
	findings
	batch *transports.Batch // nil if no record is left
	slot  int               // the batch's place in the commit
}

type stage uint8

const (
	undecided stage = iota
	joined
	validating
	reported
	left // ignored after all, or given up on
)

func (s *share) isTap() bool { return s.part.tap || !s.ingestor.spec.IsRequired() }

// name is the share's in the report.
func (s *share) name() string {
	if s.part.forwarded {
		return s.ingestor.spec.Name + "/" + s.part.metadata.Stream
	}
	return s.ingestor.spec.Name
}

// findings is what Validate learned, besides the records.
type findings struct {
	// verdict is Invalid, Ignored or NotProduced if the request must not be written.
	verdict  protocol.Outcome
	problems []protocol.Problem
	letters  []transports.Letter
	forwards []protocol.Event
	filtered int
	dropped  []string
	schemas  []protocol.SchemaRef
	preview  []protocol.Previewed
}

func (f *findings) note(p protocol.Problem) {
	if len(f.problems) < protocol.MaxProblems || p.Record == nil {
		f.problems = append(f.problems, p)
	}
}

// object sets the verdict. Of two, the one that a retry cannot mend stands.
func (f *findings) object(verdict protocol.Outcome) {
	if f.verdict == "" || verdict == protocol.Invalid || verdict == protocol.Ignored && f.verdict == protocol.NotProduced {
		f.verdict = verdict
	}
}

// noteFailures lists a failed event's problems.
func (f *findings) noteFailures(e *protocol.Event, ingestor string) {
	for _, failure := range e.Failures() {
		p := failure.Problem
		p.Record, p.Ingestor = new(int(e.Index)), ingestor
		f.note(p)
	}
}

func (x *exchange) addPart(p *part) *part {
	p.exchange = x
	p.self[0] = p
	p.alone = publication{supervisor: x.trace.supervisor, parts: p.self[:]}
	p.shares = p.firstShares[:0]
	x.parts = append(x.parts, p)
	x.events += len(p.events)
	return p
}

// forward makes a part of the events for each other stream. Those parts keep the request's ack
// and free metadata, but not its schema. Clones keep its key as well, or a delete could not follow
// the records that it is meant for.
func (x *exchange) forward(events []protocol.Event, from *protocol.Metadata, tap bool) (parts []*part) {
	type route struct {
		stream string
		cloned bool
	}
	byRoute := map[route]*part{}
	for _, e := range events {
		to := route{e.Stream, e.Cloned()}
		p := byRoute[to]
		if p == nil {
			p = x.addPart(&part{forwarded: true, tap: tap, metadata: &protocol.Metadata{
				Stream: e.Stream, Ack: from.Ack, Validation: from.Validation, Encoding: from.Encoding,
				OnInvalid: from.OnInvalid, Meta: from.Meta, Principal: from.Principal,
			}})
			if to.cloned {
				p.metadata.Key, p.metadata.KeyPaths = from.Key, from.KeyPaths
			}
			byRoute[to] = p
			parts = append(parts, p)
		}
		e.Stream = ""
		p.events = append(p.events, e)
		x.events++
	}
	return parts
}

// maxLetterBytes bounds a request's dead letters, since each can be hundreds of times the size of
// its record. It has room for a full body of invalid records of the usual size.
const maxLetterBytes = 64 << 20

var errTooManyLetters = protocol.Problemf("too_many_dead_letters",
	"the request's dead letters would take more than %s: mend its records, or send fewer at a time", protocol.Size(maxLetterBytes))

// appendLetter appends the dead letter of a failed event. Past the bound it appends nothing, and
// the barrier refuses the request. The letter that crosses the bound is kept, so that one event
// alone is never too much.
func (x *exchange) appendLetter(letters []transports.Letter, about transports.Letter, m *protocol.Metadata, e *protocol.Event) []transports.Letter {
	if x.letterBytes.Load() > maxLetterBytes {
		x.lettersLeftOut.Store(true)
		return letters
	}
	l := transports.NewLetter(x.trace.id, about.Stage, m, e)
	l.Name, l.Tap, l.Events = about.Name, about.Tap, x.trace.records
	x.letterBytes.Add(int64(len(l.Dump)))
	return append(letters, l)
}
