package actors

import (
	"runtime"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"headgate/protocol"
	"headgate/transports"
)

const (
	// With more ingestors than this, a supervisor lets requests gather into one Publish.
	gatherAbove = 8
	// Clones may add so many parts to a request. A loop of them grows without end.
	maxParts = 4096
	// Clones of clones so many streams deep are likely in a loop. Their ttl would let a large
	// request be copied 254 times, so together they may take only so much memory.
	loopDepth    = 8
	maxLoopBytes = 256 << 20
)

// maxEvents returns how many events clones may make of a request with so many.
func maxEvents(records int) int { return min(1<<16+256*records, 1<<21) }

// supervisor takes requests from Publish to the barrier; commit.go takes them on from there.
type supervisor struct {
	engine *Engine
	self   *actor.PID

	gathered []*part // all of requests with the same roster
}

func (s *supervisor) receive(message any) {
	switch m := message.(type) {
	case submit:
		s.start(m.exchange)
	case flush:
		s.publishGathered()
	case considering:
		m.part.shares = append(m.part.shares, m.share)
	case Join:
		s.joined(m.share)
	case declined:
		if m.stage == undecided {
			m.stage = left
			s.answered(m.part)
		}
	case Ignore:
		for _, p := range m.parts {
			s.answered(p)
		}
	case ValidRequest:
		s.reported(m.share, validRequest)
	case InvalidRequest:
		s.reported(m.share, invalidRequest)
	case halfTime:
		s.giveUpOnTaps(m.exchange)
	case RecordAccepted:
		m.accept()
		s.review(m.trace)
	case RecordProduced:
		s.settled(m.fate, recordProduced)
	case RecordNotProduced:
		s.settled(m.fate, recordNotProduced)
	case expire:
		s.expire(m.exchange)
	case abort:
		s.abort(m.exchange, m.cause)
	}
}

func (s *supervisor) start(x *exchange) {
	x.trace.waiter = x
	x.open = len(x.parts)
	if x.open == 0 {
		s.passBarrier(x)
	}
	for _, p := range x.parts {
		s.publish(p)
	}
}

// publish asks every ingestor but the default one, which is asked once they have answered.
func (s *supervisor) publish(p *part) {
	x := p.exchange
	x.trace.note(publish, "")
	p.unanswered = len(x.roster.ingestors)
	switch {
	case p.unanswered == 0:
		s.askDefault(p)
	case p.unanswered <= gatherAbove:
		s.broadcast(x.roster, &p.alone)
	default:
		if len(s.gathered) > 0 && s.gathered[0].exchange.roster != x.roster {
			s.publishGathered()
		}
		if s.gathered = append(s.gathered, p); len(s.gathered) == 1 {
			go func() {
				runtime.Gosched() // lets in the requests that are ready, and waits for no others
				s.engine.send(s.self, flush{})
			}()
		}
	}
}

func (s *supervisor) publishGathered() {
	if parts := s.gathered; len(parts) > 0 {
		s.gathered = nil
		s.broadcast(parts[0].exchange.roster, &publication{supervisor: s.self, parts: parts})
	}
}

func (s *supervisor) broadcast(r *roster, p *publication) {
	for _, i := range r.ingestors {
		s.engine.send(i.pid, Publish{p})
	}
}

func (s *supervisor) askDefault(p *part) {
	p.askedDefault = true
	if fallback := p.exchange.roster.fallback; fallback != nil {
		p.unanswered = 1
		s.engine.send(fallback.pid, Publish{&p.alone})
	} else {
		s.validate(p)
	}
}

func (s *supervisor) joined(sh *share) {
	if sh.stage != undecided {
		return
	}
	p := sh.part
	if !sh.deciding {
		p.shares = append(p.shares, sh)
	}
	sh.stage = joined
	p.displaced = p.displaced || sh.ingestor.spec.IsRequired()
	p.exchange.trace.note(join, sh.name())
	s.answered(p)
}

// answered counts one answer to a Publish.
func (s *supervisor) answered(p *part) {
	if p.unanswered--; p.unanswered > 0 || p.exchange.answered {
		return
	}
	if p.askedDefault {
		s.validate(p)
	} else {
		s.askDefault(p)
	}
}

