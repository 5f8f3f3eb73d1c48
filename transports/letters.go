package transports

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"headgate/internal/jsonscan"
	"headgate/internal/store"
	"headgate/internal/wire"
	"headgate/protocol"
)

// Stage says how far an event had come when it failed, and so where a replay takes it up.
type Stage uint8

// The stages.
const (
	AtDoor        Stage = iota // in its envelope or a gateway's steps, which a replay cannot repeat
	AtIngestor                 // the letter holds the event as the ingestor was given it
	AtDestination              // the letter holds the record as it was converted, after any steps
)

// Letter is an event that could not be delivered, kept until it is replayed or dropped:
//
//	d request[16] index[4] event[16] name  ->  stage tap ack events stream ingestor principal problems dump
type Letter struct {
	Request, Event protocol.ID
	Index          int32
	Name           string // as in the request's report; "" at the door

	Stage                       Stage
	Tap                         bool // it failed no request
	Ack                         protocol.Ack
	Events                      int // in the whole request
	Stream, Ingestor, Principal string
	Problems                    []protocol.Problem
	Dump                        []byte
}

// NewLetter returns the dead letter of a failed event. The caller sets Name, Tap and Events.
func NewLetter(request protocol.ID, stage Stage, m *protocol.Metadata, e *protocol.Event) Letter {
	const usualEnvelope = 768
	dump := e.Dump(make([]byte, 0, len(e.Data)+usualEnvelope), m, request)
	l := Letter{
		Request: request, Event: e.ID, Index: e.Index, Stage: stage, Ack: m.Ack,
		Stream: m.Stream, Ingestor: m.Ingestor, Principal: m.Principal, Dump: dump,
	}
	for _, failure := range e.Failures() {
		l.Problems = append(l.Problems, failure.Problem)
	}
	return l
}

// Key returns the letter's key in the store.
func (l *Letter) Key() []byte {
	key := binary.BigEndian.AppendUint32(store.DeadLetters.Key(string(l.Request[:])), uint32(l.Index))
	return append(append(key, l.Event[:]...), l.Name...)
}

func (l *Letter) encode(dst []byte) []byte {
	dst = wire.AppendBool(wire.AppendInt(dst, l.Stage), l.Tap)
	dst = wire.AppendInt(wire.AppendInt(dst, l.Ack), l.Events)
	dst = wire.AppendString(wire.AppendString(wire.AppendString(dst, l.Stream), l.Ingestor), l.Principal)
	dst = wire.AppendInt(dst, len(l.Problems))
	for _, p := range l.Problems {
		dst = wire.AppendString(wire.AppendString(wire.AppendString(dst, p.Code), p.Path), p.Message)
	}
	return wire.AppendBytes(dst, l.Dump)
}

// decodeLetter reads a letter, whose Dump is part of value.
func decodeLetter(key, value []byte) (Letter, error) {
	const nameAt = 1 + 16 + 4 + 16
	if len(key) < nameAt {
		return Letter{}, wire.ErrMalformed
	}
	r := wire.NewReader(value)
	l := Letter{
		Request: protocol.ID(key[1:17]), Index: int32(binary.BigEndian.Uint32(key[17:])),
		Event: protocol.ID(key[21:nameAt]), Name: string(key[nameAt:]),
		Stage: Stage(r.UpTo(int(AtDestination))), Tap: r.Bool(),
		Ack: protocol.Ack(r.UpTo(int(protocol.NoAck))), Events: int(r.Int()),
		Stream: r.Text(), Ingestor: r.Text(), Principal: r.Text(),
	}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		l.Problems = append(l.Problems, protocol.Problem{
			Record: new(int(l.Index)), Ingestor: l.Ingestor, Code: r.Text(), Path: r.Text(), Message: r.Text(),
		})
	}
	l.Dump = r.Bytes()
	return l, r.Err()
}

func (j *Journal) writeLetters(w store.Batch, letters []Letter) {
	var value []byte
	for i := range letters {
		value = letters[i].encode(value[:0])
		w.Set(letters[i].Key(), value)
	}
	j.letters.Add(int64(len(letters)))
}

// LettersMade counts the dead letters made since the journal was opened.
func (j *Journal) LettersMade() int64 { return j.letters.Load() }

