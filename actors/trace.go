package actors

import (
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"headgate/protocol"
	"headgate/transports"
)

// trace is the outcome log's record of one request. Its supervisor writes it, and anyone reads it.
type trace struct {
	// These never change.
	id                protocol.ID
	start             time.Time
	stream, principal string
	ack               protocol.Ack
	records           int
	supervisor        *actor.PID

	// waiter is the exchange, until it is answered. Only the supervisor touches it.
	waiter *exchange

	mu        sync.Mutex
	final     protocol.Outcome // set if nothing was written, nor will be
	committed bool             // the journal has kept its part of the ack's promise
	took      time.Duration    // until the first reply; 0 before it
	shares    []shareTrace
	moments   []moment
	ignorers  []string // all that were asked; those with no Join ignored it
	detail    *detail
	weighed   int           // the bytes of its lists that the outcome log has counted
	settled   chan struct{} // closed when no delivery is pending; nil until someone waits

	firstShare   [1]shareTrace
	firstMoments [7]moment
}

// detail is what few requests have.
type detail struct {
	problems          []protocol.Problem
	doubt             *protocol.Problem // stands while the outcome is unknown
	skipped, filtered int
	dropped           []string
}

// shareTrace is the state of one ingestor's share.
type shareTrace struct {
	name, transport string
	tap             bool
	verdict         protocol.Outcome // set if it objected
	skipped         bool             // some of its events became dead letters at Validate
	pending         bool
	written         bool
	refused         bool // the destination refused some record
	failed          bool // it was withdrawn
	offsets         []protocol.Range
	positions       []protocol.Position
	schemas         []protocol.SchemaRef
}

type moment struct {
	ingestor string
	at       time.Duration
	message  messageKind
}

type messageKind uint8

const (
	publish messageKind = iota
	join
	ignore
	validate
	validRequest
	invalidRequest
	ingest
	recordAccepted
	recordProduced
	recordNotProduced
)

var messageNames = [...]string{
	"Publish", "Join", "Ignore", "Validate", "ValidRequest", "InvalidRequest", "Ingest",
	"RecordAccepted", "RecordProduced", "RecordNotProduced",
}

func (t *trace) elapsed() time.Duration { return max(time.Since(t.start), 1) }

func (t *trace) details() *detail {
	if t.detail == nil {
		t.detail = &detail{}
	}
	return t.detail
}

func (t *trace) addProblems(problems ...protocol.Problem) {
	if len(problems) > 0 {
		d := t.details()
		d.problems = append(d.problems, problems[:min(len(problems), protocol.MaxProblems-len(d.problems))]...)
	}
}

// addLosses lists why records did not reach their destination. Skipped records make room for it,
// since it decides the sender's status.
func (t *trace) addLosses(problems ...protocol.Problem) {
	if d := t.detail; d != nil {
		if keep := protocol.MaxProblems - min(len(problems), protocol.MaxProblems/2); len(d.problems) > keep {
			d.problems = d.problems[:keep:keep] // earlier reports share the array
		}
	}
	t.addProblems(problems...)
}

func (t *trace) note(message messageKind, ingestor string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.noteLocked(message, ingestor)
}

func (t *trace) noteLocked(message messageKind, ingestor string) {
	const maxMoments = 1024
	if len(t.moments) < maxMoments {
		t.moments = append(t.moments, moment{ingestor, t.elapsed(), message})
	}
}

// noteIgnores notes, in one moment, the Ignore of each of the named ingestors that has not joined.
func (t *trace) noteIgnores(asked []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ignorers = asked; len(asked) > 1 || len(t.moments) < 2 {
		t.noteLocked(ignore, "")
	}
}

// noteRefusal notes that the journal would not take the commit.
func (t *trace) noteRefusal() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.shares {
		if s := &t.shares[i]; s.pending {
			t.noteLocked(recordNotProduced, s.name)
		}
	}
}