// validate goes on with a part that every ingestor has joined or ignored.
func (s *supervisor) validate(p *part) {
	x := p.exchange
	p.shares = slices.DeleteFunc(p.shares, func(sh *share) bool { return sh.stage == left })
	if !p.forwarded {
		x.trace.noteIgnores(x.roster.names)
	}
	// A tap takes a request only beside a required ingestor, unless that is its own dead letters.
	if !p.displaced && (!x.replay || len(p.shares) == 0) {
		p.shares = nil
		s.unwanted(p)
	}
	if p.unreported = len(p.shares); p.unreported == 0 {
		s.partDone(x)
	}
	for _, sh := range p.shares {
		sh.stage, sh.deciding = validating, false
		x.trace.note(validate, sh.name())
		s.engine.send(sh.ingestor.pid, Validate{sh})
	}
}

func (s *supervisor) unwanted(p *part) {
	x, m := p.exchange, p.metadata
	problem := protocol.Problemf(protocol.CodeNoIngestor,
		"no ingestor takes the stream %q; register one with `headgate ingestor add NAME --stream %s`", m.Stream, m.Stream)
	if m.Ingestor != "" {
		problem = protocol.Problemf(protocol.CodeNoIngestor,
			"no ingestor called %.64q takes the stream %q; `headgate ingestor list` shows those there are", m.Ingestor, m.Stream)
	}
	if !p.tap {
		x.findings.object(protocol.Ignored)
		x.findings.note(*problem)
		return
	}
	for _, e := range p.events {
		e.Fail("supervisor", *problem)
		x.findings.letters = x.appendLetter(x.findings.letters, transports.Letter{Stage: transports.AtIngestor, Tap: true}, m, &e)
	}
}

func (s *supervisor) reported(sh *share, message messageKind) {
	p := sh.part
	x := p.exchange
	if sh.stage != validating || x.answered {
		return
	}
	sh.stage = reported
	x.trace.note(message, sh.name())
	if len(sh.forwards) > 0 && sh.verdict == "" {
		s.publishForwards(sh)
	}
	if p.unreported--; p.unreported == 0 {
		s.partDone(x)
	}
}

func (s *supervisor) publishForwards(sh *share) {
	x := sh.part.exchange
	for i := 0; sh.part.depth >= loopDepth && i < len(sh.forwards); i++ {
		x.loopBytes += sh.forwards[i].Size()
	}
	looped := sh.part.depth >= loopDepth && x.loopBytes > maxLoopBytes
	if !looped && len(x.parts) < maxParts && x.events+len(sh.forwards) <= maxEvents(x.trace.records) {
		from := *sh.part.metadata
		if own := sh.ingestor.spec.Key; len(own) > 0 && len(from.KeyPaths) > 0 {
			from.KeyPaths = own // the request's were overruled, and may name nothing
		}
		for _, p := range x.forward(sh.forwards, &from, sh.isTap()) {
			p.depth = sh.part.depth + 1
			x.open++
			s.publish(p)
		}
		return
	}
	problem := protocol.Problem{Ingestor: sh.ingestor.spec.Name, Code: "too_many_clones",
		Message: "the request's events have been cloned too often: look for a loop among the ingestors' clone steps"}
	if !sh.isTap() && !looped {
		sh.object(protocol.Invalid)
		sh.note(problem)
		return
	}
	for _, e := range sh.forwards {
		e.Fail(problem.Ingestor, problem)
		x.findings.letters = x.appendLetter(x.findings.letters, transports.Letter{Stage: transports.AtIngestor, Tap: true}, sh.part.metadata, &e)
	}
}

func (s *supervisor) partDone(x *exchange) {
	if x.open--; x.open == 0 {
		s.passBarrier(x)
	}
}

// giveUpOnTaps stops waiting for the taps that are still at work on a request. Their events
// become dead letters.
func (s *supervisor) giveUpOnTaps(x *exchange) {
	if x.answered || x.ingested {
		return
	}
	cause := protocol.Problemf(protocol.CodeTimeout, "the tap took more than half of the request's time")
	for _, p := range x.parts {
		var joins []*share
		for i, slow := range p.shares {
			if !slow.isTap() || slow.stage != undecided && slow.stage != validating {
				continue
			}
			x.request.Retained = true
			stand := &share{part: p, ingestor: slow.ingestor, stage: slow.stage, deciding: slow.stage == undecided, failure: cause}
			p.shares[i], slow.stage = stand, left
			if stand.deciding {
				joins = append(joins, stand)
			} else {
				s.engine.send(stand.ingestor.pid, Validate{stand})
			}
		}
		for _, stand := range joins {
			s.joined(stand)
		}
	}
}