// refuse makes a dead letter of a record that the destination will never take.
func (d *drain) refuse(ctx context.Context, e *entry, index int, cause error) {
	b, r := e.batch, &e.batch.Records[index]
	problem := protocol.AsProblem(cmp.Or(cause, errors.New("the destination gave no reason")), "")
	problem.Code = protocol.CodeRefusedByStore

	m := protocol.Metadata{
		Stream: b.Stream, Ack: b.Ack, KeyPaths: b.KeyPaths, Meta: b.Meta, Ingestor: b.Ingestor,
		Principal: b.Principal, Format: new(b.Format),
	}
	event := protocol.Event{
		ID: r.ID, Op: r.Op, Key: r.Key, Headers: r.Headers, Index: r.Index, Time: r.Time, HasTime: true,
		Partition: max(r.Partition, 0), HasPartition: r.Partition >= 0,
	}
	var err error
	if event.Data, err = AppendValue(ctx, d.journal.Schemas, nil, r); err != nil {
		event.Data, m.Format = r.Value, new(protocol.Binary) // its schema is out of reach: keep the bytes
	}
	event.Fail(b.Transport, problem)
	letter := NewLetter(b.Request, AtDestination, &m, &event)
	letter.Name, letter.Tap, letter.Events = b.Name, b.Tap, b.Events
	d.letters = append(d.letters, letter)

	if e.delivery.Refused++; len(e.delivery.Problems) < protocol.MaxProblems {
		problem.Record, problem.Ingestor = new(int(r.Index)), b.Ingestor
		e.delivery.Problems = append(e.delivery.Problems, problem)
	}
}

// AppendValue appends a record's value as the event data that would convert to it. A delete has
// none.
func AppendValue(ctx context.Context, schemas protocol.Schemas, dst []byte, r *protocol.Record) ([]byte, error) {
	switch {
	case r.Op == protocol.Add && r.Format == protocol.Avro:
		return schemas.AppendJSON(ctx, dst, r.Value)
	case r.Op == protocol.Add && r.Format == protocol.Text:
		return jsonscan.AppendString(dst, string(r.Value)), nil
	}
	return append(dst, r.Value...), nil
}

// Letters calls visit with pages of the dead letters that the filter picks, oldest first. It
// leaves out those of requests that arrive after it began. The letters are visit's to keep.
func (j *Journal) Letters(filter protocol.DeadLetterFilter, visit func([]Letter) error) error {
	from := store.DeadLetters.Key()
	if !filter.ID.IsZero() {
		// If the ID is a request's, its letters are together; if an event's, all must be read.
		prefix, found := store.DeadLetters.Key(string(filter.ID[:])), false
		if err := j.Store.Scan(prefix, store.After(prefix), func(_, _ []byte) bool { found = true; return false }); err != nil {
			return err
		}
		if found {
			from = prefix
		}
	}
	return j.pageLetters(from, filter, visit)
}

// LettersOf is [Journal.Letters] for one request.
func (j *Journal) LettersOf(request protocol.ID, visit func([]Letter) error) error {
	return j.pageLetters(store.DeadLetters.Key(string(request[:])), protocol.DeadLetterFilter{}, visit)
}

func (j *Journal) pageLetters(prefix []byte, filter protocol.DeadLetterFilter, visit func([]Letter) error) error {
	const pageBytes = 1 << 20
	last, _, err := j.Store.Last(prefix)
	if err != nil || last == nil {
		return err
	}
	for from, end := prefix, append(last, 0); from != nil; {
		var page []Letter
		var malformed error
		size, start := 0, from
		from = nil
		err := j.Store.Scan(start, end, func(key, value []byte) bool {
			var l Letter
			if l, malformed = decodeLetter(key, value); malformed == nil && l.pickedBy(&filter) {
				l.Dump = bytes.Clone(l.Dump)
				page = append(page, l)
				if size += len(value); size >= pageBytes {
					from = append(bytes.Clone(key), 0)
				}
			}
			return malformed == nil && from == nil
		})
		if err = cmp.Or(err, malformed); err == nil && len(page) > 0 {
			err = visit(page)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Letter) pickedBy(f *protocol.DeadLetterFilter) bool {
	return (f.Stream == "" || protocol.Glob(f.Stream, l.Stream)) &&
		(f.Allow == nil || f.Allow(l.Stream)) &&
		(f.Ingestor == "" || f.Ingestor == l.Ingestor) &&
		(f.ID.IsZero() || f.ID == l.Request || f.ID == l.Event) &&
		!l.Request.Time().Before(f.Since.Truncate(time.Millisecond)) &&
		(f.Code == "" || slices.ContainsFunc(l.Problems, func(p protocol.Problem) bool { return p.Code == f.Code }))
}