// validated takes in what was found before the barrier.
func (t *trace) validated(found *findings, shares []*share) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, sh := range shares {
		s := shareTrace{
			name: sh.name(), transport: sh.ingestor.spec.Transport, tap: sh.isTap(), verdict: sh.verdict,
			pending: sh.batch != nil, schemas: sh.schemas,
		}
		s.skipped = slices.ContainsFunc(sh.letters, func(l transports.Letter) bool { return l.Tap == s.tap })
		t.shares = append(t.shares, s)
	}
	t.addProblems(found.problems...)
	if found.verdict == "" && (found.filtered > 0 || len(found.dropped)+len(found.letters) > 0) {
		d := t.details()
		d.filtered, d.dropped, d.skipped = found.filtered, found.dropped, countSkipped(found.letters)
	}
}

// countSkipped counts the events that are dead letters of a required ingestor, or of the door.
func countSkipped(letters []transports.Letter) int {
	skipped := map[int32]struct{}{}
	for i := range letters {
		if !letters[i].Tap {
			skipped[letters[i].Index] = struct{}{}
		}
	}
	return len(skipped)
}

// fail ends a request of which nothing was written.
func (t *trace) fail(outcome protocol.Outcome, problems ...protocol.Problem) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(problems) > 0 { // they are the cause; what was skipped no longer matters
		t.detail = nil
	}
	t.addProblems(problems...)
	t.end(outcome)
}

// rehearsed ends a dry run that found no reason to refuse the request.
func (t *trace) rehearsed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.detail != nil && t.detail.skipped > 0 {
		t.end(protocol.Partial)
	} else {
		t.end(protocol.Valid)
	}
}

func (t *trace) end(outcome protocol.Outcome) {
	t.final = outcome
	for i := range t.shares {
		s := &t.shares[i]
		s.failed, s.pending = s.pending && outcome == protocol.NotProduced, false
	}
}

// doubt says why the outcome is not known yet.
func (t *trace) doubt(p protocol.Problem) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.details().doubt = &p
}

func (t *trace) accept() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.committed = true
	for i := range t.shares {
		if s := &t.shares[i]; s.pending {
			t.noteLocked(recordAccepted, s.name)
		}
	}
	t.wakeIfSettled()
}

func (t *trace) settle(d *transports.Delivery, message messageKind) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.shares, func(s shareTrace) bool { return s.pending && s.name == d.Name })
	if i < 0 {
		return
	}
	s := &t.shares[i]
	if !t.committed && t.ack != protocol.Replicated {
		t.noteLocked(recordAccepted, s.name) // its own message was overtaken
	}
	t.committed = true // a round of journaled records is sent only after a sync
	t.noteLocked(message, s.name)
	s.pending, s.written, s.refused, s.failed = false, d.Written > 0, d.Refused > 0, d.Err != nil
	if s.offsets = d.Offsets; t.took == 0 {
		s.positions = d.Positions
	}
	if d.Err != nil {
		p := protocol.AsProblem(d.Err, protocol.CodeUnavailable)
		p.Ingestor = s.name
		t.addLosses(p)
	} else if !s.tap {
		t.addLosses(d.Problems...)
	}
	t.wakeIfSettled()
}

// standing reports whether the sender can be answered, and whether a delivery is still pending.
func (t *trace) standing() (decided, pending bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.outcome() != protocol.Unknown, t.pending()
}

func (t *trace) pending() bool {
	return t.final == "" && (!t.committed || slices.ContainsFunc(t.shares, func(s shareTrace) bool { return s.pending }))
}

func (t *trace) wakeIfSettled() {
	if t.settled != nil && !t.pending() {
		close(t.settled)
		t.settled = nil
	}
}

// whenSettled returns a channel that is closed when no delivery is pending, or nil if none is.
func (t *trace) whenSettled() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.settled == nil && t.pending() {
		t.settled = make(chan struct{})
	}
	return t.settled
}

// answer returns the first reply, and how long it took.
func (t *trace) answer() (*protocol.Report, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.took = t.elapsed()
	t.wakeIfSettled()
	report := t.report()
	if t.ack == protocol.NoAck && report.Outcome == protocol.Produced {
		report.Outcome = protocol.Accepted // however quick its delivery was
	}
	for i := range t.shares {
		t.shares[i].positions = nil // they are for the first reply only
	}
	return report, t.took
}
